"""For each operation, the rules of its gradient or the reason why it has none."""

from __future__ import annotations

from typing import Any

from ndarray._autodiff.rules.calling import Row, Rule, needs_of
from ndarray._autodiff.rules.elementwise import ACTIVATIONS, UFUNCS, same
from ndarray._autodiff.rules.opaque import OPAQUE, cumulative_sum
from ndarray._autodiff.rules.reductions import REDUCTIONS
from ndarray._autodiff.rules.special import SPECIAL
from ndarray._ir import opaque, operations
from ndarray._ir.operations import Operation
from ndarray._ir.signature import Signature
from ndarray._numpy.joining import roll

FUSIBLE: dict[str, Row] = {
    **UFUNCS,
    **ACTIVATIONS,
    **SPECIAL,
    **REDUCTIONS,
    **dict.fromkeys(["gather", "scatter", "scatter_add"], (same,)),
    "rolled": (lambda unscaled, axis, shift: roll(unscaled, -shift, axis),),
}

_WITHOUT = {
    "it gives only integers or booleans": """
        ArgMax ArgMin bin_of bitwise_and bitwise_count bitwise_or bitwise_xor bounded check
        checked_locate checked_power draw_binomial draw_poisson draw_zipf equal gcd greater
        greater_equal invert isfinite isinf isnan lcm left_shift less less_equal locate logical_and
        logical_not logical_or logical_xor lower_envelope magnitude not_equal random_bits
        region_roots right_shift scatter_maximum scatter_minimum search signbit sparse_count tally
        to_fixed twist""",
    "the function that records it takes another way under a gradient": """
        convolve join_taps kernel_gradient max_pool max_pool_backward sparse_fill sparse_merge
        window_sums""",
    "it takes only integers": "from_fixed normal32 normal64 uniform32 uniform64",
    "only the planner uses it": """
        imaginary_part inside load_if real_part sum_of written_attention""",
    "a draw by rejection is no smooth function of its parameters": "draw_gamma draw_vonmises",
    "the function that records it has a rule, but not for this use": """
        cholesky determinant eig eigh gemm invert qr solve svd triangular_solve""",
    "use solve, cho_solve or solve_triangular, which have rules": "lu lu_solve sparse_solve",
    "a second derivative needs the scores; use attention_scores": "attention",
    "it is a backward pass that has no backward pass of its own": """
        attention_backward norm_backward""",
    "an optimizer's step and gradient clipping are not differentiated": """
        scale_all sum_squares update""",
    "its backward pass would need every rank to take the same gradient": "collective",
}
REASONS = {name: reason for reason, names in _WITHOUT.items() for name in names.split()}
_OPAQUE_RULES = [rule for each in OPAQUE.values() for row in each.values() for rule in row.values()]
# The options of an opaque operation that can matter to its gradient.
OPTIONS = {"unit", *(name for rule in _OPAQUE_RULES for name in needs_of(rule))}


def rule_of(
    signature: Signature, options: dict[str, Any], output: str, name: str
) -> Rule | str | None:
    """That of an output by the input `name`; None for no dependence, or else why there is none."""
    operation = signature.operation
    if operation.source:
        return "it is a custom kernel"
    if isinstance(operation, opaque.Opaque):
        rules = OPAQUE.get(operation.name, {}).get(output)
        is_sum = options.get("operation") is operations.UFUNCS["add"]
        if operation is opaque.SCAN and is_sum and len(signature.dtypes) == 2:  # it has no heads
            return cumulative_sum if name == "source" else None
        if rules is not None:
            return rules.get(name)
    elif (row := FUSIBLE.get(operation.name)) is not None:
        return row["xyz".index(name)]
    return REASONS.get(operation.name, "no rule has been written for it")


def accumulates(operation: Operation) -> bool:
    """Whether it adds to its output, whose earlier values thus keep their cotangent."""
    return operation is opaque.ADD_ROWS or operation is operations.ATOMICS["add"]
