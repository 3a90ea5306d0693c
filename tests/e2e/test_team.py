"""A shared machine: turns, ownership, reservations, time limits, revoke and drain."""

import signal

import pytest

from harness import ALICE, BOB, CAROL, PATIENCE, Job, is_running, never, read_line, until
from models import cards, cuda, geforce, pocl, xeon

ADMINS = 61100
# Neither the job nor its children heed TERM, and one of them has no lifeline.
STUBBORN = """trap "" TERM; sleep 60 & a=$!; bash -c "exec 500>&-; exec sleep 60" &
    echo "$CLDEV_LEASE $a,$!"; wait"""


def reserve(machine, *arguments, **options):
    return int(machine.ctl("reserve", *arguments, **options).stdout)


@pytest.mark.root
def test_a_user_behind_200_jobs_of_another_is_served_next(machine):
    machine.add(cards(1)).start()
    running = machine.job(user=ALICE).granted()
    for _ in range(200):
        machine.job(user=ALICE).waiting()
    late = machine.job(user=BOB).waiting()
    assert "place 1" in late.message
    running.finish()
    late.granted()


@pytest.mark.root
def test_the_user_who_holds_fewest_goes_first(machine):
    machine.add(cards(3)).start()
    jobs = [machine.job(user=user).granted() for user in (ALICE, ALICE, CAROL)]
    machine.job(user=ALICE).waiting()
    carol = machine.job(user=CAROL).waiting()
    jobs[2].finish()
    carol.granted()


@pytest.mark.root
def test_a_request_for_every_card_is_served_under_a_stream_of_small_jobs(machine):
    machine.add(cards(4)).start()
    for user in (ALICE, CAROL) * 4:
        machine.popen(
            ["sh", "-c", "while :; do cldevctl run sleep 0.03 2>/dev/null; done"], user=user
        )
    until(lambda: len(machine.leases()) > 4)
    assert machine.job("--gpus", "all", user=BOB).granted().devices == "gpu0,gpu1,gpu2,gpu3"


@pytest.mark.root
def test_a_forgotten_holder_does_not_leave_the_other_cards_idle(machine):
    machine.add(cards(4)).start("max_holdback = 1s")
    notebook = machine.job(user=ALICE).granted()
    every = machine.job("--gpus", "4", user=BOB).waiting()
    small = machine.job(user=CAROL).waiting()
    assert "held back for" in small.message
    small.granted()
    notebook.finish()  # and so the hold-back returns
    until(lambda: notebook.id not in machine.leases())
    machine.ctl("run", "--no-wait", "true", user=CAROL, status=75)
    small.finish()
    every.granted()


def test_a_hold_back_never_stops_a_process_that_holds_a_lease(machine):
    machine.add(cards(2)).start()
    client = machine.client()
    client.acquire("", -1)
    machine.job("--gpus", "2").waiting()
    machine.job().waiting()
    assert client.acquire("", -1)["devices"] == ["gpu1"]


@pytest.mark.root
def test_only_an_administrator_raises_a_priority(machine):
    machine.add(cards(1)).start(f"admin_group = {ADMINS}")
    holder = machine.job().granted()
    assert (
        "administrator"
        in machine.ctl("run", "--priority", "1", "true", user=ALICE, status=77).stderr
    )
    modest = machine.job("--priority", "-1", user=ALICE).waiting()
    plain = machine.job(user=BOB).waiting()
    urgent = machine.job("--priority", "5", user=CAROL, groups=[ADMINS]).waiting()
    holder.finish()
    for job in (urgent, plain, modest):
        job.granted().finish()


@pytest.mark.root
def test_only_its_owner_or_an_administrator_touches_a_lease(machine):
    machine.add(cards(1)).start(f"admin_group = {ADMINS}")
    lease = reserve(machine, "--time", "1h", user=ALICE)
    deeds = [
        ["run", "--lease", lease, "true"],
        ["explain", "--lease", lease],
        ["renew", lease, "--time", "2h"],
    ]
    deeds += [["drain", "gpu0"], ["undrain", "--all"], ["rescan"]]
    for deed in [*deeds, ["release", lease], ["revoke", lease], ["revoke", "--force", lease]]:
        machine.ctl(*deed, user=BOB, status=77)
    machine.ctl("release", "--mine", user=BOB)
    assert machine.json("leases", user=BOB)[0]["uid"] == ALICE
    for deed in [*deeds, ["release", lease]]:
        machine.ctl(*deed, user=BOB, groups=[ADMINS])
    assert machine.leases() == {}


@pytest.mark.root
def test_a_user_at_max_devices_waits_and_others_pass(machine):
    machine.add(cards(4)).start("max_devices_per_user = 2")
    first = machine.job(user=ALICE).granted()
    for _ in range(2):  # two shares of one device count once
        machine.job("--share", "1G", user=ALICE).granted()
    third = machine.job(user=ALICE).waiting()
    assert "max_devices_per_user is 2" in third.message
    machine.ctl("run", "--no-wait", "--gpus", "2", "true", user=BOB)
    assert (
        "max_devices_per_user"
        in machine.ctl("run", "--gpus", "3", "true", user=BOB, status=77).stderr
    )
    first.finish()
    third.granted()


@pytest.mark.root
def test_a_device_may_be_kept_for_a_group(machine):
    machine.add(cards(2)).start(f"[devices lab]\nmatch = device=gpu0\ngroups = {ADMINS}")
    assert "groups" in machine.ctl("run", "--gpus", "2", "true", user=BOB, status=77).stderr
    member = machine.job(user=ALICE, groups=[ADMINS]).granted()
    assert (member.devices, machine.job(user=BOB).granted().devices) == ("gpu0", "gpu1")
    outsider, second = (
        machine.job(user=BOB).waiting(),
        machine.job(user=ALICE, groups=[ADMINS]).waiting(),
    )
    machine.restart()
    member.finish()
    assert (
        second.granted().devices == "gpu0" and machine.leases()[outsider.id]["state"] == "waiting"
    )


def test_a_reservation_has_no_process_and_runs_jobs_inside(machine):
    machine.add(cards(2)).start()
    assert "--time" in machine.ctl("reserve", status=64).stderr
    lease = reserve(machine, "-r", "device=gpu1", "--time", "2h")
    assert machine.leases()[lease]["pid"] is None
    inside = machine.job("--lease", lease).granted()
    queued = machine.job(env={"CLDEV_LEASE": lease}).waiting()
    assert inside.devices == "gpu1"
    machine.ctl("release", lease)
    assert queued.process.wait(PATIENCE) == 75 and machine.states()["gpu1"] == "leased"
    machine.ctl("run", "--lease", lease, "true", status=64)
    inside.finish()
    assert machine.leases() == {}


def test_a_reservation_expires_but_not_under_its_work(machine):
    machine.add(cards(1)).start()
    reserve(machine, "--time", "50ms")
    lease = reserve(machine, "--time", "1h")
    inside = machine.job("--lease", lease).granted()
    machine.ctl("renew", lease, "--time", "50ms")
    until(lambda: machine.leases()[lease]["notice"] == "expired")
    waiter = machine.restart().job().waiting()
    inside.finish()
    waiter.granted()


def test_a_renewal_is_never_at_a_waiters_cost(machine):
    machine.add(cards(1), pocl(xeon())).start("max_time = 8h")
    lease = reserve(machine, "--time", "1h")
    before = machine.leases()[lease]["expires_at"]
    machine.job("-r", "cpu").granted()
    machine.job("-r", "cpu").waiting()
    machine.ctl("renew", lease, "--time", "2h")
    assert machine.leases()[lease]["expires_at"] == pytest.approx(before + 3600, abs=60)
    machine.ctl("renew", lease, "--time", "9h", status=77)
    machine.job().waiting()
    assert "is waiting" in machine.ctl("renew", lease, "--time", "3h", status=75).stderr
    machine.ctl("renew", lease, "--time", "1h")


def test_release_mine_takes_reservations_and_waiters_and_leaves_running_jobs(machine):
    machine.add(cards(2)).start()
    running = machine.job().granted()
    reserve(machine, "--time", "1h")
    waiter = machine.job().waiting()
    assert "in use" in machine.ctl("release", "--mine").stderr
    assert waiter.process.wait(PATIENCE) == 75 and list(machine.leases()) == [running.id]


def successor_of(machine, job):
    """A waiter that fails if any of the job's processes is still there when it starts."""
    pids = " ".join([str(job.process.pid), *job.devices.split(",")])
    check = f'for pid in {pids}; do grep -qs "State:.[^Z]" /proc/$pid/status && exit 1; done'
    return machine.job(script=f"{check}; {Job.SCRIPT}").waiting()


def test_a_time_limit_ends_a_stubborn_job_and_its_children_before_the_next_starts(machine):
    machine.add(cards(1)).start()
    job = machine.job("--time", "1h", "--grace", "300ms", script=STUBBORN).granted()
    successor = successor_of(machine, job)
    machine.ctl("renew", job.id, "--time", "10ms")
    successor.granted()
    assert job.process.wait() == -signal.SIGKILL and "is up" in read_line(job.process.stderr)


def test_revoke_ends_a_stubborn_job_and_its_children_before_the_next_starts(machine):
    machine.add(cards(1)).start()
    job = machine.job(script=STUBBORN).granted()
    successor = successor_of(machine, job)
    machine.ctl("revoke", job.id, "--grace", "300ms")
    assert job.id not in machine.leases()
    successor.granted()


def test_a_child_without_the_lifeline_is_ended_even_after_its_parent(machine):
    machine.add(cards(1)).start()
    script = 'bash -c \'exec 500>&-; trap "" TERM; echo "$CLDEV_LEASE $$"; exec sleep 60\' & wait'
    job = machine.job(script=script).granted()
    successor = successor_of(machine, job)
    machine.ctl("revoke", job.id, "--grace", "500ms")
    assert job.process.wait() == -signal.SIGTERM
    successor.granted()


def test_the_time_counts_from_the_grant_and_term_comes_first(machine):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    job = machine.job("--time", "300ms").waiting()
    assert never(lambda: job.process.poll() is not None, 0.5)
    holder.finish()
    assert job.granted().process.wait(PATIENCE) == -signal.SIGTERM


def test_the_time_limit_holds_while_the_daemon_is_down(machine):
    machine.add(cards(1)).start()
    job = machine.job("--time", "1s").granted()
    machine.stop(signal.SIGKILL)
    assert job.process.wait(PATIENCE) == -signal.SIGTERM


def test_a_renewal_reaches_a_running_job_and_its_timekeeper_goes_with_it(machine):
    machine.add(cards(1)).start()
    job = machine.job("--time", "1s").granted()
    machine.ctl("renew", job.id, "--time", "1h")
    assert never(lambda: job.process.poll() is not None, 1.3)
    job.finish()
    assert job.process.stderr.read() == b""  # its end of the pipe closes too


def test_default_time_and_max_time(machine):
    machine.add(cards(2)).start("default_time = 200ms\nmax_time = 1h")
    assert "max_time of 1h" in machine.ctl("run", "--time", "61m", "true", status=77).stderr
    machine.ctl("run", "sleep", "60", status=-signal.SIGTERM)


def test_revoke_reaches_the_work_inside_a_reservation_and_cancels_waiters(machine):
    machine.add(cards(1)).start()
    lease = reserve(machine, "--time", "1h")
    inside, waiter = machine.job("--lease", lease).granted(), machine.job().waiting()
    machine.ctl("revoke", waiter.id)
    assert waiter.process.wait(PATIENCE) == 75 and b"revoked" in waiter.process.stderr.read()
    machine.ctl("revoke", lease)
    assert inside.process.wait(PATIENCE) == -signal.SIGTERM and machine.leases() == {}
    assert is_running(machine.daemon.pid)


@pytest.mark.root
def test_revoke_signals_with_the_callers_rights_and_force_frees_all_the_same(machine):
    machine.add(cards(1)).start(f"admin_group = {ADMINS}")
    job = machine.job(user=ALICE).granted()
    admin = {"user": BOB, "groups": [ADMINS]}
    assert "--force" in machine.ctl("revoke", job.id, status=77, **admin).stderr
    assert machine.leases()[job.id]["notice"] == "revoked"
    machine.ctl("revoke", "--force", job.id, **admin)
    assert machine.leases() == {} and job.process.poll() is None


def test_a_drained_device_keeps_its_waiters_and_its_reason(machine):
    machine.add(cards(2), pocl(xeon())).start()
    machine.ctl("drain", "gpu0", "--reason", "fan is failing")
    assert machine.job("--gpus", "all").granted().devices == "gpu1"
    waiter = machine.job("-r", "gpu else cpu").waiting()
    assert "gpu0 is drained: fan is failing" in waiter.message
    machine.ctl("undrain", "gpu0")
    assert waiter.granted().devices == "gpu0"
    machine.ctl("drain", "gpu9", status=64)


def test_a_drain_follows_its_card_across_a_reboot(machine):
    machine.add(cuda(geforce(5))).start().ctl("drain", "gpu0")
    machine.stop().write("proc/sys/kernel/random/boot_id", "second-boot\n")
    machine.set_driver("sim0", cuda(geforce(1), geforce(5)))
    assert machine.start().states() == {"gpu0": "free", "gpu1": "drained"}


def test_drain_all_waits_for_running_leases_and_covers_new_devices(machine):
    machine.add(cards(2)).start()
    job = machine.job().granted()
    drain = machine.popen(["cldevctl", "drain", "--all", "--wait", "--reason", "upgrade"])
    assert "waiting for gpu0" in read_line(drain.stderr)
    machine.restart().set_driver("sim0", cards(3))
    machine.ctl("rescan")
    assert drain.poll() is None and set(machine.states().values()) == {"drained"}
    job.finish()
    assert drain.wait(PATIENCE) == 0
    machine.ctl("undrain", "gpu1")
    assert list(machine.states().values()) == ["drained", "free", "drained"]
    machine.ctl("undrain", "--all")
    assert set(machine.restart().states().values()) == {"free"}


def test_a_damaged_record_of_drains_drains_everything(machine):
    machine.add(cards(2)).start().ctl("drain", "gpu0")
    (machine.stop().state / "drains").write_bytes(b"CLD")
    assert set(machine.start().states().values()) == {"drained"} and "damaged" in machine.log()


def test_work_inside_a_reservation_cannot_stretch_it_at_a_waiters_cost(machine):
    machine.add(cards(1)).start()
    lease = reserve(machine, "--time", "1h")
    refusal = machine.ctl("reserve", "--time", "4h", env={"CLDEV_LEASE": lease}, status=64)
    assert "unset CLDEV_LEASE" in refusal.stderr
    inside = machine.job("--lease", lease, "--time", "10m").granted()
    machine.job().waiting()
    machine.ctl("renew", inside.id, "--time", "30m")
    machine.ctl("renew", inside.id, "--time", "2h", status=75)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_suspended_waiter_keeps_its_grant_no_longer_than_its_time(machine, restarts):
    machine.add(cards(1)).start()
    holder = machine.job().granted()
    suspended, patient = machine.job("--time", "200ms").waiting(), machine.job().waiting()
    suspended.process.send_signal(signal.SIGSTOP)
    if restarts:
        machine.restart()
    holder.finish()
    patient.granted()
    suspended.process.send_signal(signal.SIGCONT)
    assert suspended.process.wait(PATIENCE) == 75 and suspended.process.stdout.read() == b""


def test_an_orphan_without_the_lifeline_is_ended_with_its_job(machine):
    machine.add(cards(1)).start()
    script = """bash -c 'exec 500>&-; setsid sleep 60 & echo "$CLDEV_LEASE $!"'; exec sleep 60"""
    job = machine.job(script=script).granted()
    successor = successor_of(machine, job)
    machine.ctl("revoke", job.id)
    successor.granted()


def test_two_that_end_one_lease_spare_each_other(machine):
    machine.add(cards(1)).start()
    script = 'trap "echo termed" TERM; echo "$CLDEV_LEASE x"; while :; do sleep 0.01; done'
    job = machine.job(script=script).granted()
    slow = machine.popen(["cldevctl", "revoke", job.id, "--grace", "1h"])
    assert read_line(job.process.stdout) == "termed\n"
    machine.ctl("revoke", job.id, "--grace", "0")
    assert slow.wait(PATIENCE) == 0


def test_an_undrain_that_puts_count_all_over_the_limit_refuses_it(machine):
    machine.add(cards(3)).start("max_devices_per_user = 2").ctl("drain", "gpu2")
    machine.job().granted()
    every = machine.job("--gpus", "all").waiting()
    machine.ctl("undrain", "gpu2")
    assert every.process.wait(PATIENCE) == 77


@pytest.mark.root
def test_whose_turn_it_is_outlasts_a_restart(machine):
    machine.add(cards(1)).start().ctl("run", "true", user=ALICE)
    holder = machine.job().granted()
    machine.job(user=ALICE).waiting()
    unserved = machine.job(user=BOB).waiting()
    machine.restart()
    holder.finish()
    unserved.granted()
