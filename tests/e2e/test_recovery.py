"""The four promises across crashes, restarts, damage and reboots."""

import errno
import os
import shutil
import signal
import subprocess

import pytest

from harness import PATIENCE, read_line, until
from models import cards, cuda, geforce, pocl, xeon


def record_of(machine, lease):
    lifeline = os.readlink(f"/proc/{machine.leases()[lease]['pid']}/fd/500")
    return machine.runtime / "leases" / os.path.basename(lifeline).replace("fifo", "lease")


def assert_busy(machine, words=""):
    assert words in machine.ctl("run", "--no-wait", "true", status=75).stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_holders_and_waiters_keep_their_order(machine, how):
    machine.add(cards(1)).start()
    holder = machine.job("--label", "kept").granted()
    first = machine.job().waiting()
    client = machine.client()
    client.send("acquire", "", -1)
    until(lambda: len(machine.leases()) == 3)
    last = machine.job().waiting()
    before = machine.leases()
    for _ in range(3):
        after = machine.restart(how).leases()
        assert list(after) == list(before)
    assert (after[holder.id]["label"], after[holder.id]["devices"]) == ("kept", ["gpu0"])

    holder.finish()
    first.granted().finish()
    assert client.receive()["id"] == list(before)[2]
    assert machine.leases()[last.id]["state"] == "waiting"
    client.release(0)
    last.granted()


def test_a_waiter_that_is_slow_to_come_back_keeps_its_place(machine):
    machine.add(cards(1)).start()
    holder, slow, quick = machine.job().granted(), machine.job().waiting(), machine.job().waiting()
    slow.process.send_signal(signal.SIGSTOP)
    machine.restart()
    holder.finish()
    until(lambda: machine.leases()[slow.id]["state"] == "held")
    slow.process.send_signal(signal.SIGCONT)
    slow.granted().finish()
    quick.granted()


def test_those_that_ended_while_it_was_down_are_gone(machine):
    machine.add(cards(1)).start()
    holder, dead, waiter = machine.job().granted(), machine.job().waiting(), machine.job().waiting()
    machine.stop(signal.SIGKILL)
    holder.finish()
    dead.process.kill()
    dead.process.wait()
    machine.start()
    assert list(machine.leases()) == [waiter.granted().id]


@pytest.mark.parametrize("frees_its_client", [False, True])
def test_a_release_while_it_was_down_counts(machine, frees_its_client):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("", -1)
    client.fork()
    machine.stop(signal.SIGKILL)
    assert client.release(0)["result"] == 0
    if frees_its_client:
        client.free()
    assert machine.start().leases() == {} == machine.restart().leases()


def test_a_wait_that_ran_out_while_it_was_down_leaves_nothing(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    client = machine.client()
    client.send("acquire", "", 1000)
    until(lambda: len(machine.leases()) == 2)
    machine.stop(signal.SIGKILL)
    assert client.receive()["result"] == -errno.ETIMEDOUT
    assert list(machine.start().leases()) == [holder.id]


def test_a_holder_without_descriptors_and_a_child_without_its_parent_both_hold(machine):
    machine.add(cards(2)).start()
    bare = machine.program()
    bare.close_all()
    parent = machine.job(script="sleep 60 & echo $!").process
    child = int(read_line(parent.stdout))
    parent.wait()
    assert machine.restart().states() == {"gpu0": "leased", "gpu1": "leased"}
    bare.process.kill()
    os.kill(child, signal.SIGKILL)
    until(lambda: machine.leases() == {})


def test_leases_inside_leases_and_reservations_come_back(machine):
    machine.add(cards(3)).start()
    reservation = int(machine.ctl("reserve", "--gpus", "2", "--time", "1h").stdout)
    inner = [machine.job("--lease", reservation).granted() for _ in range(2)]
    waiter = machine.job("--lease", reservation).waiting()
    before = machine.leases()
    after = machine.restart().leases()
    assert [(one["parent"], one["devices"]) for one in after.values()] == [
        (one["parent"], one["devices"]) for one in before.values()
    ]
    assert after[reservation]["expires_at"] == pytest.approx(
        before[reservation]["expires_at"], abs=0.1
    )
    inner[1].finish()
    assert waiter.granted().devices == "gpu1"


def test_a_library_holder_still_gets_notice_after_a_restart(machine):
    machine.add(cards(1)).start()
    client = machine.client()
    client.acquire("", -1)
    client.poll(0)
    machine.stop().set_driver("sim0", cuda())
    machine.start()
    until(lambda: client.poll(-1) and client.notice(0) == 1)


def test_ids_are_never_reused_nor_valid_with_another_daemon(machine):
    machine.add(cards(1)).start()
    ids = []
    for _ in range(4):
        ids.append(int(machine.ctl("run", "printenv", "CLDEV_LEASE").stdout))
        shutil.rmtree(machine.stop(signal.SIGKILL).runtime)
        machine.start()
    assert ids == sorted(set(ids))
    shutil.rmtree(machine.stop().state)
    assert machine.start().job().granted().id not in ids


DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:40],
    "a bit flipped": lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:],
    "of a later version": lambda data: data[:3] + b"\x09" + data[4:],
    "removed": None,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_record_blocks_grants_until_its_lifeline_closes(machine, damage):
    machine.add(cards(2)).start()
    holder = machine.job().granted()
    record = record_of(machine, holder.id)
    machine.stop(signal.SIGKILL)
    if DAMAGES[damage]:
        record.write_bytes(DAMAGES[damage](record.read_bytes()))
    else:
        record.unlink()
    assert_busy(machine.start(), "damaged")
    assert "damaged" in machine.log() and "damaged" in machine.ctl("explain").stdout
    waiter = machine.job().waiting()
    assert_busy(machine.restart(), "damaged")
    holder.finish()
    waiter.granted()


def test_when_every_file_is_damaged_waiters_ask_afresh(machine):
    machine.add(cards(1)).start()
    holder, waiter = machine.job().granted(), machine.job().waiting()
    machine.stop(signal.SIGKILL)
    for file in [*machine.runtime.rglob("*"), *machine.state.iterdir()]:
        if file.is_file():
            file.write_bytes(b"rubbish")
    until(machine.start().leases)
    assert_busy(machine)
    holder.finish()
    waiter.granted()


def test_without_the_inventory_record_a_lease_still_has_its_physical_device(machine):
    machine.add(cards(2)).start()
    holder = machine.job("-r", "device=gpu1").granted()
    (machine.stop(signal.SIGKILL).runtime / "inventory").unlink()
    machine.set_driver("sim0", cuda(geforce(2), geforce(9), geforce(1)))
    leased = [one for one in machine.start().json("devices") if one["state"] == "leased"]
    assert [(one["id"], one["pci"], one["leases"]) for one in leased] == [
        ("gpu1", "0000:02:00.0", [holder.id])
    ]


def test_a_runtime_folder_that_is_removed_under_the_daemon_is_made_again(machine):
    machine.add(cards(1)).start()
    holder, waiter = machine.job().granted(), machine.job().waiting()
    shutil.rmtree(machine.socket.parent)
    until(machine.is_listening)
    assert list(machine.leases()) == [holder.id, waiter.id] and "removed" in machine.log()
    assert_busy(machine.restart())
    holder.finish()
    waiter.granted()


def test_a_runtime_folder_that_is_removed_while_it_is_down_blocks_grants(machine):
    machine.add(cards(1)).start()
    holder, waiter = machine.job().granted(), machine.job().waiting()
    shutil.rmtree(machine.stop(signal.SIGKILL).socket.parent)
    assert_busy(machine.start(), "gone")
    assert "removed" in machine.log()
    assert_busy(machine.restart(), "gone")
    holder.finish()
    waiter.granted()


def test_a_reboot_ends_every_lease(machine):
    machine.add(cards(1)).start().ctl("reserve", "--time", "1h")
    machine.stop().write("proc/sys/kernel/random/boot_id", "second-boot\n")
    assert machine.start().leases() == {} and "1 leases ended with the reboot" in machine.log()


def unshare(machine, *options):
    if machine.call("unshare", *options, "true", status=None).returncode:
        pytest.skip("needs namespaces")
    return ["unshare", *options]


@pytest.mark.root
def test_a_reused_pid_holds_nothing(machine):
    script = """
        start() { cldevd --socket "$CLDEV_SOCKET" --no-calibrate & daemon=$!
                  until cldevctl leases >/dev/null 2>&1; do sleep 0.01; done; }
        start; mkfifo ready
        cldevctl run sh -c 'echo >ready; exec sleep 60' & holder=$!
        read -r _ <ready; kill -9 $daemon; wait $daemon; kill -9 $holder; wait $holder
        sleep 0.02; echo $((holder - 1)) >/proc/sys/kernel/ns_last_pid; sleep 60 &
        test $! = $holder && start && cldevctl run --no-wait echo granted"""
    machine.add(cards(1))
    command = [*unshare(machine, "--pid", "--fork", "--mount-proc"), "sh", "-c", script]
    assert machine.call(*command).stdout == "granted\n"


@pytest.mark.root
def test_a_full_disk_refuses_the_grant_and_loses_nothing(machine):
    machine.runtime.mkdir(parents=True)
    mount = f'mount -t tmpfs -o size=64k,mode=755 none {machine.runtime} && exec "$@"'
    machine.add(cards(2)).start(before=[*unshare(machine, "--mount"), "sh", "-c", mount, "sh"])
    holder = machine.job().granted()
    filler = f"/proc/{machine.daemon.pid}/root{machine.runtime}/filler"
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
    assert "No space left" in machine.ctl("run", "touch", "ran", status=74).stderr
    assert not (machine.root / "tmp/ran").exists() and "No space left" in machine.log()
    assert machine.states() == {"gpu0": "leased", "gpu1": "free"}
    holder.finish()
    os.unlink(filler)
    machine.ctl("run", "--gpus", "2", "true")


def in_container(machine):
    """Its own processes and mounts, with the socket's folder at another path."""
    (machine.root / "mounted").mkdir(exist_ok=True)
    mount = f"""mount --bind -o ro {machine.socket.parent} {machine.root}/mounted &&
        mount -t tmpfs none {machine.socket.parent} &&
        CLDEV_SOCKET={machine.root}/mounted/socket exec "$@" """
    return [
        *unshare(machine, "--pid", "--fork", "--kill-child", "--mount-proc"),
        "sh",
        "-c",
        mount,
        "sh",
    ]


@pytest.mark.root
def test_clients_in_containers_lease_die_and_survive_a_restart(machine):
    machine.add(cards(1)).start()
    holder, waiter = machine.client(*in_container(machine)), machine.client(*in_container(machine))
    lease = holder.acquire("", -1)
    assert holder.context(0)["count"] == 1 and machine.leases()[lease["id"]]["pid"] > 1
    waiter.send("acquire", "", -1)
    until(lambda: len(machine.leases()) == 2)
    holder.close_all()
    assert len(machine.restart().leases()) == 2
    holder.process.kill()
    assert waiter.receive()["result"] == 0
    machine.stop()
    waiter.release(0)
    assert machine.start().leases() == {}
    machine.call(*in_container(machine), "cldevctl", "run", "true")


@pytest.mark.root
def test_a_daemon_that_cannot_see_its_clients_goes_by_their_lifelines(machine):
    apart = unshare(machine, "--pid", "--fork", "--kill-child", "--mount-proc")
    machine.add(cards(1)).start(before=apart)
    holder, waiter = machine.job().granted(), machine.job().waiting()
    assert machine.leases()[holder.id]["pid"] is None
    machine.stop(signal.SIGKILL)
    until(lambda: not machine.is_listening())
    assert list(machine.start(before=apart).leases()) == [holder.id, waiter.id]
    holder.finish()
    waiter.granted()
    machine.stop(signal.SIGKILL)


def test_a_fault_run_shows_no_double_grant_lost_waiter_or_leak(machine):
    """CLDEV_TEST_FAULTS=KILLS,GRANTS makes it longer."""
    kills, grants = os.environ.get("CLDEV_TEST_FAULTS", "40,2000").split(",")
    machine.add(cards(2), pocl(xeon()))
    command = [
        "fault-run",
        kills,
        grants,
        "1",
        "cldevd",
        "--socket",
        machine.socket,
        "--no-calibrate",
    ]
    result = machine.call(*command, patience=PATIENCE + int(kills))
    print(result.stdout)
    counts = dict(pair.split("=") for pair in result.stdout.split())
    assert int(counts["daemon_kills"]) >= int(kills) and int(counts["grants"]) >= int(grants)
    assert int(counts["client_kills"]) > 0
    assert (counts["double_grants"], counts["lost_waiters"], counts["leaked"]) == ("0", "0", "0")


def test_a_lease_whose_fifo_was_removed_blocks_only_its_own_devices(machine):
    machine.add(cards(2)).start()
    parent = machine.job(script="sleep 60 & echo $!; read -r _; cldevctl run opencl-puppet").process
    child = int(read_line(parent.stdout))
    shutil.rmtree(machine.socket.parent)
    until(machine.is_listening)
    for _ in range(2):
        machine.restart().ctl("run", "--no-wait", "true")
    parent.stdin.write(b"\nlist\n")
    assert "bus1" in read_line(parent.stdout)
    parent.stdin.close()
    parent.wait()
    assert machine.restart().states()["gpu0"] == "leased"
    os.kill(child, signal.SIGKILL)
    until(lambda: machine.leases() == {})


def test_a_waiter_that_is_cancelled_before_it_is_back_stays_cancelled(machine):
    machine.add(cards(1)).start().job().granted()
    waiter = machine.job().waiting()
    waiter.process.send_signal(signal.SIGSTOP)
    machine.restart().ctl("release", waiter.id)
    machine.restart()
    waiter.process.send_signal(signal.SIGCONT)
    assert waiter.process.wait(PATIENCE) == 75


def test_a_block_shows_in_status_and_doctor_and_holds_up_a_drain(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    record = record_of(machine, holder.id)
    machine.stop()
    record.unlink()
    named = f"kept by pid {holder.process.pid} (sh)"
    assert named in machine.start().ctl().stdout and named in machine.ctl("doctor", status=1).stdout
    drain = machine.popen(["cldevctl", "drain", "--all", "--wait"])
    assert "waiting, since" in read_line(drain.stderr)
    holder.finish()
    assert drain.wait(PATIENCE) == 0
