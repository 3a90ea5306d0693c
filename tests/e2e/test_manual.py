"""The installed man pages, held against the programs."""

import re
import shutil

import pytest

from harness import BUILD, SOURCE
from models import cards

PAGES = ["cldevctl.1", "cldevd.8", "cldevd.conf.5", "libcldev-client.3", "cldev-requirements.7"]


@pytest.fixture(scope="module")
def pages(install):
    folder = install.path("mandir")
    return {name: folder / f"man{name[-1]}" / name for name in PAGES}


def plain(source):
    """Without fonts, escapes and the macros that only set fonts."""
    for escape, text in [("\\-", "-"), ("\\(aq", "'"), ("\\(ti", "~"), ("\\e", "\\")]:
        source = source.replace(escape, text)
    source = re.sub(r"\\f[BIR]", "", source)
    return re.sub(
        r"^\.[BIR]{1,2} (.*)", lambda line: line[1].replace('"', ""), source, flags=re.MULTILINE
    )


def sections(page):
    """The text under each heading and subheading."""
    _, *parts = re.split(r'^\.S[HS] "?(.*?)"?$', plain(page.read_text()), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def entries(section):
    """Each tagged paragraph, with its default or None."""
    found = re.findall(r"^\.TP.*\n(.*)\n((?:[^.].*\n)*)", section, re.MULTILINE)
    return {" ".join(tag.split()): default_in(text) for tag, text in found}


def default_in(text):
    found = re.search(r"\(default: (.*?)\)", " ".join(text.split()))
    return found and found[1]


def options_in_help(text):
    option = r"^  ((?:-., )?--[a-z-]+(?: [A-Z][A-Za-z|]*)?)(.*(?:\n   .*)*)"
    return {form: default_in(rest) for form, rest in re.findall(option, text, re.MULTILINE)}


def example_in(page):
    return re.search(r"\.EX\n(.*)\.EE", sections(page)["EXAMPLE"], re.DOTALL)[1]


def test_cldevctl_has_the_commands_operands_options_and_defaults_of_its_page(machine, pages):
    page = sections(pages["cldevctl.1"])
    headings = list(page)
    documented = {}
    for heading in headings[headings.index("COMMANDS") + 1 : headings.index("EXIT STATUS")]:
        options = {tag: value for tag, value in entries(page[heading]).items() if tag[0] == "-"}
        for group in re.findall(r"the (request|wait) options", page[heading]):
            options.update(entries(page[f"{group.upper()} OPTIONS"]))
        documented[heading] = {**options, "--help": None}

    actual = {}
    for command in re.findall(r"^  ([a-z]+) +[A-Z]", machine.ctl("--help").stdout, re.MULTILINE):
        text = machine.ctl(command, "--help").stdout
        actual[text.splitlines()[0].removeprefix("Usage: cldevctl ")] = options_in_help(text)
    assert documented == actual


def test_cldevd_has_the_options_and_defaults_of_its_page(machine, pages):
    text = machine.call("cldevd", "--help").stdout.replace(", --version", "\n  --version")
    assert entries(sections(pages["cldevd.8"])["OPTIONS"]) == options_in_help(text)


def test_the_configuration_has_the_settings_and_defaults_of_its_page(machine, pages):
    page, table = sections(pages["cldevd.conf.5"]), (SOURCE / "daemon/config.c").read_text()
    general, rules = (
        {tag.split()[0]: default for tag, default in entries(page[heading]).items()}
        for heading in ("THE [cldevd] SECTION", "THE [devices NAME] SECTIONS")
    )
    assert set(general) == set(re.findall(r'GLOBAL\("(\w+)"', table))
    assert set(rules) == set(re.findall(r'RULE\("(\w+)"', table))

    for name, default in general.items():
        if default != "none":
            machine.call(
                BUILD / "config-is-default", machine.write("one.conf", f"{name}={default}")
            )
    machine.call(BUILD / "config-is-default", machine.write("one.conf", "max_shares=9"), status=1)
    example = machine.write("example.conf", example_in(pages["cldevd.conf.5"]))
    machine.call("cldevd", "--check-config", "--config", example)


def test_every_term_is_on_the_page_and_every_example_there_parses(machine, pages):
    machine.add(cards(1)).start()
    page = sections(pages["cldev-requirements.7"])
    which, able, how = (entries(page[name]) for name in page if re.match("Wh|How", name))
    table = (SOURCE / "common/property.c").read_text()
    for terms, role in [(which, "WHICH"), (able, "ABLE")]:
        rows = re.findall(rf'\{{"(\w+)",[^}}]*ROLE_{role}', table)
        assert {term.split()[0] for term in terms} == set(rows)
    keywords = re.search(r"keywords\[\] = (.*)", (SOURCE / "daemon/core/parse.c").read_text())[1]
    assert {term.split()[0] for term in how} == set(re.findall(r"\w+", keywords))

    lines = [line for line in page["SYNOPSIS"].splitlines() if line and line[0] != "."]
    for requirement in {*which, *able, *how, *lines} - {"else"}:
        assert machine.ctl("explain", requirement, status=None).returncode in (0, 78), requirement


def test_the_librarys_page_names_every_function(pages):
    functions = r"\bcldev_\w+(?= ?\()"
    header = (SOURCE / "client/lib/cldev.h").read_text()
    page = plain(pages["libcldev-client.3"].read_text())
    assert set(re.findall(functions, page)) == set(re.findall(functions, header))


@pytest.mark.plain
def test_the_librarys_example_builds_with_pkg_config_alone_and_runs(machine, pages):
    machine.add(cards(1)).start()
    machine.write("tmp/example.c", example_in(pages["libcldev-client.3"]))
    # The installed copy has been moved from its prefix.
    moved = " ".join(
        f"--define-variable={name}={machine.install.path(name)}"
        for name in ("libdir", "includedir")
    )
    build = f"cc -Wall -Werror example.c $(pkg-config {moved} --cflags --libs cldev-client)"
    machine.call("sh", "-c", build, env={"PKG_CONFIG_PATH": machine.install.lib / "pkgconfig"})
    assert machine.call("./a.out").stdout == "computing on gpu0\n"


@pytest.mark.skipif(not shutil.which("groff"), reason="no groff")
@pytest.mark.parametrize("name", PAGES)
def test_a_page_formats_without_a_warning(machine, pages, name):
    result = machine.call("groff", "-man", "-ww", "-Tutf8", pages[name])
    assert result.stderr == "" and "@" not in result.stdout
