"""Which GPUs can be used, and for what cannot, the cause and the fix."""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

from ndarray.cuda import _background, _bindings
from ndarray.cuda._driver import INVALID_VALUE, call, checked, device_attribute, driver_version
from ndarray.errors import CudaError

OLDEST_GPU = 7, 5
# By the bindings' CUDA: the oldest driver that has every call they make, and its release.
OLDEST_DRIVERS = {12: ((12, 8), 570), 13: ((13, 0), 580)}
STUB_DRIVER, NO_DEVICE, PROHIBITED = 34, 100, 2

NO_DRIVER = "NVIDIA's driver is not installed; a GPU needs release 570 or later"
NONE_VISIBLE = "the driver sees no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi"
START_FAILURES = {  # by the status of cuInit
    2: "the driver found too little address space; raise the limit that `ulimit -v` shows",
    3: "CUDA did not start, as happens after a fork; start processes with the 'spawn' method",
    101: "a GPU is named twice or wrongly; correct CUDA_VISIBLE_DEVICES",
    802: "the GPUs are not ready; start the service nvidia-fabricmanager",
    803: "the driver's library and its kernel module are of different releases; reboot after an "
    "upgrade, or in a container remove CUDA's `compat` folder from the library path",
    804: "this GPU cannot use CUDA's forward compatibility; remove CUDA's `compat` folder from "
    "the library path, or upgrade the driver",
}
OTHER_FAILURE = "the driver did not start; check nvidia-smi, then reload nvidia_uvm or reboot"


class Availability(NamedTuple):
    """`problems` says why the other GPUs cannot be used, or under None why none can."""

    usable: tuple[int, ...]
    problems: dict[int | None, str]
    is_faulty: bool = False  # as opposed to a machine that merely shows no GPU

    def why_not(self, ordinal: int | None = None) -> str:
        """For one GPU or for all. It is empty if nothing is wrong."""
        wanted = [text for n, text in self.problems.items() if None in (n, ordinal) or n == ordinal]
        return ". ".join(wanted)


@functools.cache
def availability() -> Availability:
    """Start the driver, if there is one, and look at each GPU. It never raises."""
    if not _bindings.has_driver():
        return Availability((), {None: NO_DRIVER})
    try:
        if problem := _start_driver():
            return Availability((), {None: problem}, problem not in (NO_DRIVER, NONE_VISIBLE))
        found = {ordinal: _problem_of(ordinal) for ordinal in range(call("cuDeviceGetCount"))}
    except CudaError as error:
        return Availability((), {None: str(error)}, True)
    usable = tuple(ordinal for ordinal, problem in found.items() if not problem)
    if usable and (problem := _driver_age()):
        return Availability((), {None: problem}, True)
    return Availability(usable, {n: text for n, text in found.items() if text}, not usable)


def _start_driver() -> str:
    driver, wait_for_nvrtc = _bindings.load("driver"), _background.start(_bindings.load, "nvrtc")
    try:
        (status,) = driver.cuInit(0)  # each takes a tenth of a second
    except RuntimeError as error:  # before CUDA 12 it lacks the call that finds all the others
        return f"the driver is too old for the bindings ({error}); install release 570 or later"
    with contextlib.suppress(CudaError):  # whatever needs NVRTC reports that
        wait_for_nvrtc()
    if status in (STUB_DRIVER, NO_DEVICE):
        return NO_DRIVER if status == STUB_DRIVER else NONE_VISIBLE
    if status:
        return f"{START_FAILURES.get(int(status), OTHER_FAILURE)} (cuInit gave error {int(status)})"
    return ""


def _driver_age() -> str:
    major, version = _bindings.cuda_major(), driver_version()
    oldest, release = OLDEST_DRIVERS[major]
    if version >= oldest:
        return ""
    fix = f"upgrade it to release {release} or later"
    if version >= OLDEST_DRIVERS[12][0]:
        fix = f"{fix}, or {_bindings.INSTALL.format('cu12')}"
    supported = "{}.{}".format(*version)
    return f"the driver is for CUDA {supported}, too old for cuda-bindings {major}; {fix}"


def _problem_of(ordinal: int) -> str:
    device = call("cuDeviceGet", ordinal)
    major, minor = (device_attribute(device, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    if (major, minor) < OLDEST_GPU:
        return (
            f"cuda:{ordinal} has compute capability {major}.{minor}; use a GPU of 7.5 or later, "
            "such as a T4 or any RTX"
        )
    if device_attribute(device, "COMPUTE_MODE") == PROHIBITED:
        return (
            f"cuda:{ordinal} is in the compute mode 'prohibited'; an administrator can lift that "
            "with `nvidia-smi --compute-mode=DEFAULT`"
        )
    return ""


def device_of(pointer: int) -> int | None:
    """The number of the GPU that an address belongs to, if any."""
    if not availability().usable:
        return None
    driver = _bindings.load("driver")
    which = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(which, pointer)
    return (
        None if status == INVALID_VALUE else int(checked("cuPointerGetAttribute", status, ordinal))
    )
