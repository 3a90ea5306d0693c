"""What the installed header, library and packages offer to those who build on them."""

import re

import pytest

from harness import SOURCE


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_the_header_compiles_alone(machine, compiler):
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-fsyntax-only"]
    header = machine.install.path("includedir") / "cldev.h"
    assert machine.call(*compiler.split(), *strict, header).stderr == ""


def test_the_library_exports_exactly_the_listed_symbols_which_are_the_headers(machine):
    library = machine.install.lib / "libcldev-client.so"
    table = machine.call("nm", "--dynamic", "--defined-only", library).stdout
    exported = set(re.findall(r" [^A] (\w+)", table))
    listed = re.findall(r"(\w+);", (SOURCE / "client/lib/libcldev-client.sym").read_text())
    declared = re.findall(r"\b(cldev_\w+)\(", (SOURCE / "client/lib/cldev.h").read_text())
    assert exported == set(listed) == set(declared)


def test_the_debian_packages_have_the_programs_version(machine):
    version = machine.ctl("--version").stdout.split()[1]
    assert (SOURCE / "debian/changelog").read_text().startswith(f"cldev ({version}) ")
