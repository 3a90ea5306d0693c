"""A made-up /sys, in the kernel's layout."""


def add_gpu(machine, address, vendor, driver=None, **attributes):
    folder = f"sys/bus/pci/devices/{address}"
    for name, value in {"class": "0x030000", "vendor": f"0x{vendor:04x}", **attributes}.items():
        machine.write(f"{folder}/{name}", f"{value}\n")
    if driver:
        target = machine.root / "sys/bus/pci/drivers" / driver
        target.mkdir(parents=True, exist_ok=True)
        (machine.root / folder / "driver").symlink_to(target)


def add_connector(machine, address, name, status, enabled):
    machine.write(f"sys/class/drm/{name}/status", f"{status}\n")
    machine.write(f"sys/class/drm/{name}/enabled", f"{enabled}\n")
    card = machine.root / "sys/class/drm" / name.split("-")[0]
    if not card.exists():
        card.mkdir()
        (card / "device").symlink_to(machine.root / "sys/bus/pci/devices" / address)


def use_system_drivers(machine):
    """So that the daemon compares with the PCI bus. A real NVIDIA driver stays out."""
    del machine.env["OCL_ICD_VENDORS"]
    hidden = machine.write("hidden/libnvidia-opencl.so.1", "not a library")
    machine.env["LD_LIBRARY_PATH"] += f":{hidden.parent}"
    return machine
