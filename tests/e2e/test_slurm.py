"""`export slurm`, and requests inside a Slurm job: first by its variables, then in a real Slurm."""

import re

import pytest

from harness import Job, Machine, Puppet, until
from models import G, cards, cuda, geforce, intel_gpu, neo, pocl, radeon, rocm, uuid_of, xeon
from slurm_cluster import AVAILABLE, Cluster, give_device_files

SHOW = ["cldevctl", "run", "--no-wait", "--gpus", "all", "printenv", "CLDEV_DEVICES"]


def step(gpus, **more):
    count = len(gpus.split(","))
    return {"SLURM_JOB_ID": 7, "SLURM_STEP_GPUS": gpus, "SLURM_GPUS_ON_NODE": count, **more}


def tags(answer):
    return [device["tag"] for device in answer["devices"]]


def test_the_export_has_the_best_kind_of_gpu_and_the_features_that_all_share(machine):
    small = geforce(3, name="RTX 4060 (Laptop)", memory=8188 << 20, VERSION="OpenCL 2.0")
    machine.add(cuda(geforce(1), geforce(2), small), neo(intel_gpu()), pocl(xeon()))
    give_device_files(machine, {1: "nvidia2", 2: "nvidia0", 3: "nvidia1"})
    machine.start("[devices screen]\nmatch = pci=02:00.0\nexclude = yes\n")
    assert machine.json("export", "slurm", "--node", "n1") == {
        "node": "n1",
        "gres": "gpu:geforce:1,gpu:rtx_4060_laptop:1",
        "features": "nvidia,fp64,mem2g,mem4g,mem8g,opencl1.2,opencl2.0",
        "gres_conf": f"NodeName=n1 Name=gpu Type=geforce File={machine.root}/dev/nvidia2 "
        "Flags=nvidia_gpu_env\n"
        f"NodeName=n1 Name=gpu Type=rtx_4060_laptop File={machine.root}/dev/nvidia1 "
        "Flags=nvidia_gpu_env\n",
    }
    assert machine.call(*SHOW, env=step("1")).stdout == "gpu3\n"
    machine.ctl("run", "-r", "integrated", "true", env=step("0,1"), status=78)


def test_the_export_says_what_it_cannot_do(machine):
    machine.add(pocl(xeon())).start()
    assert "no GPU" in machine.ctl("export", "slurm", status=78).stderr
    assert "only `export slurm`" in machine.ctl("export", "pbs", status=64).stderr
    assert "--node" in machine.ctl("export", "slurm", "--node", "a b", status=64).stderr
    machine.add(cards(1)).ctl("rescan")
    result = machine.ctl("export", "slurm", status=78)
    assert "device file for gpu0" in result.stderr and result.stdout == ""


def test_a_vanished_card_moves_no_other_into_its_place(machine):
    machine.add(cards(3)).start().ctl("rescan")
    give_device_files(machine, {1: "nvidia0", 2: "nvidia1", 3: "nvidia2"})
    machine.set_driver("sim0", cuda(geforce(2), geforce(3)))
    for change in (lambda: machine.ctl("rescan"), machine.restart):
        change()
        assert machine.call(*SHOW, env=step("1")).stdout == "gpu1\n"
        assert "vanished" in machine.ctl("export", "slurm", status=78).stderr


@pytest.mark.parametrize("mask", ["1,2", "0,1"], ids=["plain", "cgroup"])
def test_a_job_has_its_gpus_whatever_the_vendor_mask_counts(machine, mask):
    machine.add(cards(3)).start()
    env = step("1,2", CUDA_VISIBLE_DEVICES=mask)
    assert machine.call(*SHOW, env=env).stdout == "gpu1,gpu2\n"
    refusal = machine.ctl("run", "-r", "device=gpu0", "true", env=env, status=78).stderr
    assert "outside your Slurm job" in refusal


def test_the_library_finds_its_device_inside_a_cgroup(machine):
    machine.add(cards(3)).start().devices()
    machine.set_driver("sim0", cuda(geforce(3)))  # what the driver can open there
    client = machine.client(env=step("2", CUDA_VISIBLE_DEVICES="0"))
    client.acquire("", 0)
    assert client.device(0, 0)["tag"] == "bus3"


@pytest.mark.parametrize("mask, expected", [("1,2", "2\n"), ("0,1", "1\n")])
def test_a_leases_masks_count_as_the_jobs_runtime_does(machine, mask, expected):
    machine.add(rocm(radeon(1), radeon(2), radeon(3))).start()
    env = step("1,2", ROCR_VISIBLE_DEVICES=mask)
    outer, show = ["run", "-r", "device=gpu2"], ["printenv", "ROCR_VISIBLE_DEVICES"]
    assert machine.ctl(*outer, *show, env=env).stdout == expected
    assert machine.ctl(*outer, "cldevctl", "run", *show, env=env).stdout == expected


@pytest.mark.parametrize(
    "nodes, node, expected",
    [("a,b", "a", "gpu1"), ("r[1-2]n[03,07],c", "r1n03", "gpu1"), ("n[1-12]", "n12", "gpu0")],
)
def test_a_steps_list_from_another_job_is_seen_through_on_the_first_node(
    machine, nodes, node, expected
):
    machine.add(cards(2)).start()
    env = step("0", SLURM_JOB_GPUS="1", SLURM_JOB_NODELIST=nodes, SLURMD_NODENAME=node)
    assert machine.job(env=env).granted().devices == expected


def test_a_job_without_gpus_gets_the_cpu_only_if_it_asks(machine):
    machine.add(cards(1), pocl(xeon())).start()
    env = {"SLURM_JOB_ID": 7}
    assert "--gres=gpu:1" in machine.ctl("run", "true", env=env, status=78).stderr
    out = machine.ctl("run", "-r", "gpu else cpu", "printenv", "CLDEV_DEVICES", env=env).stdout
    assert out == "cpu0\n"


@pytest.fixture(scope="module")
def cluster(install):
    if not AVAILABLE:
        pytest.skip("needs root and Slurm")
    plain, precise = Machine(install), Machine(install)
    try:
        plain.add(rocm(radeon(1, ext="cl_amd_device_attribute_query", memory=48 * G))).start()
        give_device_files(plain, {1: "dri/renderD128"})
        # Neither the files' names nor the types are in the order of the bus.
        precise.add(cuda(geforce(1), geforce(2), geforce(3, name="Tesla"), geforce(4))).start()
        give_device_files(precise, {1: "nvidia3", 2: "nvidia0", 3: "nvidia2", 4: "nvidia1"})
        with Cluster({"plain": plain, "precise": precise}) as cluster:
            yield cluster
    finally:
        plain.close()
        precise.close()


@pytest.mark.parametrize(
    "feature, node", [("fp64", "precise"), ("mem32g&opencl2.0", "plain"), ("amd", "plain")]
)
def test_a_feature_picks_the_node(cluster, feature, node):
    command = ["cldevctl", "run", "printenv", "SLURMD_NODENAME"]
    assert cluster.call("srun", "--gres=gpu:1", "-C", feature, *command).stdout == f"{node}\n"


def test_slurm_numbers_the_device_files_in_the_order_of_the_bus(cluster):
    listing = cluster.call("slurmd", "-G", "-N", "precise").stderr
    assert re.findall(r"File=\S+/nvidia(\d)", listing) == ["3", "0", "2", "1"]


def test_a_program_sees_exactly_the_allocated_device(cluster):
    srun = ["srun", "--gres=gpu:tesla:1"]
    program = Puppet(cluster.popen([*srun, "cldevctl", "run", "opencl-puppet"]))
    assert [tags(platform) for platform in program.list()] == [["bus3"]]
    assert program.getenv("CUDA_VISIBLE_DEVICES") == f"GPU-{uuid_of(3)}"
    program.process.communicate()

    client = Puppet(cluster.popen([*srun, "client-puppet"]))
    client.acquire("gpu fp64", 0)
    assert tags(client.context(0)) == ["bus3"]
    client.process.communicate()


def test_jobs_on_one_node_get_different_devices(cluster):
    script = Job.SCRIPT.replace("$CLDEV_DEVICES", "$CLDEV_DEVICES=$SLURM_STEP_GPUS")
    command = ["srun", "--gres=gpu:1", "-C", "fp64", "cldevctl", "run", "--gpus", "all"]
    jobs = [Job(cluster.popen([*command, "sh", "-c", script])).granted() for _ in range(4)]
    assert sorted(job.devices for job in jobs) == ["gpu0=0", "gpu1=1", "gpu2=2", "gpu3=3"]
    for job in jobs:
        job.finish()


def test_a_real_job_without_gpus_gets_none(cluster):
    assert "Slurm job has no GPU" in cluster.call("srun", "-C", "fp64", *SHOW, status=78).stderr


def test_a_batch_script_and_its_steps_each_have_their_own(cluster):
    show, out = " ".join(SHOW) + " 2>/dev/null || echo none", cluster.head.root / "batch.out"
    steps = ["", "srun --gres=gpu:1 ", "srun --gres=none "]
    script = "; ".join(f"{prefix}{show}" for prefix in steps) + "; echo end"
    cluster.call("sbatch", "--gres=gpu:geforce:2", "-o", out, "--wrap", script)
    until(lambda: out.exists() and "end" in out.read_text())
    assert out.read_text().split() == ["gpu0,gpu1", "gpu0", "none", "end"]


def test_a_batch_script_forgets_the_step_that_submitted_it(cluster):
    out = cluster.head.root / "later.out"
    sbatch = [
        "sbatch",
        "--gres=gpu:geforce:1",
        "-o",
        out,
        "--wrap",
        " ".join(SHOW),
    ]
    cluster.call("srun", "--gres=gpu:tesla:1", *sbatch)
    assert until(lambda: out.exists() and out.read_text()) == "gpu0\n"
