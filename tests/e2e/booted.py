"""A real systemd as PID 1, in namespaces and a root of its own, with nothing but cldev's units."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import POCL, children_of, read_line, until

# Root inside is this unused uid outside, so that systemd cannot change the real machine's settings.
FIRST_UID = 1_500_000_000
CLONE_NEWUSER = 0x10000000

ENTER = f"""
import ctypes, os, sys
open(sys.argv[1] + "/cgroup.procs", "w").write("0")
print(ctypes.CDLL(None).unshare({CLONE_NEWUSER}), flush=True)
sys.stdin.readline()
os.setgroups([]); os.setgid(0); os.setuid(0)
os.execvp("unshare", ["unshare", "-mpnuiCf", "--kill-child", "sh", "-ec", *sys.argv[2:]])
"""

BOOT = """
mount -t tmpfs -o mode=755 none "$1/top" && cd "$1/top"
cp -r "$1/seed/." . && mkdir -p usr dev proc sys run tmp var/tmp opt/cldev old
chmod 1777 tmp var/tmp
for link in bin sbin lib lib64; do ln -s usr/$link $link; done
mount --rbind /usr usr && mount -o remount,bind,ro usr && mount --bind "$2" opt/cldev
mount -t tmpfs -o mode=755 none dev
for node in null zero full random urandom tty; do
    touch dev/$node && mount --bind /dev/$node dev/$node
done
mount -t proc none proc && mount -t sysfs -o ro none sys && mount -t cgroup2 none sys/fs/cgroup
systemd-sysusers --root=. "$PWD/etc/cldev.sysusers"
pivot_root . old && umount -l /old
exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/none \\
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none \\
    /lib/systemd/systemd --unit=basic.target --log-target=null
"""


class Booted:
    def __init__(self, machine, drop_in):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        trees = [
            mount[1] for mount in mounts if mount[2] == "cgroup2" and mount[3].startswith("rw")
        ]
        if not trees or not Path("/lib/systemd/systemd").exists() or not Path("/bin").is_symlink():
            pytest.skip("needs systemd, a writable cgroup2 tree and a merged /usr")
        self.machine = machine
        self.bin = Path("/opt/cldev") / machine.install.bin.relative_to(machine.install.folder)
        self.plant(drop_in)
        self.cgroup = Path(trees[0]) / machine.root.name
        self.cgroup.mkdir()
        for entry in [self.cgroup, *self.cgroup.iterdir()]:
            os.chown(entry, FIRST_UID, FIRST_UID)
        command = [
            sys.executable,
            "-c",
            ENTER,
            self.cgroup,
            BOOT,
            "sh",
            machine.root,
            machine.install.folder,
        ]
        self.outer = machine.popen(command, stderr=None)

    def plant(self, drop_in):
        machine, install = self.machine, self.machine.install
        units = "seed/etc/systemd/system"
        for unit in install.folder.glob("**/systemd/system/cldevd.*"):
            built_for = f"=/{install.bin.relative_to(install.folder)}/"
            machine.write(
                f"{units}/{unit.name}", unit.read_text().replace(built_for, f"={self.bin}/")
            )
        machine.write(
            f"{units}/cldevd.service.d/test.conf", f"[Service]\nStandardOutput=null\n{drop_in}"
        )
        for target in ("sysinit", "basic", "sockets", "shutdown"):
            machine.write(f"{units}/{target}.target", "[Unit]\nDefaultDependencies=no\n")
        machine.write(
            "seed/etc/cldev.sysusers",
            next(install.folder.glob("**/sysusers.d/cldev.conf")).read_text(),
        )
        machine.write("seed/etc/passwd", "root:x:0:0::/:/bin/sh\n")
        machine.write("seed/etc/group", "root:x:0:\n")
        machine.write("seed/etc/os-release", "ID=test\n")
        machine.write("seed/etc/OpenCL/vendors/pocl.icd", POCL.read_text())
        shutil.copy("/etc/ld.so.cache", machine.root / "seed/etc")
        (machine.root / "top").mkdir()

    def boot(self):
        if read_line(self.outer.stdout) != "0\n":
            pytest.skip("needs user namespaces")
        for kind in ("uid", "gid"):
            Path(f"/proc/{self.outer.pid}/{kind}_map").write_text(f"0 {FIRST_UID} 65536")
        self.outer.stdin.write(b"\n")
        (self.pid,) = until(lambda: children_of(self.outer.pid))
        until(
            lambda: self.outer.poll() is not None
            or Path(f"/proc/{self.pid}/root/run/systemd/private").exists()
        )
        assert self.outer.poll() is None

    def inside(self, *command, uid=0):
        """The command line that runs a command there."""
        clean = ["env", "-i", f"PATH={self.bin}:/usr/bin:/usr/sbin"]
        return ["nsenter", "--all", "--target", self.pid, "-S", uid, "-G", uid, *clean, *command]

    def systemctl(self, *arguments, **options):
        return self.machine.call(*self.inside("systemctl", *arguments), **options).stdout.strip()

    def show(self, name):
        return self.systemctl("show", "--value", "-p", name, "cldevd.service")

    def close(self):
        self.outer.kill()
        (self.cgroup / "cgroup.kill").write_text("1")
        until(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(folder)
