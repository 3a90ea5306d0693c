"""Presses Tab in a real bash and a real zsh."""

import os
import shutil

import pytest

from harness import read_line
from models import cards, pocl, xeon

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


@pytest.fixture(params=["bash", "zsh"])
def complete(request, machine):
    """Returns what a line has become after a Tab at its end."""
    share = machine.install.path("datadir")
    if not (os.path.exists(BASH_COMPLETION) if request.param == "bash" else shutil.which("zsh")):
        pytest.skip(f"no completion system for {request.param}")
    command, setup = {
        "bash": ("bash --norc -i", f"XDG_DATA_DIRS={share}; . {BASH_COMPLETION}"),
        "zsh": (
            "zsh -fi",
            f"bindkey -e; FPATH={share}/zsh/site-functions:$FPATH; autoload compinit; compinit -u",
        ),
    }[request.param]
    machine.add(cards(1), pocl(xeon())).start()
    keyboard, terminal = os.openpty()
    shell = machine.popen(
        ["setsid", "--wait", "--ctty", *command.split()],
        env={"TERM": "dumb"},
        stdin=terminal,
        stderr=terminal,
    )
    os.close(terminal)

    def type_in(keys):
        os.write(keyboard, keys.encode())
        return read_line(shell.stdout).strip()

    assert type_in(f"{setup}; echo ready\n") == "ready"
    yield lambda line: type_in(f"cldevctl {line}\t\x01echo \n").removeprefix("cldevctl ")
    os.close(keyboard)


def test_commands_and_their_options(complete):
    assert complete("expl") == "explain"
    assert complete("export s") == "export slurm"
    assert complete("drain --a") == "drain --all"
    assert complete("run --gpus 2 --no") == "run --gpus 2 --no-wait"
    assert complete("leases --no") == "leases --no"


def test_device_and_lease_ids(machine, complete):
    lease = machine.job().granted().id
    assert complete("drain --wait g") == "drain --wait gpu0"
    assert complete("history --device c") == "history --device cpu0"
    assert complete("revoke ") == f"revoke {lease}"
    assert complete("run --lease ") == f"run --lease {lease}"
    assert complete("run --lease=") == f"run --lease={lease}"


def test_the_command_of_run_completes_itself(complete):
    assert complete("run -r vendor=amd opencl-pup") == "run -r vendor=amd opencl-puppet"
    assert complete("run --wait 1m -- cldevctl drain g") == "run --wait 1m -- cldevctl drain gpu0"
