"""The Python module, as `make install` leaves it."""

import importlib.util
import os
import shutil
import signal
import sys
import textwrap

import pytest

from harness import PATIENCE, SOURCE, read_line, until
from models import G, cards, cuda, geforce, radeon, rocm, uuid_of

pytestmark = pytest.mark.plain
needs_pyopencl = pytest.mark.skipif(not importlib.util.find_spec("pyopencl"), reason="no pyopencl")

PRELUDE = """
import cldev, os, sys, threading, time

def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except cldev.Error as error:
        return error
    raise AssertionError("it was not refused")

def await_waiter():
    while "waiting" not in [lease["state"] for lease in cldev.leases()]:
        time.sleep(0.005)
"""


def start(machine, script, env=None, **options):
    command = [sys.executable, "-uc", PRELUDE + textwrap.dedent(script)]
    env = {"PYTHONPATH": machine.install.python, **(env or {})}
    return machine.popen(command, env=env, **options)


def run(machine, script, **options):
    process = start(machine, script, **options)
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err.decode()
    return out.decode()


def test_a_lease_lasts_as_long_as_its_block(machine):
    machine.add(cards(2)).start()
    script = """
        with cldev.acquire("count=2 share=1G", label="fit", priority=-3) as lease:
            (row,) = cldev.leases()
            assert (row["id"], row["label"], row["priority"]) == (lease.id, "fit", -3)
            assert repr(lease) == f"<cldev.Lease {lease.id} on gpu0,gpu1>"
            print(lease.device_ids, lease.share, lease.notice())
        lease.release()
        print(cldev.leases(), cldev.held(), type(refusal(lease.notice)).__name__)
    """
    assert run(machine, script) == f"['gpu0', 'gpu1'] {G} None\n[] [] StaleLease\n"


def test_a_lease_outlives_its_last_reference(machine):
    machine.add(cards(1)).start()
    script = """
        import gc
        threading.Thread(target=cldev.acquire).start()
        while threading.active_count() > 1:
            time.sleep(0.005)
        gc.collect()
        print(len(cldev.leases()))
        cldev.held()[0].release()
        print(len(cldev.leases()))
    """
    assert run(machine, script) == "1\n0\n"


def test_it_finds_the_library_of_its_prefix_and_starts_a_personal_daemon(machine):
    machine.add(cards(1))
    script = "print(cldev.acquire().device_ids, open('/proc/self/maps').read())"
    out = run(machine, script, env={"LD_LIBRARY_PATH": None, "CLDEV_SOCKET": None, "PATH": None})
    assert out.startswith("['gpu0']") and f"{machine.install.lib}/libcldev-client" in out


def test_the_listings_are_those_of_cldevctl(machine):
    machine.add(cuda(geforce(1), geforce(2, memory=8 * G))).start()
    script = "print([cldev.devices(), cldev.devices('memory<9G'), cldev.explain('memory<9G')])"
    listings = [["devices"], ["devices", "memory<9G"], ["explain", "memory<9G"]]
    assert run(machine, script) == f"{[machine.json(*words) for words in listings]}\n"


@pytest.mark.parametrize(
    "call, env, name, words",
    [
        ("'gpu fp46'", {}, "BadRequest", "column 5"),
        ("'gpu\\0 fp16'", {}, "BadRequest", "NUL"),
        ("timeout=-1", {}, "BadRequest", "timeout"),
        ("timeout=float('nan')", {}, "BadRequest", "timeout"),
        ("time_limit=0", {}, "BadRequest", "time_limit"),
        ("priority=2**32", {}, "BadRequest", "priority"),
        ("'memory>1000G'", {}, "Unsatisfiable", "gpu0"),
        ("timeout=0", {}, "Busy", "gpu0"),
        ("timeout=0.05", {}, "Timeout", "ran out"),
        ("label='x' * 300", {}, "OverLimit", "256"),
        ("", {"CLDEV_LEASE": 12345}, "StaleLease", "unset"),
        ("", {"CLDEV_SOCKET": "absent"}, "NoDaemon", "absent"),
    ],
)
def test_each_refusal_has_its_exception(machine, call, env, name, words):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    script = f"""
        import pickle
        error = pickle.loads(pickle.dumps(refusal(cldev.acquire, {call})))
        print(type(error), error)
    """
    out = run(machine, script, env=env)
    assert out.startswith(f"<class 'cldev.{name}'>") and words in out
    assert list(machine.leases()) == [holder.id]


@pytest.mark.root
def test_only_an_administrator_raises_a_priority(machine):
    machine.add(cards(1)).start()
    script = "os.setuid(61001); print(type(refusal(cldev.acquire, priority=1)).__name__)"
    assert run(machine, script) == "NotPermitted\n"


def test_a_thread_is_not_left_waiting_for_itself(machine):
    machine.add(cards(1)).start()
    assert run(machine, "cldev.acquire(); print(repr(refusal(cldev.acquire)))").startswith("Deadl")


def test_a_cancelled_wait_is_an_exception(machine):
    machine.add(cards(1)).start()
    machine.job().granted()
    waiter = start(machine, "print(type(refusal(cldev.acquire)).__name__)")
    machine.ctl("release", read_line(waiter.stderr).split("(request ")[1].split(")")[0])
    assert read_line(waiter.stdout) == "Cancelled\n"


def test_ctrl_c_cancels_a_wait_and_the_module_goes_on(machine):
    machine.add(cards(1)).start()
    holder = machine.job("--label", "training").granted()
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            cldev.acquire()
        except KeyboardInterrupt:
            print(len(cldev.leases()))
        print(cldev.acquire().device_ids)
    """
    waiter = start(machine, script)
    assert "training" in read_line(waiter.stderr)
    until(lambda: ") S " in open(f"/proc/{waiter.pid}/stat").read())
    waiter.send_signal(signal.SIGINT)
    assert read_line(waiter.stdout) == "1\n"
    holder.finish()
    assert read_line(waiter.stdout) == "['gpu0']\n"


def test_a_wait_outlasts_the_daemon(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    waiter = start(machine, "print(cldev.acquire(timeout=600).device_ids)")
    read_line(waiter.stderr)
    machine.restart()
    holder.finish()
    assert read_line(waiter.stdout) == "['gpu0']\n"


def test_another_thread_releases_while_this_one_waits(machine):
    machine.add(cards(1)).start()
    script = """
        first = cldev.acquire()
        threading.Thread(target=lambda: (await_waiter(), first.release())).start()
        print(cldev.acquire(detect_deadlock=False).device_ids)
    """
    assert run(machine, script) == "['gpu0']\n"


def test_threads_take_turns(machine):
    machine.add(cards(2)).start()
    script = """
        from concurrent.futures import ThreadPoolExecutor

        def work(_):
            with cldev.acquire() as lease:
                (name,) = lease.device_ids
                os.mkdir(name)
                os.rmdir(name)
                return name

        print(sorted(set(ThreadPoolExecutor(8).map(work, range(400)))), cldev.leases())
    """
    assert run(machine, script) == "['gpu0', 'gpu1'] []\n"


def test_forks_amid_busy_threads_leave_the_parents_lease_alone(machine):
    machine.add(cards(3)).start()
    script = """
        def churn():
            while True:
                cldev.acquire("device=gpu1").release()

        kept = cldev.acquire("device=gpu0")
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(30):
            if (child := os.fork()) == 0:
                for inherited in cldev.held():
                    inherited.release()
                with cldev.acquire("device=gpu2") as own:
                    os._exit(own.device_ids != ["gpu2"])
            assert os.waitpid(child, 0)[1] == 0
        print(kept.notice(), cldev.devices("device=gpu0")[0]["leases"] == [kept.id])
    """
    assert run(machine, script) == "None True\n"


def test_a_holder_learns_that_its_time_is_up(machine):
    machine.add(cards(1)).start()
    script = """
        lease = cldev.acquire(time_limit=0.01)
        while not lease.notice():
            time.sleep(0.005)
        print(lease.notice())
    """
    assert run(machine, script) == "expired\n"


def test_apply_env_sets_the_masks_until_the_release(machine):
    machine.add(cards(2)).start()
    script = """
        before = dict(os.environ)
        with cldev.acquire("device=gpu1") as lease:
            lease.apply_env()
            lease.apply_env()
            os.system("echo $CUDA_VISIBLE_DEVICES; cldevctl run --no-wait printenv CLDEV_DEVICES")
        assert os.environ == before
    """
    assert run(machine, script, env={"CUDA_VISIBLE_DEVICES": "0,1"}) == f"GPU-{uuid_of(2)}\ngpu1\n"


def test_the_environment_is_restored_in_whatever_order_leases_end(machine):
    machine.add(cards(2)).start()
    script = """
        before = dict(os.environ)
        first, second = cldev.acquire(), cldev.acquire()
        first.apply_env(), second.apply_env()
        first.release()
        print(os.environ["CLDEV_DEVICES"])
        second.release()
        assert os.environ == before
    """
    assert run(machine, script) == "gpu1\n"


@pytest.mark.parametrize(
    "file, query",
    [
        ("libcuda.so.1", "cuDeviceGetCount(int *count)"),
        ("libhsa-runtime64.so.1", "hsa_system_get_info(int what, void *value)"),
    ],
)
def test_apply_env_is_an_error_once_the_runtime_has_started(machine, file, query):
    machine.add(cards(1)).start()
    source = f"int code = 3; void start(void) {{ code = 0; }} int {query} {{ return code; }}"
    machine.write("tmp/runtime.c", source)
    machine.call("cc", "-shared", "-fPIC", f"-Wl,-soname,{file}", "runtime.c", "-o", "runtime.so")
    script = """
        import ctypes
        runtime = ctypes.CDLL("./runtime.so")
        with cldev.acquire() as lease:
            lease.apply_env()
            runtime.start()
        with cldev.acquire() as lease:
            print(type(refusal(lease.apply_env)).__name__, "CUDA_VISIBLE_DEVICES" in os.environ)
    """
    assert run(machine, script) == "RuntimeStarted False\n"


@needs_pyopencl
def test_pyopencl_computes_on_the_granted_device(machine):
    machine.add_pocl(2).start()
    script = """
        import numpy, pyopencl as cl
        with cldev.acquire("device=cpu1") as lease:
            context = lease.context()
            assert context.devices == lease.devices() == cl.get_platforms()[0].get_devices()[1:]
            assert context.reference_count == 1
            queue, result = cl.CommandQueue(context), numpy.zeros(4, numpy.int32)
            buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, result.nbytes)
            source = "kernel void fill(global int *x) { x[get_global_id(0)] = get_global_id(0); }"
            cl.Program(context, source).build().fill(queue, (4,), None, buffer)
            cl.enqueue_copy(queue, result, buffer)
            print(result)
    """
    assert run(machine, script) == "[0 1 2 3]\n"


@needs_pyopencl
def test_a_mixed_lease_has_a_context_for_each_platform(machine):
    machine.add(cards(1), rocm(radeon(2))).start()
    script = """
        with cldev.acquire("count=2 mixed") as lease:
            print([device.driver_version for device in lease.devices()], len(lease.contexts()))
            print(refusal(lease.context))
    """
    out = run(machine, script)
    assert out == "['bus1', 'bus2'] 2\nthe lease spans 2 platforms; use contexts()\n"


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["pip", "setuptools", "wheel"])), reason="no pip"
)
def test_pip_installs_a_module_that_finds_the_library_beside_cldevctl(machine):
    machine.add(cards(1)).start()
    source, site = machine.root / "source", machine.root / "site"
    for part in ("client/python", "docs"):
        shutil.copytree(SOURCE / part, source / part)
    shutil.copy(SOURCE / "pyproject.toml", source)
    machine.call("chmod", "-R", "u+w", source)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    machine.call(*pip, "--target", site, source)

    installed = set(os.listdir(machine.install.python / "cldev")) - {"__pycache__"}
    assert set(os.listdir(site / "cldev")) - {"__pycache__"} == installed
    assert (site / f"cldev-{machine.ctl('--version').stdout.split()[1]}.dist-info").exists()
    script = "print(cldev.__file__, cldev.acquire().device_ids)"
    out = run(machine, script, env={"PYTHONPATH": site, "LD_LIBRARY_PATH": None})
    assert out == f"{site}/cldev/__init__.py ['gpu0']\n"
