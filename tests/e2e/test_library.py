"""libcldev-client, through a program that links it."""

import errno
import os
import signal

import pytest

from harness import until
from models import cards, cuda, geforce, pocl, radeon, rocm, uuid_of, xeon

LOST, EXPIRED, REVOKED = 1, 2, 3


def tags(context):
    return [device["tag"] for device in context["devices"]]


def test_acquire_gives_a_context_on_the_granted_device(machine):
    machine.add(pocl(xeon()), cards(2)).start()
    client = machine.client()
    first, second = client.acquire("gpu fp64", -1), client.acquire("gpu fp64", -1)
    assert (first["devices"], second["devices"]) == (["gpu0"], ["gpu1"])
    assert tags(client.context(1)) == ["bus2"] and client.device(0, 0)["tag"] == "bus1"
    assert client.device(0, 1)["result"] == -errno.EINVAL
    assert machine.leases()[first["id"]]["pid"] == client.process.pid


def test_the_device_is_free_when_release_returns(machine):
    machine.add(cards(1)).start()
    one, other = machine.client(), machine.client()
    ids = set()
    for turn in range(20):
        for client in (one, other):
            lease = client.acquire("", 0)
            assert lease["result"] == 0 and client.release(turn)["result"] == 0
            ids.add(lease["id"])
    assert len(ids) == 40


@pytest.mark.parametrize(
    "requirement, wait, error, words",
    [
        ("memry>1", -1, errno.EINVAL, "memory"),
        ("fp16", -1, errno.ENODEV, "misses fp16"),
        ("", 0, errno.EBUSY, "gpu0 is held by"),
        ("", 30, errno.ETIMEDOUT, "gpu0 is held by"),
        ("gpu " * 2000, -1, errno.EDQUOT, "4096"),
        ("gpu " * 20000, -1, errno.EDQUOT, "65536"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_each_refusal_has_its_errno_and_its_words(machine, requirement, wait, error, words):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    answer = machine.client().acquire(requirement, wait)
    assert answer["result"] == -error and words in answer["error"]
    assert list(machine.leases()) == [holder.id]


def test_a_wait_that_only_the_same_client_could_end_is_refused(machine):
    machine.add(cards(2)).start()
    client = machine.client()
    client.acquire("", -1)
    assert client.acquire("count=2", -1)["result"] == -errno.EDEADLK
    other = machine.job().granted()
    client.send("acquire", "", -1)
    other.finish()
    assert client.receive()["devices"] == ["gpu1"]
    assert client.acquire("", -1)["result"] == -errno.EDEADLK
    # Without blocking, the client can still release.
    queued = client.start("")["lease"]
    client.release(0)
    assert client.wait(queued, -1)["devices"] == ["gpu0"]


def test_a_started_request_is_granted_through_the_descriptor(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    client = machine.client()
    client.start("gpu")
    assert client.poll(-1)
    waiting = client.status(0)
    assert waiting["result"] == -errno.EINPROGRESS and "gpu0 is held" in waiting["reason"]
    assert not client.poll(0)
    assert client.context(0)["result"] == -errno.EINPROGRESS
    holder.finish()
    assert client.poll(-1) and client.status(0)["devices"] == ["gpu0"]


def test_the_descriptor_reports_a_grant_that_another_call_took_in(machine):
    machine.add(pocl(xeon())).start()
    client = machine.client()
    client.poll(0)
    client.start("cpu")
    client.list("leases")
    assert client.poll(0) and client.status(0)["result"] == 0


def test_a_refusal_of_a_started_request_comes_as_its_status(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    assert client.start("fp16")["result"] == 0
    assert client.wait(0, -1)["result"] == client.status(0)["result"] == -errno.ENODEV


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("busy", [True, False])
def test_a_cancelled_request_leaves_nothing(machine, answered, busy):
    machine.add(cards(1)).start()
    held = [machine.job().granted().id] if busy else []
    client = machine.client()
    client.start("gpu")
    if answered:
        client.poll(-1)
    client.release(0)
    client.free()
    until(lambda: list(machine.leases()) == held)


def test_a_mixed_lease_has_a_context_for_each_platform(machine):
    machine.add(cards(2), rocm(radeon(3)), pocl(xeon())).start()
    client = machine.client()
    lease = client.acquire("any mixed count=all", 0)
    assert lease["devices"] == ["gpu0", "gpu1", "gpu2", "cpu0"] and lease["platforms"] == 3
    assert client.context(0)["result"] == -errno.EINVAL
    assert [tags(client.context(0, i)) for i in range(3)] == [["bus1", "bus2"], ["bus3"], ["1"]]


def test_without_mixed_a_lease_stays_on_one_platform(machine):
    machine.add(cards(1), rocm(radeon(3), radeon(4))).start()
    client = machine.client()
    assert "add `mixed`" in client.acquire("count=3", 0)["error"]
    assert client.acquire("count=all", 0)["devices"] == ["gpu1", "gpu2"]


def test_a_library_program_under_run_works_on_a_one_gpu_machine(machine):
    machine.add(cards(1)).start()
    client = machine.client("cldevctl", "run", "--")
    assert client.acquire("gpu", -1)["devices"] == ["gpu0"]
    assert tags(client.context(0)) == ["bus1"]


def test_a_process_that_exits_without_release_frees_its_lease(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("", -1)
    waiter = machine.job().waiting()
    client.process.stdin.close()
    waiter.granted()


def test_a_forked_child_neither_releases_nor_outlasts_a_release(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    lease = client.acquire("", -1)
    client.fork(0)
    assert list(machine.leases()) == [lease["id"]]
    client.fork()
    client.release(0)
    assert machine.leases() == {}
    # The child still has the old lifeline, which must not keep the next lease alive.
    machine.job().granted().finish()
    assert machine.leases() == {}


def test_a_lease_outlasts_its_client(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("", -1)
    client.free()
    assert machine.states() == {"gpu0": "leased"} and tags(client.context(0)) == ["bus1"]
    client.release(0)
    assert machine.states() == {"gpu0": "free"}


def test_a_lifeline_that_cannot_be_received_is_no_lease(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.list("leases")
    client.crowd(1)
    assert client.acquire("", -1)["result"] == -errno.EMFILE
    client.crowd(0)
    assert client.acquire("", 0)["result"] == 0


def test_a_stopped_daemon_holds_up_no_release(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("", -1)
    os.kill(machine.daemon.pid, signal.SIGSTOP)
    assert client.release(0)["result"] == 0
    os.kill(machine.daemon.pid, signal.SIGCONT)
    until(lambda: machine.leases() == {})


def test_options_reach_the_daemon_and_a_time_limit_gives_notice(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.option("label", "épreuve")
    client.option("priority", -3)
    client.option("time", 100)
    lease = client.acquire("", -1)
    listed = machine.leases()[lease["id"]]
    assert (listed["label"], listed["priority"]) == ("épreuve", -3)
    until(lambda: client.notice(0) == EXPIRED)
    assert machine.states() == {"gpu0": "leased"}


def test_a_revoked_holder_gets_notice(machine):
    machine.add(cards(1)).start()
    client = machine.client("sh", "-c", 'trap "" TERM; exec "$0"')
    lease = client.acquire("", -1)
    assert client.notice(0) == 0
    revoke = machine.popen(["cldevctl", "revoke", lease["id"], "--grace", "1m"])
    until(lambda: client.notice(0) == REVOKED)
    client.release(0)
    assert machine.states() == {"gpu0": "free"}
    # It has given the device back, and so is spared.
    assert revoke.wait(30) == 0 and client.process.poll() is None


def test_the_variables_confine_other_runtimes(machine):
    machine.add(cuda(geforce(1), geforce(2))).start()
    client = machine.client()
    lease = client.acquire("device=gpu1", 0)
    variables = client.variables(0)
    assert variables["CUDA_VISIBLE_DEVICES"] == f"GPU-{uuid_of(2)}"
    assert variables["CLDEV_LEASE"] == str(lease["id"])


def test_the_listings_are_those_of_the_command(machine):
    machine.add(cards(2), pocl(xeon())).start()
    client = machine.client()
    assert client.list("devices")["rows"] == machine.json("devices")
    assert client.list("devices", "cpu", "name")["text"] == "Xeon"
    assert client.list("devices", "gpu", "memory")["number"] == 24e9
    assert client.list("explain", "fp16", "outcome")["text"] == "never"
    lease = client.acquire("", 0)
    assert client.list("leases", "", "id")["number"] == lease["id"]


def test_the_library_prints_nothing(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("nonsense", 0)
    client.acquire("", 0)
    client.context(1)
    machine.restart()
    client.release(1)
    assert client.process.communicate() == (b"", b"")


def test_the_request_of_a_dead_process_is_not_granted_to_its_child(machine):
    machine.add(cards(1)).start()
    holder, client = machine.job().granted(), machine.client()
    client.start("")
    client.poll(-1)
    client.fork()
    client.process.kill()
    client.process.wait()
    holder.finish()
    until(lambda: machine.leases() == {})
