"""cuFFT's plans, the most recently used of which are kept."""

from __future__ import annotations

from typing import Any, NamedTuple

from ndarray.cuda import _bindings
from ndarray.cuda._context import Context, call_library
from ndarray.cuda._driver import library_error
from ndarray.cuda.memory._allocator import Allocator
from ndarray.errors import CudaError, OutOfMemoryError

MAX_PLANS = 32  # for each GPU; their tables take memory outside the pool
ALLOCATION_FAILED, INTERNAL_ERROR = 2, 5
FORWARD, INVERSE = -1, 1
TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}  # as cudaDataType


class Signals(NamedTuple):
    """The input or the output of a batch. The stride and the distance are in elements."""

    dtype: str
    shape: tuple[int, ...]
    stride: int  # along a signal's last axis
    distance: int  # from one signal to the next


class Problem(NamedTuple):
    """`batch` transforms with these lengths, which for a real one are those of its real side."""

    lengths: tuple[int, ...]
    batch: int
    source: Signals
    target: Signals


class FftPlan:
    """Its context must be current."""

    def __init__(self, pool: Allocator, problem: Problem) -> None:
        self._library = library = _bindings.load("cufft")
        self._pool, self._problem = pool, problem
        self.graphs: set[int] = set()  # the ids of those that use its tables
        lengths, batch, *sides = problem
        source, target = ((x.shape, x.stride, x.distance, TYPES[x.dtype]) for x in sides)
        working = max(source[-1], target[-1])  # the complex type
        self._handle = library.create()
        try:
            library.set_auto_allocation(self._handle, 0)
            self._work_bytes = library.xt_make_plan_many(
                self._handle, len(lengths), lengths, *source, *target, batch, working
            )
        except BaseException:
            self.destroy()
            raise

    def execute(
        self, source: int, target: int, inverse: bool, stream: int, done: list[Any]
    ) -> None:
        """Launch. Both pointers must be aligned as complex numbers are."""
        try:
            self._library.set_stream(self._handle, stream)
            if self._work_bytes:
                work = self._pool.allocate(self._work_bytes)
                self._library.set_work_area(self._handle, work.pointer)
            direction = INVERSE if inverse else FORWARD
            call_library(done, self._library.xt_exec, self._handle, source, target, direction)
        except self._library.cuFFTError as error:
            raise library_error("cufft", "xt_exec", error) from error

    def destroy(self) -> None:
        """Release its tables, which no running kernel may still be reading."""
        try:
            self._library.destroy(self._handle)
        except self._library.cuFFTError:
            pass  # a plan that could not be made may be gone already


_plans: dict[Context, dict[Problem, FftPlan]] = {}  # least recently used first


def plan_for(context: Context, pool: Allocator, problem: Problem) -> FftPlan:
    """The plan, which is valid until the next call. Hold one lock for each context over both."""
    plans = _plans.setdefault(context, {})
    if not (plan := plans.pop(problem, None)):
        with context.captures_paused():
            plan = _new_plan(context, pool, problem)
    plans[problem] = plan
    return plan


def _new_plan(context: Context, pool: Allocator, problem: Problem) -> FftPlan:
    failure = _bindings.load("cufft").cuFFTError
    _keep_newest(context, MAX_PLANS - 1)
    try:
        try:
            return FftPlan(pool, problem)
        except failure as error:
            if error.status not in (ALLOCATION_FAILED, INTERNAL_ERROR):  # either may mean no memory
                raise
        pool.trim()
        _keep_newest(context, 0)
        return FftPlan(pool, problem)
    except failure as error:
        kind = OutOfMemoryError if error.status == ALLOCATION_FAILED else CudaError
        failed = kind(f"cuFFT could not plan {problem}: {error}")
        raise failed.of("cufft", "xt_make_plan_many", int(error.status)) from error


def _keep_newest(context: Context, count: int) -> None:
    plans = _plans[context]
    unused = [problem for problem, plan in plans.items() if not plan.graphs]
    for problem in unused[: max(len(unused) - count, 0)]:
        context.drain()
        plans.pop(problem).destroy()
