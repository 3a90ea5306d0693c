"""`cldevctl run`: the main job."""

import errno
import os
import signal

import pytest

from harness import PATIENCE, Job, is_running, read_line, until
from models import G, cards, cuda, geforce, pocl, uuid_of, xeon


def test_fifty_jobs_on_two_pocl_devices_never_overlap(machine):
    machine.add_pocl(2).start()
    script = (
        'mkdir "$CLDEV_DEVICES" && echo "$CLDEV_DEVICES" && sleep 0.02 && rmdir "$CLDEV_DEVICES"'
    )
    jobs = [machine.job(script=script).process for _ in range(50)]
    assert [job.wait(PATIENCE) for job in jobs] == [0] * 50
    assert {job.stdout.read() for job in jobs} == {b"cpu0\n", b"cpu1\n"}
    assert machine.leases() == {}


def test_run_becomes_the_command_and_prints_nothing(machine):
    machine.add(cards(1)).start()
    job = machine.job(script="echo $$; exit 42").process
    assert (job.communicate(), job.returncode) == ((f"{job.pid}\n".encode(), b""), 42)


def test_options_end_at_the_command(machine):
    machine.add(cards(1)).start()
    assert machine.ctl("run", "echo", "--no-wait", "-r").stdout == "--no-wait -r\n"


def test_a_killed_holder_hands_over(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    waiter = machine.job().waiting()
    holder.process.kill()
    assert waiter.granted().devices == "gpu0"


def test_a_child_that_outlives_the_command_keeps_the_lease(machine):
    machine.add(cards(1)).start()
    holder = machine.job(script="sleep 60 & echo $!; wait").process
    child = int(read_line(holder.stdout))
    holder.kill()
    holder.wait()
    waiter = machine.job().waiting()
    assert f"kept by pid {child} (sleep)" in until(
        lambda: "(sleep)" in (text := machine.ctl().stdout) and text
    )
    os.kill(child, signal.SIGKILL)
    waiter.granted()
    assert not is_running(child)


def test_a_command_that_closes_its_descriptors_keeps_the_lease(machine):
    machine.add(cards(1)).start()
    program = machine.program()
    program.close_all()
    machine.ctl("run", "--no-wait", "true", status=75)
    program.process.kill()
    machine.ctl("run", "true")


def test_a_waiter_says_its_place_and_who_holds_what_it_needs(machine):
    machine.add(cards(1)).start()
    holder = machine.job("--label", "training").granted()
    first, second = machine.job().waiting(), machine.job().waiting()
    assert "place 1" in first.message and "place 2" in second.message
    user = machine.leases()[holder.id]["user"]
    assert (
        f'gpu0 is held by {user} (lease {holder.id} "training", pid {holder.process.pid}'
        in second.message
    )


def test_a_waiter_that_is_killed_leaves_the_queue(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    machine.job().waiting().process.kill()
    until(lambda: list(machine.leases()) == [holder.id])


def test_several_devices_come_all_or_nothing(machine):
    machine.add(cards(2), pocl(xeon())).start()
    holder = machine.job().granted()
    both = machine.job("--gpus", "2").waiting()
    assert machine.states() == {"gpu0": "leased", "gpu1": "free", "cpu0": "free"}
    assert "held back" in machine.ctl("run", "--no-wait", "true", status=75).stderr
    machine.ctl("run", "--no-wait", "-r", "cpu", "true")
    holder.finish()
    assert both.granted().devices == "gpu0,gpu1"


def test_the_empty_request_waits_for_a_busy_gpu_and_any_does_not(machine):
    machine.add(pocl(xeon()), cards(1)).start()
    machine.job().granted()
    assert "gpu0 is held" in machine.ctl("run", "--wait", "50ms", "true", status=75).stderr
    assert machine.job("-r", "any").granted().devices == "cpu0"


def test_a_misspelt_term_gets_its_column_and_a_suggestion(machine):
    machine.add(cards(1)).start()
    message = machine.ctl("run", "-r", "gpu memry>=8G", "true", status=64).stderr
    assert 'column 5: unknown term "memry"; did you mean "memory"?' in message
    assert message.endswith("  gpu memry>=8G\n      ^\n")


def test_a_request_that_nothing_meets_names_each_miss_and_its_figure(machine):
    machine.add(
        cuda(geforce(1, memory=8184725504), geforce(2, memory=12 * G)), pocl(xeon())
    ).start()
    message = machine.ctl("run", "-r", "memory>=100G", "true", status=78).stderr
    assert "gpu0 (GeForce): misses memory>=100G: its memory is 8.18G (8184725504 bytes)" in message
    assert "cpu0 (Xeon): a slower kind than the discrete GPU" in message
    assert "the nearest miss is gpu1, which matches memory>=12G" in message
    assert "add `any`" in message


def test_no_daemon_says_how_to_start_one(machine):
    assert f"cldevd --socket {machine.socket}" in machine.ctl("run", "true", status=69).stderr
    answer = machine.client().acquire("", -1)
    assert answer["result"] == -errno.ECONNREFUSED and "cldevd --socket" in answer["error"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["run"], "usage"),
        (["run", "--wait", "10", "true"], "with a unit"),
        (["run", "--wait", "1s", "--no-wait", "true"], "exclude"),
        (["run", "--gpus", "0", "true"], "above 0"),
        (["run", "--gpus", "2", "-r", "count=3", "true"], "twice"),
        (["run", "--share", "lots", "true"], "not a size"),
        (["run", "--priority", "high", "true"], "whole number"),
        (["run", "--time"], "needs a value"),
        (["run", "--frobnicate", "true"], "not an option"),
        (["run", "-x", "true"], "not an option"),
        (["run", "--lease", "abc", "true"], "not a lease id"),
        (["devcies"], 'did you mean "devices"'),
        (["release"], "--mine"),
        (["drain"], "--all"),
    ],
)
def test_bad_usage_exits_64_with_the_cause(machine, arguments, cause):
    machine.add(cards(1)).start()
    assert cause in machine.ctl(*arguments, status=64).stderr


def test_a_command_that_cannot_run_gives_the_lease_back(machine):
    machine.add(cards(1)).start()
    assert "not found" in machine.ctl("run", "no-such-command", status=127).stderr
    machine.ctl("run", machine.config, status=126)
    assert machine.leases() == {}
    machine.job().granted()
    machine.ctl("run", "no-such-command", status=127)


def test_run_works_with_its_standard_descriptors_closed(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    waiter = machine.popen(["sh", "-c", "exec cldevctl run touch done <&- >&- 2>&-"])
    until(lambda: len(machine.leases()) == 2)
    holder.finish()
    assert waiter.wait(PATIENCE) == 0 and (machine.root / "tmp/done").exists()


def test_a_mask_in_the_environment_narrows_the_request_and_is_named(machine):
    machine.add(cards(3), pocl(xeon())).start()
    masked = {"CUDA_VISIBLE_DEVICES": "2"}
    assert machine.job(env=masked).granted().devices == "gpu2"
    assert "CUDA_VISIBLE_DEVICES=2" in machine.job(env=masked).waiting().message
    assert "hidden by CUDA_VISIBLE_DEVICES" in machine.ctl("explain", env=masked).stdout
    by_uuid = {"CUDA_VISIBLE_DEVICES": f"GPU-{uuid_of(2)[:8]}"}
    assert machine.job(env=by_uuid).granted().devices == "gpu1"
    machine.ctl("run", "true", env={"CUDA_VISIBLE_DEVICES": ""}, status=78)


def test_requests_inside_a_lease_take_turns_on_its_devices(machine):
    machine.add(cards(3)).start()
    machine.job().granted()
    inner = (
        'mkdir "$CLDEV_DEVICES" && echo "$CLDEV_DEVICES" && sleep 0.02 && rmdir "$CLDEV_DEVICES"'
    )
    sweep = f"seq 12 | xargs -P 8 -I% cldevctl run sh -c '{inner}'"
    used = machine.ctl("run", "--gpus", "2", "sh", "-c", sweep).stdout.split()
    assert len(used) == 12 and set(used) == {"gpu1", "gpu2"}


def test_a_request_inside_a_lease_cannot_reach_beyond_it(machine):
    machine.add(cards(2), pocl(xeon())).start()
    for wanted in ("count=2", "cpu"):
        message = machine.ctl("run", "cldevctl", "run", "-r", wanted, "true", status=78).stderr
        assert "(CLDEV_LEASE) can never satisfy" in message


def test_a_lease_inside_keeps_the_outer_one_alive(machine):
    machine.add(cards(2)).start()
    outer = machine.job("--gpus", "2").granted()
    inner = machine.job("--lease", outer.id).granted()
    outer.finish()
    machine.ctl("run", "--no-wait", "true", status=75)
    inner.finish()
    assert machine.leases() == {}


@pytest.mark.parametrize("value", ["12345", "banana"])
def test_a_dead_lease_in_the_environment_says_to_unset_it(machine, value):
    machine.add(cards(1)).start()
    assert "unset" in machine.ctl("run", "true", env={"CLDEV_LEASE": value}, status=64).stderr


def test_release_cancels_a_waiter_but_frees_no_device_under_a_job(machine):
    machine.add(cards(1)).start()
    holder, waiter = machine.job().granted(), machine.job().waiting()
    assert "revoke" in machine.ctl("release", holder.id, status=77).stderr
    machine.ctl("release", waiter.id)
    assert waiter.process.wait(PATIENCE) == 75
    assert "no lease" in machine.ctl("release", waiter.id, status=64).stderr
    assert list(machine.leases()) == [holder.id]


def test_a_job_may_release_its_own_lease_early(machine):
    machine.add(cards(1)).start()
    machine.job(script=f'cldevctl release "$CLDEV_LEASE"; {Job.SCRIPT}').granted()
    assert machine.states() == {"gpu0": "free"}


@pytest.mark.parametrize("example", ["square", "spread", "bindings"])
def test_the_examples_compute_alone_and_under_run(machine, example):
    machine.add_pocl(2).start()
    assert " right" in machine.call(f"example-{example}").stdout
    assert " right" in machine.ctl("run", f"example-{example}").stdout
    assert "misses gpu" in machine.call(f"example-{example}", "gpu", status=1).stderr


def test_a_relative_socket_still_holds_after_the_command_changes_folder(machine):
    machine.add(cards(1)).start()
    env = {"CLDEV_SOCKET": "../run/socket"}
    machine.ctl("run", "sh", "-c", "cd / && cldevctl run true", env=env)
