"""What cldevctl shows: tables, JSON, status, history and metrics."""

import fcntl
import os
import pty
import re
import shutil
import struct
import termios
import time
import unicodedata

import pytest

from harness import until
from models import cards, clover, cuda, geforce, mesa_radeon, pocl, radeon, rocm, uuid_of, xeon

NASTY = b'\x1b[2J\n"q" \\ \xff\xfe \xe2\x80\xae caf\xc3\xa9'
CLEANED = '\\x1b[2J\\x0a"q" \\ \\xff\\xfe \\xe2\\x80\\xae café'


def on_terminal(machine, *arguments, columns=80, rows=40, env=None):
    screen, side = pty.openpty()
    fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    machine.popen(["cldevctl", *arguments], stdout=side, env={"TERM": "xterm", **(env or {})})
    os.close(side)
    output = b""
    try:
        while chunk := os.read(screen, 65536):
            output += chunk
    except OSError:
        os.close(screen)
    return output.decode()


def widths(text):
    plain = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return [
        sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)
        for line in plain.splitlines()
    ]


def test_devices_json_has_the_promised_keys(machine):
    machine.add(cards(1), pocl(xeon())).start()
    gpu, cpu = machine.json("devices")
    expected = {"id": "gpu0", "name": "GeForce", "type": "gpu", "vendor": "nvidia", "state": "free"}
    expected.update(memory=24 * 10**9, display=False, pci="0000:01:00.0", uuid=uuid_of(1))
    assert {key: gpu[key] for key in expected} == expected
    assert [view["platform"] for view in gpu["views"]] == ["NVIDIA CUDA"]
    assert (cpu["id"], cpu["vendor"], cpu["pci"], cpu["uuid"]) == ("cpu0", "intel", None, None)


def test_devices_takes_a_request_or_one_device(machine):
    machine.add(rocm(radeon(5)), clover(mesa_radeon()), pocl(xeon())).start()
    assert [device["id"] for device in machine.json("devices", "-r", "cpu")] == ["cpu0"]
    assert machine.json("devices", "-r", "memory>1T", status=78) == []
    text = machine.ctl("devices", "GPU0").stdout
    assert "View 1 of 2, through AMD" in text and "View 2 of 2, through Clover" in text
    assert re.search(r"memory +24G \(24000000000 bytes\)", text) and "cl_khr_fp16" in text
    machine.ctl("devices", "gpu7", status=64)


def test_leases_json_has_holders_and_then_waiters(machine):
    machine.add(cards(1)).start()
    holder = machine.job("--label", "first").granted()
    waiter = machine.job("-r", "gpu").waiting()
    held, waiting = machine.json("leases")
    assert (held["id"], held["state"], held["devices"]) == (holder.id, "held", ["gpu0"])
    assert (held["pid"], held["label"], held["uid"]) == (holder.process.pid, "first", os.geteuid())
    assert (waiting["id"], waiting["state"], waiting["devices"]) == (waiter.id, "waiting", [])
    assert (waiting["place"], waiting["requirement"]) == (1, "gpu")


def test_explain_says_what_would_happen_and_changes_nothing(machine):
    machine.add(cards(2), pocl(xeon())).start()
    machine.job().granted()
    assert machine.json("explain")["granted"] == ["gpu1"]
    waits = machine.json("explain", "--gpus", "2")
    assert waits["outcome"] == "wait" and "held by" in waits["devices"][0]["reason"]
    assert machine.json("explain", "gpu", "fp16", status=78)["outcome"] == "never"
    assert "`else`" in machine.ctl("explain", "-r", "fp16 else cpu").stdout
    assert len(machine.leases()) == 1


def test_every_command_has_help(machine):
    names = re.findall(r"^  ([a-z]+) +[A-Z]", machine.ctl("--help").stdout, re.M)
    assert {"run", "status", "devices", "leases", "explain", "release", "doctor"} <= set(names)
    for name in names:
        assert machine.ctl(name, "--help").stdout.startswith(f"Usage: cldevctl {name}")


@pytest.mark.parametrize("columns", [60, 80, 200])
@pytest.mark.parametrize("command", ["status", "devices", "leases", "history", "explain"])
def test_tables_fit_the_terminal(machine, command, columns):
    machine.add(cuda(geforce(1, name="A very long name " * 8), geforce(2, name="显卡" * 30))).start()
    machine.ctl("run", "--label", "past " * 40, "true")
    machine.job("--gpus", "2", "--label", "长" * 80).granted()
    machine.job("--label", "x" * 200, "-r", "gpu fp64 memory>=1G images").waiting()
    text = on_terminal(machine, command, columns=columns)
    assert "gpu0" in text and max(widths(text)) <= columns


def test_colour_is_only_for_a_terminal(machine):
    machine.add(cards(1)).start()
    assert "\x1b[" in on_terminal(machine, "devices")
    assert "\x1b" not in on_terminal(machine, "devices", env={"NO_COLOR": "1"})
    assert "\x1b" not in machine.ctl("devices", env={"TERM": "xterm"}).stdout


def test_status_keeps_a_long_queue_on_one_screen(machine):
    machine.add(cards(16)).start()
    client = machine.client()
    client.start("gpu", 1016)
    until(lambda: not client.poll(0) and len(machine.leases()) == 1016)
    text = on_terminal(machine, rows=50)
    assert len(text.splitlines()) <= 50 and re.search(r"and 9\d\d more", text)


def test_status_watch_draws_again(machine):
    machine.add(cards(1)).start()
    watch = machine.popen(["cldevctl", "status", "--watch"])
    assert b"free" in watch.stdout.read(4096)
    machine.job().granted()
    until(lambda: b"leased" in watch.stdout.read(4096))


def test_text_from_users_and_drivers_stays_text(machine):
    machine.add(cuda(geforce(1, name='  \x1b]0;x\x07 "Ge\\" \x01\xffForce\0junk  '))).start()
    name = '\\x1b]0;x\\x07 "Ge\\" \\xffForce'
    holder = machine.job("--label", NASTY).granted()
    waiter = machine.job("-r", b"name~'\x1b\xff' else gpu").waiting()
    machine.ctl("drain", "gpu0", "--reason", NASTY)
    assert machine.leases()[holder.id]["label"] == CLEANED
    assert machine.devices()["gpu0"]["name"] == name
    outputs = [waiter.message, machine.ctl("run", "-r", NASTY, "true", status=64).stderr]
    outputs += [machine.ctl(NASTY, status=64).stderr, machine.ctl("drain", NASTY, status=64).stderr]
    holder.finish()
    for command in ("status", "leases", "devices", "explain", "history", "metrics", "doctor"):
        outputs.append(machine.ctl(command, status=None).stdout)
    assert all(
        line.isprintable() for text in [*outputs, machine.log()] for line in text.split("\n")
    )
    assert CLEANED in machine.ctl("history").stdout


def test_history_filters_and_sums(machine):
    machine.add(cards(2)).start()
    machine.ctl("run", "-r", "device=gpu1", "--label", "one", "true")
    machine.ctl("run", "--gpus", "2", "--label", "two", "cldevctl", "run", "sleep", "0.2")
    machine.restart()
    past = machine.json("history")
    assert [lease["label"] for lease in past] == ["one", "", "two"]
    assert [lease["label"] for lease in machine.json("history", "--device", "gpu1")] == [
        "one",
        "two",
    ]
    assert machine.json("history", "--user", past[0]["user"], "--since", "1h") == past
    assert machine.json("history", "--user", "nobody-at-all") == []
    assert machine.json("history", "--until", "2001-01-01") == []
    machine.ctl("history", "--since", "yesterday", status=64)
    (total,) = machine.json("history", "--summary")
    seconds = [lease["ended_at"] - lease["granted_at"] for lease in past]
    assert total["leases"] == 3
    assert total["device_hours"] * 3600 == pytest.approx(seconds[0] + 2 * seconds[2], abs=1e-3)


def test_history_passes_over_damage(machine):
    machine.add(cards(1)).start()
    for label in ("first", "second", "third"):
        machine.ctl("run", "--label", label, "true")
    until(lambda: len(machine.json("history")) == 3)
    file = machine.state / "history"
    file.write_bytes(file.read_bytes().replace(b"second", b"sec"))
    assert [lease["label"] for lease in machine.json("history")] == ["first", "third"]


@pytest.mark.plain
def test_history_is_bounded_and_keeps_the_newest(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.option("label", "x" * 250)
    requirement = "gpu " * 1000
    assert client.cycle(requirement, 4500)["result"] == 0
    machine.ctl("run", "--label", "last", "true")
    assert sum(file.stat().st_size for file in machine.state.glob("history*")) < 17 << 20
    past = machine.json("history")
    ids = [lease["id"] for lease in past]
    assert (
        past[-1]["label"] == "last" and ids == list(range(ids[0], ids[-1] + 1)) and len(ids) > 2000
    )


def test_metrics_count_what_there_is(machine):
    machine.add(cuda(geforce(1, name='a "b" \\c'), geforce(2))).start()
    machine.job("--share", "4G").granted()
    machine.job("--gpus", "2").waiting()
    text = machine.ctl("metrics").stdout
    assert 'name="a \\"b\\" \\\\c"' in text
    assert 'cldev_device_state{device="gpu0",state="shared"} 1\n' in text
    assert 'cldev_device_memory_shared_bytes{device="gpu0"} 4000000000\n' in text
    assert "cldev_queue_length 1\n" in text
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    check = machine.popen(["promtool", "check", "metrics"])
    assert check.communicate(text.encode()) == (b"", b"") and check.returncode == 0


def test_times_are_seconds_since_1970(machine):
    machine.add(cards(1)).start()
    before = time.time()
    job = machine.job("--time", "1h").granted()
    lease = machine.leases()[job.id]
    assert before - 1 < lease["granted_at"] < time.time() + 1
    assert lease["expires_at"] - lease["granted_at"] == pytest.approx(3600, abs=0.01)


def test_status_gives_each_waiters_reason_in_a_few_words(machine):
    machine.add(cards(3)).start().ctl("drain", "gpu2")
    holder = machine.job().granted()
    user = machine.leases()[holder.id]["user"]
    machine.job("--gpus", "2").waiting()
    machine.job("-r", "device=gpu1 fp64 memory>=16G").waiting()
    machine.job("-r", "device=gpu2").waiting()
    text = on_terminal(machine, columns=90)
    assert f"needs 2 at once; {user} has gpu0; gpu2 drained" in text
    assert f"device=gpu1 fp64 \u2026 gpu1 held back for {user}" in text
