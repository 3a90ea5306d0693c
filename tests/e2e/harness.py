"""An installed copy, and made-up machines to run it on."""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CLDEV_BUILD", SOURCE / "build"))
SANITIZED = "-fsanitize" in (BUILD / "Makefile").read_text().split("\nCFLAGS =")[1].split("\n")[0]
PATIENCE = 30
ALICE, BOB, CAROL = 61001, 61002, 61003
POCL = Path("/etc/OpenCL/vendors/pocl.icd")


def make_folder():
    """Short, since it holds sockets, and open to other users."""
    folder = Path(tempfile.mkdtemp(prefix="cldev-test-", dir="/tmp"))
    folder.chmod(0o755)
    return folder


def until(condition, patience=PATIENCE):
    """Waits for a condition, and returns its first true value."""
    deadline, pause = time.monotonic() + patience, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def never(condition, seconds):
    """Whether a condition stays false. No event marks that, so this wait has a fixed time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not condition():
        time.sleep(0.01)
    return not condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def read_line(stream, patience=PATIENCE):
    """One line from an unbuffered pipe."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], patience)[0], "no line came"
        if not (byte := stream.read(1)):
            break
        line += byte
    return line.decode()


class Install:
    """The build, installed under a folder and so moved from its prefix."""

    def __init__(self, folder):
        self.folder = folder
        self.make("install", f"DESTDIR={folder}")
        self.bin, self.lib, self.pkglib, self.libexec = (
            Path(f"{folder}{path}")
            for path in self.make(
                "print-bindir", "print-libdir", "print-pkglibdir", "print-pkglibexecdir"
            ).split()
        )
        self.python = self.path("pythonsitedir")
        self.tools = folder / "tools"
        self.tools.mkdir()
        for tool in [*BUILD.glob("*-puppet"), *BUILD.glob("example-*"), BUILD / "fault-run"]:
            shutil.copy(tool, self.tools)
        shutil.copy(BUILD / ".libs/sim-nvml.so", self.tools / "libnvidia-ml.so.1")
        (folder / "pocl-cache").mkdir()

    def path(self, variable):
        """Where one of the Makefile's folders is in this copy."""
        return Path(f"{self.folder}{self.make(f'print-{variable}').strip()}")

    @staticmethod
    def make(*targets):
        env = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
        command = ["make", "-s", "--no-print-directory", "-C", BUILD, *targets]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


class Puppet:
    """A program from tests/tools: puppet.acquire("gpu", 0) sends that command."""

    def __init__(self, process):
        self.process = process

    def send(self, *words):
        self.process.stdin.write("\t".join(map(str, words)).encode() + b"\n")

    def receive(self, patience=PATIENCE):
        line = read_line(self.process.stdout, patience)
        assert line, self.process.stderr.read().decode()
        return json.loads(line)

    def __getattr__(self, verb):
        def call(*words):
            self.send(verb, *words)
            return self.receive()

        return call


class Job:
    """A `cldevctl run` whose command reports its lease, and ends when told to."""

    SCRIPT = 'echo "$CLDEV_LEASE $CLDEV_DEVICES"; read -r _; :'

    def __init__(self, process):
        self.process = process
        self.id = self.devices = self.message = None

    def granted(self):
        line = read_line(self.process.stdout)
        assert line, self.process.stderr.read().decode()
        self.id, self.devices = int(line.split()[0]), line.split()[1]
        return self

    def waiting(self):
        self.message = read_line(self.process.stderr)
        assert "waiting in place" in self.message, self.message
        self.id = int(self.message.split("(request ")[1].split(")")[0])
        return self

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Machine:
    """A root folder with drivers, a configuration and a daemon. It ends all that it has started."""

    def __init__(self, install):
        self.install = install
        self.root = make_folder()
        self.vendors = self.root / "etc/OpenCL/vendors"
        self.vendors.mkdir(parents=True)
        (self.root / "tmp").mkdir()
        (self.root / "tmp").chmod(0o1777)
        self.write("proc/sys/kernel/random/boot_id", "first-boot\n")
        self.socket = self.root / "run/socket"
        self.runtime = self.root / "run/socket.d"
        self.state = self.root / "state"
        self.config = self.write("cldevd.conf", "")
        self.log_file = self.root / "daemon.log"
        self.daemon = None
        self.processes = []
        self.env = {
            "PATH": f"{install.bin}:{install.tools}:/usr/bin:/bin:/usr/sbin:/sbin",
            "LD_LIBRARY_PATH": f"{install.lib}:{install.tools}",
            "HOME": str(self.root / "tmp"),
            "CLDEV_ROOT": str(self.root),
            "CLDEV_SOCKET": str(self.socket),
            "OCL_ICD_VENDORS": f"{self.vendors}/",
            "POCL_CACHE_DIR": str(install.folder / "pocl-cache"),
            "SIM_NVML": str(self.root / "nvml.json"),
        }
        if SANITIZED:
            reports = f"log_path={self.root}/tmp/sanitizer"
            self.env["ASAN_OPTIONS"] = f"{reports}:handle_segv=0"
            self.env["UBSAN_OPTIONS"] = f"{reports}:print_stacktrace=1"
            self.env["LSAN_OPTIONS"] = (
                f"suppressions={self.write('leaks', (SOURCE / 'tests/e2e/leaks').read_text())}"
                ":print_suppressions=0"
            )

    def write(self, path, content):
        """Replaces a file under the root at one stroke."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(file.name + ".draft")
        draft.write_bytes(content if isinstance(content, bytes) else content.encode())
        return draft.rename(file)

    def set_driver(self, name, platform):
        """Adds a simulated driver, or changes what it lists."""
        library = self.root / "drivers" / f"{name}.so"
        self.write(f"drivers/{name}.so.json", json.dumps(platform))
        if not library.exists():
            shutil.copy(BUILD / ".libs/sim-driver.so", library)
        (self.vendors / f"{name}.icd").write_text(f"{library}\n")

    def add(self, *platforms):
        """The drivers are named sim0, sim1, ..."""
        for platform in platforms:
            self.set_driver(f"sim{len(list(self.vendors.glob('sim*')))}", platform)
        return self

    def add_pocl(self, count=1):
        shutil.copy(POCL, self.vendors)
        self.env["POCL_DEVICES"] = " ".join(["pthread"] * count)
        return self

    def popen(self, command, env=None, user=None, groups=(), **options):
        """`env` adds variables, or with None takes them away."""
        merged = {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}
        if user is not None:
            options.update(user=user, group=user, extra_groups=list(groups))
        for stream in ("stdin", "stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        options.setdefault("cwd", self.root / "tmp")
        command = [word if isinstance(word, bytes) else str(word) for word in command]
        process = subprocess.Popen(
            command, env=merged, bufsize=0, start_new_session=True, **options
        )
        self.processes.append(process)
        return process

    def call(self, *command, status=0, patience=PATIENCE, **options):
        """Runs a command to its end. `status` None accepts any."""
        process = self.popen(command, **options)
        out, err = process.communicate(timeout=patience)
        result = subprocess.CompletedProcess(
            command, process.returncode, out.decode(), err.decode()
        )
        assert status in (None, result.returncode), result
        return result

    def ctl(self, *arguments, **options):
        return self.call("cldevctl", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.ctl(*arguments, "--json", **options).stdout)

    def devices(self):
        return {device["id"]: device for device in self.json("devices")}

    def states(self):
        return {name: device["state"] for name, device in self.devices().items()}

    def leases(self):
        return {lease["id"]: lease for lease in self.json("leases")}

    def job(self, *arguments, script=Job.SCRIPT, **options):
        return Job(self.popen(["cldevctl", "run", *arguments, "--", "sh", "-c", script], **options))

    def client(self, *before, **options):
        return Puppet(self.popen([*before, "client-puppet"], **options))

    def program(self, *arguments, **options):
        """A plain OpenCL program under `cldevctl run`."""
        return Puppet(self.popen(["cldevctl", "run", *arguments, "--", "opencl-puppet"], **options))

    def is_listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def start(self, config=None, calibrate=False, before=(), **options):
        if config is not None:
            self.write("cldevd.conf", config)
        command = [*before, "cldevd", "--socket", self.socket, "--state-dir", self.state]
        command += ["--config", self.config] + ([] if calibrate else ["--no-calibrate"])
        with open(self.log_file, "ab") as log:
            self.daemon = self.popen(command, stdout=log, stderr=log, **options)
        until(lambda: self.is_listening() or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.log()
        return self

    def stop(self, how=signal.SIGTERM):
        daemon, self.daemon = self.daemon, None
        daemon.send_signal(how)
        assert daemon.wait(PATIENCE) == (-how if how == signal.SIGKILL else 0), self.log()
        return self

    def restart(self, how=signal.SIGKILL):
        return self.stop(how).start()

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def descendants(self):
        """Everything that was started here, also what has left its session, has this root."""
        mark = f"CLDEV_ROOT={self.root}".encode()
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (entry / "environ").read_bytes().split(b"\0"):
                    yield int(entry.name)

    def close(self):
        try:
            if self.daemon:
                self.stop()
        finally:
            while pids := list(self.descendants()):
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            for process in self.processes:
                process.kill()
                process.wait()
                for stream in (process.stdin, process.stdout, process.stderr):
                    if stream:
                        stream.close()
            reports = "".join(file.read_text() for file in self.root.glob("tmp/sanitizer*"))
            shutil.rmtree(self.root)
        # A process that is killed during its leak check leaves a note, but no finding.
        assert "ERROR" not in reports and "runtime error" not in reports, reports
