"""The simulator catches the faults that it is there to catch."""

import pytest

from tests.checks import run_python

RUN = """
import ctypes, re, numpy, ndarray as nd
from ndarray._core.devices import backend_for
from ndarray.cuda._loading import module_for
context = backend_for("cuda").context
nd.cuda.memory.set_resource(nd.cuda.memory.Direct())
module = module_for(context, '''#include "fusion/walk.cuh"
extern "C" __global__ void kernel(int* out) {{ __shared__ int shared[128]; int t = threadIdx.x; {} }}''')
outcomes = set()
for _ in range(2):
    x = nd.asarray(numpy.zeros(128, "int32"))
    pointer = ctypes.c_void_p(x._storage.buffer.pointer)
    arguments = ctypes.c_void_p(ctypes.addressof(pointer))
    try:
        context.call("cuLaunchKernel", module["kernel"]._function, 1, 1, 1, 128, 1, 1, 0, 1, ctypes.addressof(arguments), 0)
        outcomes.add(str(x.tolist() == [1] * 128))
    except nd.errors.FatalError as error:
        outcomes.add(re.search("CUDA_ERROR_[A-Z_]+", str(error))[0])
        break
print(*sorted(outcomes))
"""


@pytest.mark.parametrize(
    ("body", "outcomes"),
    [
        ("shared[t] = 1; __syncthreads(); out[t] = shared[t / 2];", "True"),
        ("shared[t] = 1; out[t] = shared[t / 2];", "False True"),
        ("out[t + 1] = 1;", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("*(nd::Pack<int, 4>*)(out + 1) = {};", "CUDA_ERROR_MISALIGNED_ADDRESS"),
        (
            "if (t % 2) __syncthreads(); else __shfl_xor_sync(~0u, 1, 1);",
            "CUDA_ERROR_LAUNCH_FAILED",
        ),
    ],
    ids=["right", "missing barrier", "overrun", "misaligned", "deadlock"],
)
def test_faults_show(body, outcomes):
    assert run_python(RUN.format(body), simulated=True).stdout.strip() == outcomes
