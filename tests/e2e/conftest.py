"""Every test gets a machine and a daemon of its own, from an installed copy of the build."""

import os
import resource
import shutil

import pytest

from harness import SANITIZED, Install, Machine, make_folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")
    if item.get_closest_marker("plain") and SANITIZED:
        pytest.skip("not with sanitizers")


@pytest.fixture(scope="session")
def install():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 20000), hard))
    folder = make_folder()
    yield Install(folder)
    shutil.rmtree(folder)


@pytest.fixture
def machine(install):
    machine = Machine(install)
    yield machine
    machine.close()
