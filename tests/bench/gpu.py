"""Short jobs on a real GPU, from four submitters. It needs no build tree:

PATH=BINDIR:BUILD:$PATH python3 gpu.py [JOBS]

Without a lease, the jobs need their driver's .icd file, or OCL_ICD_VENDORS naming its library.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

JOB = ["bench-opencl", "job", "20"]
WRAPPERS = {
    "cldevctl run": ["cldevctl", "run", "--gpus", "1", "--"],
    "tsp -nf": ["tsp", "-nf"],
    "cldevctl run --share 4G": ["cldevctl", "run", "--gpus", "1", "--share", "4G", "--"],
}


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def sweep(name, jobs):
    start = time.monotonic()
    with ThreadPoolExecutor(4) as submitters:
        lines = list(submitters.map(lambda _: output(*WRAPPERS[name], *JOB), range(jobs)))
    total = time.monotonic() - start
    spans = sorted(tuple(map(float, line.split())) for line in lines)
    gap = statistics.median(later[0] - earlier[1] for earlier, later in zip(spans, spans[1:]))
    between = f"{gap * 1e3:.1f} ms between jobs" if gap > 0 else "the jobs overlap"
    print(f"  {name:24} {total:6.1f} s, {between}", flush=True)


def overheads():
    rivals = {"true": [], **WRAPPERS}
    samples = {name: [] for name in rivals}
    for _ in range(7):
        for name, wrapper in rivals.items():
            samples[name].append(float(output("bench-commands", "once", "100", *wrapper, "true")))
    for name, times in samples.items():
        print(f"  {name:24} {statistics.median(times) * 1e3:6.2f} ms", flush=True)


def main():
    jobs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.environ.update(
            CLDEV_SOCKET=f"{folder}/socket", TS_SOCKET=f"{folder}/spool", TS_SLOTS="1"
        )
        daemon = subprocess.Popen(["cldevd", "--socket", os.environ["CLDEV_SOCKET"]])
        try:
            while subprocess.run(["cldevctl", "leases"], capture_output=True).returncode:
                assert daemon.poll() is None
            output("cldevctl", "run", "-r", "gpu gflops>0", *JOB)  # so calibration is over
            print("One job")
            overheads()
            print(f"{jobs} jobs of 20 ms, each with its own context")
            for name in WRAPPERS:
                sweep(name, jobs)
        finally:
            daemon.terminate()
            daemon.wait()
            subprocess.run(["tsp", "-K"])


if __name__ == "__main__":
    main()
