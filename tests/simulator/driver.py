"""The driver's devices, memory and kernels, over host memory."""

import _ctypes
import ctypes
import functools
import math
import mmap
import re
import tempfile

from cuda.bindings import driver as real

from tests.simulator.compiler import threads_library
from tests.simulator.queues import OK, Handle, Queues, Status, run_in_order

MEMORY_BYTES = 8 << 30
ATTRIBUTES = {
    "COMPUTE_MODE": 0,
    "MEMORY_CLOCK_RATE": 1_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 64,
    "WARP_SIZE": 32,
    "MAX_THREADS_PER_BLOCK": 1024,
}
MAX_GRID, MAX_BLOCK = ((1 << 31) - 1, 65535, 65535), (1024, 1024, 64)
ATTRIBUTES |= {f"MAX_GRID_DIM_{axis}": size for axis, size in zip("XYZ", MAX_GRID, strict=True)}
ATTRIBUTES |= {f"MAX_BLOCK_DIM_{axis}": size for axis, size in zip("XYZ", MAX_BLOCK, strict=True)}
POISONED_BYTES = 64 << 20  # at each end of an allocation; the pages between stay untouched

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _extend_chain(graph, after):
    assert [node.number for node in after] == [*range(len(graph.work))][-1:], "a chain"
    graph.work.append(None)
    return len(graph.work) - 1


def _aligned_copy(address, size):
    """At a multiple of 64 bytes, as a tensor map must be."""
    memory = ctypes.create_string_buffer(size + 80)
    copy = (ctypes.c_char * size).from_buffer(memory, -ctypes.addressof(memory) % 64)
    ctypes.memmove(copy, address, size)
    return copy


class Driver(Queues):
    CUdevice_attribute, CUfunction_attribute = real.CUdevice_attribute, real.CUfunction_attribute
    CUpointer_attribute, CUDA_KERNEL_NODE_PARAMS = real.CUpointer_attribute, Handle
    CUlaunchConfig, CUlaunchAttribute = Handle, real.CUlaunchAttribute
    CUlaunchAttributeID = real.CUlaunchAttributeID

    def __init__(self, gpus, card):
        super().__init__()
        self.gpus, self.card = gpus, card
        own = {
            "COMPUTE_CAPABILITY_MAJOR": card.compute_capability[0],
            "COMPUTE_CAPABILITY_MINOR": card.compute_capability[1],
            "MULTIPROCESSOR_COUNT": card.multiprocessors,
            "L2_CACHE_SIZE": card.l2_cache,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": card.max_shared_memory,
        }
        self.attributes = [ATTRIBUTES | own for _ in range(gpus)]
        self.allocations = {}  # by pointer: the mapping's start and length, and the size asked for
        self.contexts = {}  # of allocations
        self.launches = 0
        self._unloaded = []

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
        return OK, self.attributes[device][attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, 1 + device

    def cuCtxGetCurrent(self):
        return OK, self.context

    def cuCtxGetDevice(self):
        return OK, (self.context - 1) % self.gpus

    def cuDevicePrimaryCtxRelease(self, device):
        return (OK,)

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
        self.allocations[pointer], self.contexts[pointer] = (start, length, size), self.context
        return OK, pointer

    def cuMemGetInfo(self):
        return OK, max(MEMORY_BYTES - self.allocated, 0), MEMORY_BYTES

    def cuPointerGetAttribute(self, attribute, pointer):
        for start, (_, _, size) in list(self.allocations.items()):
            if start <= pointer < start + size:
                return OK, self.contexts[start] - 1
        return Status.CUDA_ERROR_INVALID_VALUE, None

    def _unmap(self, pointer):
        del self.contexts[pointer]
        libc.munmap(*self.allocations.pop(pointer)[:2])

    def cuMemFree(self, pointer):
        self.run_all()
        self._unmap(pointer)
        return self.status

    cuMemFreeHost = cuMemFree

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemAllocAsync(self, size, stream):
        return self.cuMemAlloc(size)

    def cuMemFreeAsync(self, pointer, stream):
        return self.enqueue(stream, functools.partial(self._unmap, pointer))

    def cuDeviceGetMemPool(self, device):
        return OK, Handle()

    def cuMemPoolTrimTo(self, pool, kept):
        return (OK,)

    def cuMemsetD8Async(self, pointer, value, count, stream):
        return self.enqueue(stream, lambda: ctypes.memset(pointer, value, count) and None)

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        return self.enqueue(stream, lambda: ctypes.memmove(target, source, size) and None)

    cuMemcpyDtoHAsync = cuMemcpyDtoDAsync = cuMemcpyHtoDAsync

    def cuMemcpyHtoD(self, target, source, size):
        self.cuMemcpyHtoDAsync(target, source, size, 1)
        return self.cuStreamSynchronize(1)

    cuMemcpyDtoH = cuMemcpyHtoD

    def cuTensorMapEncodeTiled(self, kind, rank, pointer, sizes, strides, box, steps, *options):
        """The fields of `TensorMap` in ptx.cuh, after the checks that the driver documents."""
        sizes, strides, box = ([int(n) for n in each] for each in (sizes, strides, box))
        assert (kind.name[-6:], rank, options[1].name[-4:]) == ("UINT16", 4, "128B")
        is_valid = pointer % 16 == 0 and all(n % 16 == 0 and 0 <= n < 1 << 40 for n in strides)
        is_valid &= all(0 < n <= 1 << 32 for n in sizes) and all(0 < n <= 256 for n in box)
        words = (ctypes.c_int64 * 16)(pointer, *sizes, *strides, *box)
        status = OK if is_valid else Status.CUDA_ERROR_INVALID_VALUE
        return status, Handle(getPtr=lambda: ctypes.addressof(words))

    def cuModuleLoadData(self, image):
        if not image.startswith(b"\x7fELF"):
            return Status.CUDA_ERROR_INVALID_IMAGE, None
        kind, *digits = re.match(rb"(\w+)_(\d+)(\d)", image.rpartition(b"\ntarget ")[2]).groups()
        target, own = tuple(map(int, digits)), self.card.compute_capability
        if target > own or (kind == b"sm" and target[0] != own[0]):
            return Status.CUDA_ERROR_NO_BINARY_FOR_GPU, None
        threads_library()
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(image)
            file.flush()
            return OK, Handle(library=ctypes.CDLL(file.name), context=self.context)

    def cuModuleUnload(self, module):
        """Work that is under way keeps its code, but a graph does not."""
        self._unloaded.append(module)
        while self._unloaded and not any(queue.work for queue in [*self.queues.values()]):
            module = self._unloaded.pop()
            module.context = None
            _ctypes.dlclose(module.library._handle)
        return (OK,)

    def cuModuleGetFunction(self, module, name):
        entry = getattr(module.library, f"simulated_{name.decode()}", None)
        if entry is None:
            return Status.CUDA_ERROR_NOT_FOUND, None
        sizes = (ctypes.c_long * 4096)()
        count = getattr(module.library, f"sizes_of_{name.decode()}")(sizes)
        start, end = (ctypes.c_long * 2).in_dll(module.library, "simulated_shared")
        limits = {"MAX_THREADS_PER_BLOCK": 1024, "MAX_DYNAMIC_SHARED_SIZE_BYTES": 48 << 10}
        attributes = limits | {"SHARED_SIZE_BYTES": (end - start) // 64 * 64, "NUM_REGS": 1}
        return OK, Handle(entry=entry, module=module, sizes=sizes[:count], attributes=attributes)

    def cuFuncGetParamInfo(self, function, number):
        if number >= len(function.sizes):
            return Status.CUDA_ERROR_INVALID_VALUE, None, None
        return OK, sum(function.sizes[:number]), function.sizes[number]

    def cuFuncGetAttribute(self, attribute, function):
        return OK, function.attributes.get(attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_"), 0)

    def cuFuncSetAttribute(self, function, attribute, value):
        if value > self.card.max_shared_memory:
            return (Status.CUDA_ERROR_INVALID_VALUE,)
        function.attributes[attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_")] = value
        return (OK,)

    def cuLaunchKernel(self, function, *rest):
        *sizes, shared, stream, arguments, _ = rest
        status, run = self._bound(function, sizes, shared, arguments)
        return (status,) if status else self.enqueue(stream, run)

    def cuLaunchKernelEx(self, config, function, arguments, extra):
        assert self.card.compute_capability >= (9, 0), "only these can start a kernel early"
        sizes = [getattr(config, f"{x}Dim{axis}") for x in ("grid", "block") for axis in "XYZ"]
        rest = config.sharedMemBytes, int(config.hStream), arguments, extra
        return self.cuLaunchKernel(function, *sizes, *rest)

    def cuGraphCreate(self, flags):
        return OK, Handle(work=[])

    def cuGraphAddKernelNode(self, graph, after, count, parameters):
        node = Handle(number=_extend_chain(graph, after[:count]), function=parameters.func)
        return *self.cuGraphExecKernelNodeSetParams(graph, node, parameters), node

    def cuGraphExecKernelNodeSetParams(self, graph, node, parameters):
        assert parameters.func is node.function
        sizes = [getattr(parameters, f"{x}Dim{axis}") for x in ("grid", "block") for axis in "XYZ"]
        status, graph.work[node.number] = self._bound(
            node.function, sizes, parameters.sharedMemBytes, parameters.kernelParams
        )
        return (status,)

    def cuGraphAddChildGraphNode(self, graph, after, count, child):
        node = Handle(number=_extend_chain(graph, after[:count]), length=len(child.work))
        return *self.cuGraphExecChildGraphNodeSetParams(graph, node, child), node

    def cuGraphExecChildGraphNodeSetParams(self, graph, node, child):
        if len(child.work) != node.length:
            return (Status.CUDA_ERROR_INVALID_VALUE,)
        graph.work[node.number] = functools.partial(run_in_order, child.work[:])
        return (OK,)

    def _bound(self, function, sizes, shared, arguments):
        """A status, and what runs the kernel on a copy of its arguments."""
        if function.module.context != self.context:
            return Status.CUDA_ERROR_INVALID_HANDLE, None
        fits = all(0 < n <= most for n, most in zip(sizes, MAX_GRID + MAX_BLOCK, strict=True))
        fits &= shared <= function.attributes["MAX_DYNAMIC_SHARED_SIZE_BYTES"]
        if not fits or math.prod(sizes[3:]) > 1024:
            return Status.CUDA_ERROR_INVALID_VALUE, None
        pointers = ctypes.c_void_p * len(function.sizes)
        values = [
            _aligned_copy(at, size)
            for at, size in zip(pointers.from_address(arguments), function.sizes, strict=True)
        ]

        def run():
            if function.module.context is None:
                return Status.CUDA_ERROR_LAUNCH_FAILED
            self.launches += 1
            return threads_library().launch(
                function.entry,
                pointers(*map(ctypes.addressof, values)),
                function.module.library.simulated_shared,
                (ctypes.c_uint * 7)(*sizes, shared),
                self.launches % 2,
            )

        return OK, run
