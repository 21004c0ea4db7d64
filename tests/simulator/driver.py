"""The driver's interface over host memory. Every call is complete when it returns."""

import _ctypes
import ctypes
import mmap
import tempfile
import threading
import time
from types import SimpleNamespace

from cuda.bindings import driver as real

from tests.simulator.compiler import threads_library

Status = real.CUresult
OK = Status.CUDA_SUCCESS
MEMORY_BYTES = 8 << 30
ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 4,  # so that small reductions are split among blocks
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MEMORY_CLOCK_RATE": 1_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 64,
}
POISONED_BYTES = 64 << 20  # at each end of an allocation; the pages between stay untouched

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class Driver:
    CUdevice_attribute = real.CUdevice_attribute
    CUstream = int

    def __init__(self, gpus):
        self.gpus = gpus
        self.allocations = {}  # by pointer: the mapping's start and length, and the size asked for
        self.launches = 0
        self.waits = []  # the streams that were made to wait for an event
        self._thread = threading.local()
        self._running = threading.Lock()

    @property
    def allocated(self):
        return sum(size for _, _, size in list(self.allocations.values()))

    def cuInit(self, flags):
        return (OK if self.gpus else Status.CUDA_ERROR_NO_DEVICE,)

    def cuDriverGetVersion(self):
        return OK, 13000

    def cuDeviceGetCount(self):
        return OK, self.gpus

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDeviceGetName(self, length, device):
        return OK, b"Simulated GPU".ljust(length, b"\0")

    def cuDeviceTotalMem(self, device):
        return OK, MEMORY_BYTES

    def cuDeviceGetAttribute(self, attribute, device):
        return OK, ATTRIBUTES[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, 1 + device

    def cuCtxGetCurrent(self):
        return OK, getattr(self._thread, "context", 0)

    def cuCtxSetCurrent(self, context):
        self._thread.context = context
        return (OK,)

    def cuMemAlloc(self, size):
        """Memory full of NaNs, between guard pages, and ending where the second begins."""
        if size > MEMORY_BYTES or (size > 1 << 20 and self.allocated + size > MEMORY_BYTES):
            return Status.CUDA_ERROR_OUT_OF_MEMORY, 0
        usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        length = usable + 2 * mmap.PAGESIZE
        start = libc.mmap(None, length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        libc.mprotect(start + mmap.PAGESIZE, usable, mmap.PROT_READ | mmap.PROT_WRITE)
        pointer = (start + mmap.PAGESIZE + usable - size) & ~255
        poisoned = min(size, POISONED_BYTES)
        for at in {pointer, pointer + size - poisoned}:
            ctypes.memset(at, 0xFF, poisoned)
        self.allocations[pointer] = start, length, size
        return OK, pointer

    def cuMemFree(self, pointer):
        libc.munmap(*self.allocations.pop(pointer)[:2])
        return (OK,)

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemsetD8(self, pointer, value, count):
        ctypes.memset(pointer, value, count)
        return (OK,)

    def cuMemcpyHtoD(self, target, source, size):
        with self._running:
            ctypes.memmove(target, source, size)
        return (OK,)

    cuMemcpyDtoH = cuMemcpyHtoD

    def cuModuleLoadData(self, image):
        threads_library()
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(image)
            file.flush()
            return OK, SimpleNamespace(library=ctypes.CDLL(file.name), context=self._thread.context)

    def cuModuleUnload(self, module):
        _ctypes.dlclose(module.library._handle)
        module.context = None
        return (OK,)

    def cuModuleGetFunction(self, module, name):
        entry = getattr(module.library, f"simulated_{name.decode()}", None)
        if entry is None:
            return Status.CUDA_ERROR_NOT_FOUND, None
        return OK, SimpleNamespace(entry=entry, module=module)

    def cuLaunchKernel(
        self, function, columns, rows, layers, threads, y, z, shared, stream, arguments, extra
    ):
        if function.module.context != self.cuCtxGetCurrent()[1]:
            return (Status.CUDA_ERROR_INVALID_HANDLE,)
        if not (0 < columns < 1 << 31 and 0 < rows < 1 << 16 and 0 < threads <= 1024):
            return (Status.CUDA_ERROR_INVALID_VALUE,)
        assert layers == y == z == 1, "the simulator has two-dimensional grids of flat blocks"
        with self._running:
            self.launches += 1
            memory = function.module.library.simulated_shared
            status = threads_library().launch(
                function.entry, arguments, memory, columns, rows, threads, self.launches % 2
            )
        return (Status(status),)

    def cuStreamSynchronize(self, stream=None):
        return (OK,)

    cuCtxSynchronize = cuEventSynchronize = cuEventQuery = cuEventDestroy = cuStreamSynchronize

    def cuStreamWaitEvent(self, stream, event, flags):
        self.waits.append(stream)
        return (OK,)

    def cuEventCreate(self, flags):
        return OK, SimpleNamespace(time=None)

    def cuEventRecord(self, event, stream):
        event.time = time.perf_counter()
        return (OK,)

    def cuEventElapsedTime(self, start, end):
        return OK, (end.time - start.time) * 1000
