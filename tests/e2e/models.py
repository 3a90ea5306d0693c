"""Platforms and devices for the simulated driver, in the shapes that real drivers give them.

A device's `tag` is its CL_DRIVER_VERSION, by which a test tells look-alikes apart.
"""

G = 10**9
NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086


def device(name, vendor, vendor_id, kind=4, memory=24 * G, ext="", units=40, tag="1", **answers):
    """More answers go by their names without CL_DEVICE_; None takes one away."""
    answers = {
        "NAME": name,
        "VENDOR": vendor,
        "VENDOR_ID": vendor_id,
        "TYPE": kind,
        "VERSION": "OpenCL 3.0",
        "OPENCL_C_VERSION": "OpenCL C 1.2",
        "EXTENSIONS": ext,
        "MAX_COMPUTE_UNITS": units,
        "MAX_CLOCK_FREQUENCY": 1500,
        "GLOBAL_MEM_SIZE": memory,
        "MAX_MEM_ALLOC_SIZE": memory // 4,
        "LOCAL_MEM_SIZE": 49152,
        "MAX_WORK_GROUP_SIZE": 1024,
        "IMAGE_SUPPORT": 1,
        "HOST_UNIFIED_MEMORY": int(kind == 2),
        "AVAILABLE": 1,
        "COMPILER_AVAILABLE": 1,
        **answers,
    }
    known = {f"CL_DEVICE_{key}": value for key, value in answers.items() if value is not None}
    return {**known, "CL_DRIVER_VERSION": tag}


def platform(name, vendor, devices, **behaviour):
    return {
        "CL_PLATFORM_NAME": name,
        "CL_PLATFORM_VENDOR": vendor,
        "CL_PLATFORM_VERSION": "OpenCL 3.0",
        "devices": list(devices),
        **behaviour,
    }


def uuid_of(bus):
    return f"{bus:02x}a1b2c3-d4e5-f607-1829-3a4b5c6d7e8f"


def geforce(bus, name="GeForce", **more):
    ext = "cl_khr_fp64 cl_nv_device_attribute_query cl_khr_device_uuid cl_khr_pci_bus_info"
    answers = {"UUID_KHR": uuid_of(bus).replace("-", ""), "PCI_BUS_INFO_KHR": [0, bus, 0, 0]}
    answers.update(KERNEL_EXEC_TIMEOUT_NV=0, ext=ext, tag=f"bus{bus}")
    return device(name, "NVIDIA Corporation", NVIDIA, **{**answers, **more})


def old_geforce(bus, slot=0, **more):
    """From before UUIDs and PCI domains."""
    answers = {"PCI_BUS_ID_NV": bus, "PCI_SLOT_ID_NV": slot, "tag": f"bus{bus}"}
    answers.update(ext="cl_nv_device_attribute_query")
    return device("GeForce", "NVIDIA Corporation", NVIDIA, **{**answers, **more})


def radeon(bus, **more):
    answers = {"TOPOLOGY_AMD": [bus, 0, 0], "BOARD_NAME_AMD": "Radeon Pro", "tag": f"bus{bus}"}
    answers.update(ext="cl_khr_fp64 cl_khr_fp16 cl_amd_device_attribute_query")
    return device("gfx1030", "Advanced Micro Devices, Inc.", AMD, **{**answers, **more})


def mesa_radeon(bus=None, domain=0, **more):
    """With an address as rusticl lists it, or without as Clover does."""
    answers = {"tag": f"mesa{bus}"}
    if bus is not None:
        answers.update(ext="cl_khr_pci_bus_info", PCI_BUS_INFO_KHR=[domain, bus, 0, 0])
    return device("Radeon Pro (navi21, LLVM 15)", "AMD", AMD, **{**answers, **more})


def intel_gpu(bus=0, slot=2, unified=1, **more):
    """Its UUID names only the model."""
    answers = {"PCI_BUS_INFO_KHR": [0, bus, slot, 0], "UUID_KHR": "8680a056" + "0" * 24}
    answers.update(ext="cl_khr_fp16 cl_khr_device_uuid cl_khr_pci_bus_info", tag=f"bus{bus}")
    answers.update(HOST_UNIFIED_MEMORY=unified)
    return device(
        "Iris" if unified else "Arc", "Intel(R) Corporation", INTEL, **{**answers, **more}
    )


def xeon(**more):
    return device(
        "Xeon",
        "GenuineIntel",
        0x10006,
        **{"kind": 2, "memory": 128 * G, "ext": "cl_khr_fp64", **more},
    )


def cuda(*devices, **behaviour):
    return platform("NVIDIA CUDA", "NVIDIA Corporation", devices, **behaviour)


def rocm(*devices, **behaviour):
    vendor = "Advanced Micro Devices, Inc."
    return platform("AMD Accelerated Parallel Processing", vendor, devices, **behaviour)


def neo(*devices, **behaviour):
    return platform("Intel(R) OpenCL Graphics", "Intel(R) Corporation", devices, **behaviour)


def rusticl(*devices, **behaviour):
    return platform("rusticl", "Mesa/X.org", devices, **behaviour)


def clover(*devices, **behaviour):
    return platform("Clover", "Mesa", devices, **behaviour)


def pocl(*devices, **behaviour):
    return platform("Portable Computing Language", "The pocl project", devices, **behaviour)


def cards(count):
    """So many NVIDIA cards, on buses 1, 2, ..."""
    return cuda(*(geforce(bus) for bus in range(1, count + 1)))
