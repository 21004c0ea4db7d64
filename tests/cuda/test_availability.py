"""A machine whose GPUs cannot be used says why, once, and works on the `cpu` device."""

import pytest

from tests.checks import run_python

SET_UP = """
import ndarray as nd, tests.simulator
from ndarray.__main__ import info
from ndarray.cuda import _bindings
from tests.simulator.queues import OK, Status
tests.simulator.install(gpus={gpus})
driver = _bindings.loaded["driver"]
def driver_is(version, bindings):
    driver.cuDriverGetVersion, _bindings.cuda_major = lambda: (OK, version), lambda: bindings
{fault}
"""
FAULTS = {
    "driver.attributes[0].update(COMPUTE_CAPABILITY_MAJOR=7, COMPUTE_CAPABILITY_MINOR=0)": "compute capability 7.0; use a GPU of 7.5",
    "driver.attributes[0].update(COMPUTE_MODE=2)": "nvidia-smi --compute-mode=DEFAULT",
    "driver.cuInit = lambda _: (Status(803),)": "different releases; reboot",
    "driver.cuInit = lambda _: (Status(999),)": "reload nvidia_uvm or reboot (cuInit gave error 999)",
    "def lacking(_): raise RuntimeError('no cuGetProcAddress_v2')\ndriver.cuInit = lacking": "_v2); install release 570 or later",
    "driver_is(12080, 13)": 'release 580 or later, or install the cu12 extra: pip install ".[cu12]"',
    "driver_is(12040, 12)": "CUDA 12.4, too old for cuda-bindings 12; upgrade it to release 570",
}  # fmt: skip


def after(fault, code, gpus=1):
    set_up = SET_UP.format(fault=fault, gpus=gpus)
    return run_python(set_up + code, simulated=False, NDARRAY_DEVICE="")


@pytest.mark.parametrize(("fault", "message"), FAULTS.items())
def test_the_cause_and_the_fix_are_given(fault, message):
    code = """
print(nd.cuda_available(), nd.cuda_version(), nd.devices(), nd.ones(2).sum(), nd.ones(2).device)
try:
    nd.ones(2, device="cuda")
except nd.errors.DeviceError as error:
    print(error)
print(info())
"""
    result = after(fault, code)
    summary, refusal, *report, status = result.stdout.splitlines()
    assert summary == "False None [Device('cpu')] 2.0 cpu" and status == "1"
    assert message in refusal and result.stderr.count(message) == 1
    assert [line.split()[:2] for line in report if message in line] == [["GPUs", "PROBLEM:"]]


@pytest.mark.parametrize("fault", ["driver_is(12080, 12)", "driver_is(13010, 12)"])
def test_cuda_12_takes_its_own_driver_or_a_newer_one(fault):
    result = after(fault, "print((nd.ones(2) + 1).sum(), nd.current_device())")
    assert (result.stdout, result.stderr) == ("4.0 cuda:0\n", "")


def test_a_good_gpu_beside_an_old_one_keeps_its_number():
    code = "print(nd.devices(), nd.arange(3) + 1, nd.cuda.Stream().device, nd.ones(1).device); print(info())"
    result = after("driver.attributes[0].update(COMPUTE_CAPABILITY_MAJOR=6)", code, gpus=2)
    assert result.stdout.startswith("[Device('cuda:1'), Device('cpu')] [1 2 3] cuda:1 cuda:1\n")
    assert "cuda:0 has compute capability 6.0" in result.stdout and result.stdout.endswith("\n0\n")


def test_a_machine_without_a_gpu_has_no_problem():
    result = after("", "print(info())", gpus=0)
    assert "check CUDA_VISIBLE_DEVICES" in result.stdout and result.stdout.endswith("\n0\n")


def test_a_gpu_that_another_process_holds():
    code = "try: print(nd.ones(2))\nexcept nd.errors.CudaError as error: print(error)"
    result = after("driver.cuDevicePrimaryCtxRetain = lambda _: (Status(46), None)", code)
    assert "another process has this GPU to itself" in result.stdout


def test_a_card_newer_than_nvrtc_gets_ptx():
    code = """
tests.simulator.install(card=driver.card._replace(compute_capability=(13, 0)))
kernel = nd.compile_kernel('extern "C" __global__ void f() {}', "f")
twice = nd.elementwise("twice", "T x", "T y", "x + x")
print(twice(nd.arange(3)).cumsum(), kernel.module.compiled.target)
"""
    assert after("", code).stdout == "[0 2 6] compute_120\n"


def test_the_cache_is_trimmed_before_an_allocation_that_would_spill_to_the_host():
    code = """
driver.cuMemGetInfo = lambda: (OK, (500 << 20) - driver.allocated, 500 << 20)
for megabytes in 96, 128, 320:
    nd.empty(megabytes << 20, "uint8").__dlpack__()
    print(driver.allocated >> 20)
"""
    assert after("", code).stdout == "96\n224\n320\n"
