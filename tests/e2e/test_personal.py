"""The personal daemon, and which daemon a client turns to."""

import errno
import os
import signal
import socket

import pytest

from harness import ALICE, BOB, PATIENCE, Job, is_running, never, until
from models import cards


@pytest.fixture
def alone(machine):
    machine.add(cards(2))
    del machine.env["CLDEV_SOCKET"]
    machine.write("tmp/.config/cldev/cldevd.conf", "idle_exit = 300ms\n")
    return machine


def personal_socket(machine, uid=None):
    return machine.root / f"tmp/cldev-{os.geteuid() if uid is None else uid}/socket"


def daemon_pid(machine, uid=None):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(personal_socket(machine, uid)))
        return int.from_bytes(
            probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], "little"
        )


def test_it_starts_by_itself_stays_for_a_lease_and_exits_when_idle(alone):
    job = alone.job().granted()
    pid = daemon_pid(alone)
    assert personal_socket(alone).parent.stat().st_mode & 0o777 == 0o700
    assert never(lambda: not is_running(pid), 0.8)
    job.finish()
    until(lambda: not is_running(pid))
    assert alone.job().granted().id > job.id


def test_it_keeps_none_of_its_starters_pipes(alone):
    alone.write("tmp/.config/cldev/cldevd.conf", "")
    assert alone.ctl("run", "echo", "hello", patience=10).stdout == "hello\n"


def test_many_first_jobs_at_once_get_one_daemon(alone):
    script = 'mkdir "$CLDEV_DEVICES" && sleep 0.01 && rmdir "$CLDEV_DEVICES"'
    jobs = [alone.job(script=script).process for _ in range(20)]
    assert [job.wait(PATIENCE) for job in jobs] == [0] * 20


def test_the_library_starts_it_only_on_request(alone):
    client = alone.client()
    refused = client.acquire("", 0)
    assert refused["result"] == -errno.ECONNREFUSED and "allow_personal" in refused["error"]
    client.option("personal", 1)
    assert client.acquire("", 0)["result"] == 0


def test_a_waiter_starts_it_again_after_a_crash(alone):
    holder, waiter = alone.job("--gpus", "2").granted(), alone.job().waiting()
    os.kill(daemon_pid(alone), signal.SIGKILL)
    until(lambda: list(alone.leases()) == [holder.id, waiter.id])
    holder.finish()
    waiter.granted()


def test_started_again_from_inside_a_lease_it_sees_the_whole_machine(alone):
    program = alone.program()
    until(alone.leases)
    pid = daemon_pid(alone)
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_running(pid))
    assert len(program.list()[0]["devices"]) == 1
    alone.ctl("rescan")
    assert alone.states() == {"gpu0": "leased", "gpu1": "free"}
    program.process.kill()
    until(lambda: alone.leases() == {})


@pytest.mark.parametrize(
    "signs",
    [
        ["run/cldev/socket"],
        ["run/systemd/system/x", "etc/systemd/system/sockets.target.wants/cldevd.socket"],
    ],
)
def test_there_is_none_where_the_service_is_installed(alone, signs):
    for sign in signs:
        alone.write(sign, "")
    assert "systemctl start" in alone.ctl("run", "true", status=69).stderr
    assert not personal_socket(alone).parent.exists()


def test_the_system_daemon_comes_first_and_its_leases_keep_personal_ones_away(alone):
    alone.socket = alone.root / "run/cldev/socket"
    alone.start()
    holder = alone.job().granted()
    alone.stop()
    alone.ctl("run", "true", status=69)
    assert list(alone.start().leases()) == [holder.id]


def test_a_new_service_waits_for_the_leases_of_a_personal_daemon(alone):
    client = alone.client()
    client.option("personal", 1)
    client.cycle("", 1)
    reservation = int(alone.ctl("reserve", "--time", "1h").stdout)
    job = alone.job(script=f"{Job.SCRIPT}; cldevctl run true").granted()

    alone.socket = alone.root / "run/cldev/socket"
    assert "another daemon's" in alone.start().ctl("run", "--no-wait", "true", status=75).stderr
    old = {"CLDEV_SOCKET": personal_socket(alone)}
    assert "service" in alone.ctl("run", "--lease", reservation, "true", env=old, status=69).stderr
    client.send("acquire", "count=2", -1)
    (waiting,) = until(alone.leases)
    job.finish()
    assert client.receive()["id"] == waiting


def test_a_bad_configuration_is_reported_to_the_client(alone):
    alone.write("tmp/.config/cldev/cldevd.conf", "max_shares = many\n")
    assert "cldevd.conf:1: max_shares" in alone.ctl("run", "true", status=69).stderr


def test_a_folder_that_others_can_write_is_not_trusted(alone):
    personal_socket(alone).parent.mkdir()
    personal_socket(alone).parent.chmod(0o777)
    assert "not trusted" in alone.ctl("run", "true", status=77).stderr


@pytest.mark.root
def test_a_folder_of_another_user_is_not_trusted(alone):
    personal_socket(alone, ALICE).parent.mkdir(mode=0o700)
    os.chown(personal_socket(alone, ALICE).parent, BOB, BOB)
    assert "not trusted" in alone.ctl("run", "true", user=ALICE, status=77).stderr


@pytest.mark.root
def test_a_second_user_is_told_to_install_the_service_even_after_a_crash(alone):
    job = alone.job(user=ALICE).granted()
    assert "install the service" in alone.ctl("run", "true", user=BOB, status=69).stderr
    by_path = {"CLDEV_SOCKET": personal_socket(alone, ALICE)}
    assert "personal" in alone.ctl("leases", env=by_path, status=77).stderr
    os.kill(daemon_pid(alone, ALICE), signal.SIGKILL)
    alone.ctl("run", "true", user=BOB, status=69)
    job.finish()
    until(lambda: alone.ctl("run", "true", user=BOB, status=None).returncode == 0)


def test_a_second_daemon_on_one_socket_refuses_to_start(machine):
    machine.add(cards(1)).start()
    second = machine.call("cldevd", "--socket", machine.socket, status=75)
    assert "already running" in second.stderr
    machine.ctl("run", "true")


def test_a_socket_path_that_is_too_long_or_a_file_is_named(machine):
    assert "too long" in machine.call("cldevd", "--socket", "x" * 120, status=1).stderr
    assert "too long" in machine.ctl("leases", env={"CLDEV_SOCKET": "x" * 120}, status=64).stderr
    assert "not a socket" in machine.call("cldevd", "--socket", machine.config, status=1).stderr
    assert machine.config.exists()
