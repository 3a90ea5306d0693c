"""The daemon trusts no client: bad frames, limits, floods, and running out of descriptors."""

import contextlib
import os
import random
import resource
import socket
import struct
from pathlib import Path

import pytest

from harness import ALICE, BOB, never, until
from models import cards, pocl, xeon
from wire import Raw, frame


def descriptors(machine):
    return len(os.listdir(f"/proc/{machine.daemon.pid}/fd"))


def resident(machine):
    return int(Path(f"/proc/{machine.daemon.pid}/statm").read_text().split()[1]) * 4096


def wakeups(machine):
    lines = Path(f"/proc/{machine.daemon.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def processor_ticks(machine):
    fields = Path(f"/proc/{machine.daemon.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def with_files(count):
    return {"before": ["prlimit", f"--nofile={count}"]}


def raw_as(machine, uid):
    """The kernel notes who connects, and that stays so."""
    connected = socket.socket(socket.AF_UNIX)
    os.seteuid(uid)
    try:
        connected.connect(str(machine.socket))
    finally:
        os.seteuid(0)
    return Raw(machine, connected)


@pytest.fixture
def served(machine):
    machine.add(pocl(xeon())).start().devices()
    return machine


def test_a_request_may_come_byte_by_byte_or_many_at_once(served):
    raw = Raw(served)
    for byte in raw.encode(serial=7, list_leases={}):
        raw.socket.sendall(bytes([byte]))
    assert raw.receive().serial == 7
    raw.socket.sendall(b"".join(raw.encode(serial=n, list_leases={}) for n in range(1, 300)))
    assert [raw.receive().serial for _ in range(1, 300)] == list(range(1, 300))


@pytest.mark.parametrize(
    "data, code, words",
    [
        (struct.pack(">I", 65537), "LIMIT", "65536"),
        (b"GET / HTTP/1.1\r\n\r\n", "LIMIT", "65536"),
        (frame(b"\xff" * 100), "PROTOCOL", "decoded"),
        (frame(b"\x1a\x84\xf0\x03\x0a\x80\xf0\x03" + b"\x12\x00" * 31744), "PROTOCOL", "decoded"),
    ],
    ids=["too long", "another protocol", "rubbish", "a bomb of empty messages"],
)
def test_a_bad_frame_is_refused_and_ends_its_connection(served, data, code, words):
    raw = Raw(served)
    raw.socket.sendall(data)
    refusal = raw.refusal(raw.receive())
    assert refusal[0] == code and words in refusal[1] and raw.is_closed()
    served.ctl("run", "true")


@pytest.mark.parametrize(
    "request_, code, words",
    [
        ({"version": 2, "list_leases": {}}, "PROTOCOL", "version 2"),
        ({}, "PROTOCOL", "does not know"),
        ({"acquire": {"label": "x" * 257}}, "LIMIT", "256"),
        ({"acquire": {"want": {"requirements": ["cpu " * 1025]}}}, "LIMIT", "4096"),
        ({"acquire": {"want": {"requirements": ["cpu else gpu"] * 7}}}, "LIMIT", "alternatives"),
        ({"acquire": {"want": {"masks": [{"name": "A", "value": "0" * 9000}]}}}, "LIMIT", "masks"),
        ({"acquire": {"time_limit": 2**64 - 1}}, "LIMIT", "max_time"),
        ({"acquire": {"reservation": True}}, "INVALID", "needs a time"),
        ({"attach": {"id": 5, "role": "HOLD"}}, "NO_LEASE", "no lease 5"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_by_name_and_the_connection_goes_on(served, request_, code, words):
    raw = Raw(served)
    refusal = raw.refusal(raw.call(**request_))
    assert refusal[0] == code and words in refusal[1]
    assert raw.call(list_leases={}).HasField("leases") and served.leases() == {}


def test_descriptors_that_a_client_sends_are_dropped(served):
    raw = Raw(served)
    raw.call(list_leases={})
    before = descriptors(served)
    for _ in range(20):
        socket.send_fds(raw.socket, [raw.encode(list_leases={})], [0] * 50)
        raw.receive()
    assert descriptors(served) <= before


def test_a_lifeline_that_is_never_read_is_no_lease(served):
    for wait_for_the_answer in (True, False):
        raw = Raw(served)
        raw.send(acquire={})
        if wait_for_the_answer:
            until(served.leases)
        raw.socket.close()
        until(lambda: served.states() == {"cpu0": "free"})


def test_a_request_that_is_sent_again_gets_the_same_lease(served):
    first, second = Raw(served), Raw(served)
    lease = first.call(acquire={"token": 77}).lease
    assert second.call(acquire={"token": 77, "repeated": True}).lease.id == lease.id
    assert list(served.leases()) == [lease.id] and len(second.lifelines) == 1


def test_writing_into_a_lifeline_neither_ends_the_lease_nor_stalls_the_daemon(served):
    job = served.job(
        script='echo "$CLDEV_LEASE x"; while :; do yes >/proc/self/fd/500; done'
    ).granted()
    for _ in range(5):
        assert list(served.leases()) == [job.id]


def test_past_the_limit_of_requests_the_refusal_names_it(machine):
    machine.add(pocl(xeon())).start(**with_files(300))
    client = machine.client()
    client.start("", 80)
    assert "limit of 59 requests for one user" in client.wait(79, -1)["error"]
    assert "requests" in machine.ctl("run", "true", status=77).stderr
    assert len(machine.leases()) == 59
    client.release(10)
    machine.job().waiting()


def test_released_lifelines_that_are_kept_open_count_as_requests(machine):
    machine.add(pocl(xeon())).start(**with_files(300))
    raw = Raw(machine)
    for _ in range(59):
        raw.call(release={"id": raw.call(acquire={}).lease.id, "holder": True})
    assert raw.refusal(raw.call(acquire={}))[0] == "LIMIT"
    raw.lifelines.clear()
    until(lambda: raw.call(acquire={}).HasField("lease"))


def test_unread_lifelines_are_limited_even_on_closed_connections(machine):
    machine.add(pocl(xeon())).start(**with_files(300))
    lease = machine.job().granted().id
    hoard = [Raw(machine) for _ in range(6)]
    for raw in hoard:
        raw.socket.sendall(raw.encode(attach={"id": lease, "role": "HOLD"}) * 10 + frame(b"\xff"))
    raw = Raw(machine)
    until(
        lambda: "unread lifelines" in raw.call(attach={"id": lease, "role": "HOLD"}).error.message
    )
    for one in hoard:
        one.socket.close()
    machine.job().waiting()


@pytest.mark.root
def test_one_user_at_the_limit_of_connections_leaves_room_for_another(machine):
    machine.add(pocl(xeon())).start(**with_files(300))
    hoard = [raw_as(machine, ALICE) for _ in range(200)]
    assert "70 connections for one user" in hoard[-1].receive().error.message
    assert "connections" in machine.ctl("run", "true", user=ALICE, status=77).stderr
    assert "connections" in machine.ctl("leases", user=ALICE, status=77).stderr
    machine.ctl("run", "true", user=BOB)
    assert machine.log().count("refused a connection") == 20


@pytest.mark.root
def test_a_flood_that_is_never_read_stalls_no_other_user(machine):
    machine.add(cards(1), pocl(xeon())).start()
    client = machine.client(user=ALICE)
    client.start("cpu", 2000)
    until(lambda: not client.poll(0) and len(machine.leases()) == 2000)
    flood = [raw_as(machine, ALICE) for _ in range(600)]
    for raw in flood:
        raw.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            raw.socket.send(raw.encode(list_leases={}) * 1000)
    for _ in range(10):
        machine.ctl("run", "-r", "gpu", "true", user=BOB)
    until(lambda: "queued" in machine.ctl("leases", user=ALICE, status=None).stderr)
    machine.ctl("run", "-r", "gpu", "true", user=BOB)
    for raw in flood:
        raw.socket.close()
    until(lambda: machine.ctl("leases", user=ALICE, status=None).returncode == 0)


@pytest.mark.plain
def test_out_of_descriptors_it_neither_spins_nor_dies_and_recovers(served):
    holder = served.job().granted()
    limits = resource.prlimit(served.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(served.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    waiter = served.job()
    until(lambda: "cannot accept" in served.log())
    holder.finish()
    before = processor_ticks(served)
    until(lambda: served.log().count("cannot accept") >= 6)
    assert processor_ticks(served) - before < 10
    resource.prlimit(served.daemon.pid, resource.RLIMIT_NOFILE, limits)
    waiter.granted()


def test_mutated_requests_do_no_harm(served):
    holder = served.job().granted()
    rng = random.Random(5)
    raw = Raw(served)
    seeds = [
        raw.encode(
            acquire={"want": {"requirements": ["cpu fp64 else gpu"]}, "label": "x", "wait": 1}
        ),
        raw.encode(
            explain={
                "requirements": ["memory>=1G count=2"],
                "masks": [{"name": "ZE_AFFINITY_MASK"}],
            }
        ),
        raw.encode(read_history={"position": 12345}),
    ]
    for _ in range(500):
        data = bytearray(rng.choice(seeds))
        data[rng.randrange(4, len(data))] = rng.randrange(256)
        raw = Raw(served)
        raw.socket.sendall(data)
        raw.read(4)
        raw.socket.close()
    until(lambda: list(served.leases()) == [holder.id])
    assert len(served.log().splitlines()) < 25


def descriptors_besides_lifelines(machine):
    targets = map(os.path.realpath, Path(f"/proc/{machine.daemon.pid}/fd").iterdir())
    return sum(not target.endswith((".fifo", ".lease")) for target in targets)


@pytest.mark.plain
def test_after_many_leases_descriptors_and_memory_are_back(served):
    client = served.client()
    client.cycle("", 2000)
    before = descriptors(served), resident(served), descriptors_besides_lifelines(served)
    for _ in range(int(os.environ.get("CLDEV_TEST_LEASES", 30000)) // 10000):
        assert client.cycle("", 10000)["result"] == 0
    spares = 2 * 16  # the FIFOs and records that the daemon may keep open for reuse
    assert descriptors(served) <= before[0] + spares
    until(lambda: descriptors_besides_lifelines(served) <= before[2])
    assert resident(served) - before[1] < 256 << 10


def test_an_idle_daemon_does_not_wake(served):
    served.job().granted()
    served.job().waiting()
    until(lambda: Path(f"/proc/{served.daemon.pid}/stat").read_text().split()[2] == "S")
    before = wakeups(served)
    assert never(lambda: wakeups(served) != before, 1.5)


def test_a_commands_arguments_are_recorded_nowhere(served):
    served.ctl("run", "true", "--password=hunter2")
    served.job(script="echo 1 2; read -r hunter2").granted()
    texts = [
        file.read_bytes()
        for folder in (served.runtime, served.state)
        for file in folder.rglob("*")
        if file.is_file()
    ]
    texts += [served.ctl(command, "--json").stdout.encode() for command in ("status", "history")]
    assert len(texts) > 5 and not any(
        b"hunter2" in text for text in [*texts, served.log().encode()]
    )
