"""Runs the blocks of docs/recipes.md."""

import importlib.util
import json
import re
import shutil
import sys

import pytest

from harness import SOURCE, read_line
from models import cards

# It fails if another has its card. So that jobs overlap, it waits until two cards have been used.
WORK = """#!/bin/sh -e
cd "$HOME"
mkdir "$CLDEV_DEVICES"
echo "$CLDEV_DEVICES" >>used
until [ "$(sort -u used | wc -l)" -ge 2 ]; do sleep 0.01; done
rmdir "$CLDEV_DEVICES"
"""


def blocks(title, language):
    text = (SOURCE / "docs/recipes.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def cards_used(machine):
    return (machine.root / "tmp/used").read_text().split()


def test_a_sweep_with_xargs(machine):
    machine.add(cards(2)).start()
    machine.write("tmp/train", WORK).chmod(0o755)
    machine.call("sh", "-ec", *blocks("A sweep with xargs", "sh"))
    assert set(cards_used(machine)) == {"gpu0", "gpu1"}
    assert len({lease["label"] for lease in machine.json("history")}) == 6


@pytest.mark.skipif(not shutil.which("ctest"), reason="no CMake")
def test_parallel_ctest_on_two_of_three_cards(machine):
    title = "Parallel CTest on two cards"
    machine.add(cards(3)).start()
    machine.write("tmp/solve", WORK).chmod(0o755)
    machine.write("tmp/CMakeLists.txt", *blocks(title, "cmake"))
    assert "0 tests failed out of 6" in machine.call("sh", "-ec", *blocks(title, "sh")).stdout
    assert set(cards_used(machine)) == {"gpu0", "gpu1"}


@pytest.mark.plain
@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["nbclient", "ipykernel", "pyopencl"])),
    reason="no Jupyter or pyopencl",
)
def test_a_notebook_whose_first_cell_is_run_twice(machine):
    machine.add_pocl().start()
    first, work, last = blocks("A notebook", "python")
    look = "print([lease['label'] for lease in cldev.leases()])"
    script = """if True:
        import json, sys, nbclient, nbformat.v4 as v4
        from traitlets.config import Config
        book = v4.new_notebook(cells=[v4.new_code_cell(cell) for cell in json.loads(sys.argv[1])])
        nbclient.execute(book, config=Config(KernelManager={"transport": "ipc"}))
        print(*(out.text for cell in book.cells for out in cell.outputs if out.name == "stdout"))
    """
    cells = json.dumps([first, first, work, look, last, look])
    env = {"PYTHONPATH": machine.install.python}
    result = machine.call(sys.executable, "-c", script, cells, env=env, patience=120)
    assert result.stdout.split() == ["499500", "['notebook']", "[]"]


@pytest.mark.root
@pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap")
def test_a_container_queues_with_the_host_through_a_restart(machine):
    machine.add(cards(1)).start()
    script = '#!/bin/sh\necho "$$ $CLDEV_DEVICES"\nexec opencl-puppet\n'
    machine.write("tmp/train", script).chmod(0o755)
    holder = machine.job().granted()
    container = machine.popen(["sh", "-ec", *blocks("A container", "sh")])
    assert "waiting in place 1" in read_line(container.stderr)
    machine.restart()
    holder.finish()
    assert read_line(container.stdout) == "2 gpu0\n"

    waiter = machine.job().waiting()
    assert b'"bus1"' in container.communicate(b"list\n")[0]
    waiter.granted()
