"""Several jobs on one device, each within its part of the memory."""

import pytest

from harness import Puppet
from models import G, cards, cuda, geforce

M = 10**6
ALLOCATION_FAILURE, INVALID_BUFFER_SIZE = -4, -61


def fill(program, kind="buffer", size=100 * M, tries=4):
    return [program.allocate(kind, size)["made"] for _ in range(tries)].count(True)


def second_process(machine, program):
    """Another process of the same lease."""
    names = ["CLDEV_LEASE", "OPENCL_LAYERS", "OCL_ICD_VENDORS", "CUDA_VISIBLE_DEVICES"]
    return Puppet(machine.popen(["opencl-puppet"], {name: program.getenv(name) for name in names}))


def test_shares_fill_a_shared_device_first_counting_their_contexts(machine):
    machine.add(cards(2)).start()
    jobs = [machine.job("--share", "7G").granted() for _ in range(3)]
    assert [job.devices for job in jobs] == ["gpu0"] * 3
    assert machine.states() == {"gpu0": "shared", "gpu1": "free"}
    # 21G and three allowances of 600M leave 1.2G, of which a fourth context takes half.
    assert machine.job("--share", "601M").granted().devices == "gpu1"
    assert machine.job("--share", "600M").granted().devices == "gpu0"


def test_four_shares_of_an_80_gb_card_run_while_a_fifth_waits(machine):
    machine.add(cuda(geforce(1, memory=85017493504))).start()
    jobs = [machine.job("--share", "20G").granted() for _ in range(4)]
    fifth = machine.job("--share", "20G").waiting()
    assert "with 2.01G left" in fifth.message
    jobs[1].finish()
    fifth.granted()


def test_max_shares_bounds_the_small_ones(machine):
    machine.add(cards(1)).start("max_shares = 2")
    for _ in range(2):
        machine.job("--share", "1M").granted()
    machine.ctl("run", "--no-wait", "--share", "1M", "true", status=75)


def test_a_share_that_can_never_fit_says_what_would(machine):
    machine.add(cards(1)).start()
    assert "room for 23.4G" in machine.ctl("run", "--share", "24G", "true", status=78).stderr


def test_shares_and_whole_leases_exclude_each_other_and_take_turns(machine):
    machine.add(cards(1)).start()
    share = machine.job("--share", "1G").granted()
    whole = machine.job().waiting()
    late = machine.job("--share", "1G").waiting()
    share.finish()
    assert machine.leases()[whole.granted().id]["share"] is None
    assert machine.leases()[late.id]["state"] == "waiting"
    whole.finish()
    late.granted()


def test_a_library_clients_share_is_reserved_alike(machine):
    machine.add(cards(1)).start()
    assert machine.client().acquire("share=20G", 0)["share"] == 20 * G
    machine.restart().ctl("run", "--no-wait", "--share", "4G", "true", status=75)
    machine.ctl("run", "--no-wait", "--share", "2G", "true")


@pytest.mark.parametrize("kind", ["buffer", "with_properties", "image", "image2d", "svm"])
def test_a_share_holds_three_allocations_and_one_more_after_a_release(machine, kind):
    machine.add_pocl().start()
    program = machine.program("--share", "350M")
    (device,) = program.list()[0]["devices"]
    assert device["memory"] == device["alloc"] == 350 * M
    assert fill(program, kind, tries=3) == 3
    refused = program.allocate(kind, 100 * M)
    assert not refused["made"] and refused["error"] == (0 if kind == "svm" else ALLOCATION_FAILURE)
    program.free(kind, 1)
    assert fill(program, kind) == 1


def test_svm_that_is_freed_through_a_queue_is_refunded(machine):
    machine.add_pocl().start()
    program = machine.program("--share", "350M")
    assert fill(program, "svm") == 3
    program.free("svm_enqueued", 0)
    assert fill(program, "svm") == 1


def test_the_edges_of_a_share(machine):
    machine.add_pocl().start()
    program = machine.program("--share", "350M")
    assert program.allocate("buffer", 350 * M + 1)["error"] == INVALID_BUFFER_SIZE
    assert program.allocate("buffer", 0)["error"] == INVALID_BUFFER_SIZE
    assert program.allocate("buffer", 350 * M)["made"]
    assert program.allocate("part", 100 * M)["made"]
    assert program.allocate("buffer", 1)["error"] == ALLOCATION_FAILURE


def test_a_share_is_counted_across_processes_and_refunded_at_death(machine):
    machine.add(cards(1)).start()
    first = machine.program("--share", "350M")
    second = second_process(machine, first)
    assert (fill(first, tries=1), fill(second), fill(first)) == (1, 2, 0)
    machine.restart()
    assert fill(second_process(machine, first)) == 0
    second.process.kill()
    second.process.wait()
    assert fill(first) == 2


def test_a_share_is_counted_across_threads_and_processes_at_once(machine):
    machine.add(cards(1)).start()
    programs = [machine.program("--share", "350M")]
    programs += [second_process(machine, programs[0]) for _ in range(2)]
    for program in programs:
        program.send("race", 10 * M)
    assert sum(program.receive() for program in programs) == 35


def test_a_job_that_oversteps_fails_alone(machine):
    machine.add(cards(1)).start()
    greedy, modest = machine.program("--share", "350M"), machine.program("--share", "350M")
    assert (fill(greedy, tries=10), fill(modest, tries=3)) == (3, 3)


def test_a_lease_inside_a_share_stays_within_it(machine):
    machine.add(cards(1)).start()
    outer = machine.program("--share", "350M")
    assert fill(outer, tries=2) == 2
    lease = outer.getenv("CLDEV_LEASE")
    machine.ctl("run", "--lease", lease, "-r", "memory>=1G", "true", status=78)
    inner = machine.program("--lease", lease)
    assert inner.list()[0]["devices"][0]["memory"] == 350 * M
    assert fill(inner) == 1


def test_a_whole_lease_is_not_counted(machine):
    machine.add(cards(1)).start()
    assert fill(machine.program(), size=6 * G, tries=8) == 8
