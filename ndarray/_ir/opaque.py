"""The opaque operations: those that need whole arrays in memory, such as sorts and solvers.

The planner orders them, and drops one whose results nobody can see, but does not look into them.
Each back end has a function for each in its `OPERATIONS`, which takes the arrays named here, any of
which may be None, and options by keyword.
"""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, NamedTuple

from ndarray._ir.operations import Operation

MAX_TALLIED_BINS, MAX_WEIGHED_BINS = 8192, 4096
SQUARED_TOGETHER = 8192  # elements, for each partial sum of SUM_SQUARES


@dataclasses.dataclass(frozen=True, eq=False, slots=True, repr=False)
class Opaque(Operation):
    """`arrays` names its arrays, with "!" after those that it writes, and may read too.

    Any number of `repeated` groups follow them. One that `is_urgent` is launched at its call.
    """

    reference: Any = None
    arrays: str = ""
    repeated: str = ""
    is_urgent: bool = False

    @property
    def names(self) -> list[str]:
        return self.arrays.replace("!", "").split()

    def writes(self, count: int) -> list[bool]:
        """For each of `count` arrays, whether it is written."""
        names = itertools.chain(self.arrays.split(), itertools.cycle(self.repeated.split()))
        return [name.endswith("!") for name in itertools.islice(names, count)]


class OpaqueCall:
    """The first scalar of an opaque instruction.

    A back end may keep in `remaining` the launches that it has yet to make, so that after a failure
    it goes on from there, and updates nothing twice.
    """

    __slots__ = ("options", "remaining")

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.remaining: Any = None


SCAN = Opaque("scan", arrays="source heads target!")
SORT = Opaque("sort", arrays="source payload target! carried!")
SELECT = Opaque("select", arrays="source ranks target!")
COMPACT = Opaque("compact", arrays="mask values target!")
TALLY = Opaque("tally", arrays="bins counts!")
WEIGH = Opaque("weigh", arrays="bins weights totals!")
ADD_ROWS = Opaque("add_rows", arrays="keys order values first!")
SLIDING_SUMS = Opaque("sliding_sums", arrays="signal weights results!")
WINDOW_SUMS = Opaque("window_sums", arrays="source offsets weights results!")
RECURSIVE_FILTER = Opaque("recursive_filter", arrays="sections source first target! last!")
MAX_FILTER_ORDER = 32  # of all its sections together
REGION_ROOTS = Opaque("region_roots", arrays="mask distances roots!")
LOWER_ENVELOPE = Opaque("lower_envelope", arrays="heights places!")
TWIST = Opaque("twist", arrays="words!")  # for the runner, which on `cpu` lets NumPy draw
SPARSE_PRODUCT = Opaque("sparse_product", arrays="indptr indices data x out!")
# The two halves of a sum or a product of CSR matrices, between which the result gets its size. They
# share the option `job`. Only a GPU has them.
SPARSE_COUNT = Opaque("sparse_count", arrays="indptr!", repeated="operand")
SPARSE_FILL = Opaque("sparse_fill", arrays="indptr! indices! data!", repeated="operand")
# Either half of a product of short rows, also only on a GPU.
SPARSE_MERGE = Opaque("sparse_merge", arrays="indptr! indices! data!", repeated="operand")
SPARSE_SOLVE = Opaque("sparse_solve", arrays="indptr indices data b x! is_singular!")
GEMM = Opaque("gemm", arrays="a b out! c bias aux! given_aux bias_grad! scale_a scale_b")

FFT = Opaque("fft", arrays="source target!")
FFT_TO_REAL = Opaque("fft_to_real", arrays="source! target!")

CHOLESKY = Opaque("cholesky", arrays="a! info!")
SOLVE = Opaque("solve", arrays="a! b! info!")
LU = Opaque("lu", arrays="a! pivots! info!")
LU_SOLVE = Opaque("lu_solve", arrays="a pivots b!")
TRIANGULAR_SOLVE = Opaque("triangular_solve", arrays="a b!")
INVERT = Opaque("invert", arrays="a! inverse! info!")
DETERMINANT = Opaque("determinant", arrays="a! values! logarithms!")
QR = Opaque("qr", arrays="a! scales! q!")
EIGH = Opaque("eigh", arrays="a! values! info!")
EIG = Opaque("eig", arrays="a! values! vectors! info!")
SVD = Opaque("svd", arrays="a! values! left! right! info!")


class AttentionOptions(NamedTuple):
    """A `window` has both its sides, and already takes `causal` into account."""

    causal: bool
    scale: float
    window: tuple[int, int] | None = None
    softcap: float | None = None
    dropout: float = 0.0

    @property
    def threshold(self) -> int:
        """A weight is dropped if its draw of 32 bits is below this."""
        return min(round(self.dropout * 2**32), 2**32 - 1)

    @property
    def boost(self) -> float:
        """The factor of the weights that are not dropped."""
        return 1 / (1 - self.dropout) if self.dropout < 1 else 0.0


# The first five arrays are in C order, and an option has the strides of the others.
_VARIANTS = "seeds query_starts key_starts page_table"
ATTENTION = Opaque("attention", arrays=f"{_VARIANTS} statistics! mask lengths q k v out!")
# The planner's, for the formula. Its scalars are its options and then the formula's own.
WRITTEN_ATTENTION = Opaque("written_attention", arrays="mask q k v out!")
MAX_ATTENTION_DIM, MAX_ATTENTION_LENGTH = 256, 1 << 29
ATTENTION_BACKWARD = Opaque(
    "attention_backward",
    arrays=f"{_VARIANTS} statistics mask lengths q k v out grad for_q! for_k! for_v! for_mask!",
)
NORM_BACKWARD = Opaque("norm_backward", arrays="x grad means scales weights result! partials!")


class Sweep(NamedTuple):
    """How a kernel moves along one axis of `size` elements. It stops at so many `places`."""

    size: int
    width: int
    stride: int
    dilation: int
    before: int  # the padding
    places: int


# Only a GPU has these. A convolution's arrays are aligned, and have whole octets of channels.
OCTET = 8
CONVOLVE = Opaque("convolve", arrays="source kernel bias result!")
KERNEL_GRADIENT = Opaque("kernel_gradient", arrays="image gradient partials!")
JOIN_TAPS = Opaque("join_taps", arrays="image result!")
MAX_POOL = Opaque("max_pool", arrays="image result! winners!")
MAX_POOL_BACKWARD = Opaque("max_pool_backward", arrays="gradient winners result!")

# There is an array of state for each of the four float dtypes, at most.
UPDATE = Opaque("update", arrays="rate settings steps" + " state!" * 4, repeated="x! grad")
SUM_SQUARES = Opaque("sum_squares", arrays="partials!", repeated="x")
SCALE_ALL = Opaque("scale_all", arrays="factor", repeated="x!")

# The other ranks are waiting for it.
COLLECTIVE = Opaque("collective", arrays="x out!", can_fail=True, is_urgent=True)
