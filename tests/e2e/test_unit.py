"""The check suites of the core."""

import os
import subprocess

import pytest

from harness import BUILD


@pytest.mark.parametrize(
    "suite", ["text", "requirement", "match", "inventory", "scheduler", "simulation"]
)
def test_suite(suite):
    env = {**os.environ, "CK_RUN_SUITE": suite}
    result = subprocess.run(
        [BUILD / "unit-tests"], env=env, capture_output=True, text=True, errors="replace"
    )
    assert result.returncode == 0, result.stdout + result.stderr
