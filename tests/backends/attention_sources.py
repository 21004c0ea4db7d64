"""A source of each kind of attention kernel, for a card."""

from ndarray._backends.cuda.attention.plans import ADD, MERGE
from ndarray._backends.cuda.attention.tiles import (
    general_tiling,
    hopper_backward,
    hopper_forward,
    tensor_tiling,
)

RAGGED = ", false, kWindow | kCap | kDropout | kRagged, 0"
PAGED = ", false, kWindow | kCap | kPaged, 16"
LEARNT_MASK = ", false, kWindow | kCap | kDropout | kMaskGradient, 0"


def source(tiling, arguments, result, is_packed=False):
    is_forward = "For" not in tiling.template.name
    call = f"{'Forward' if is_forward else 'Backward'}<Attention<{arguments}>, {result}>"
    parameters = call, *tiling.parameters, *[is_packed] * is_forward
    words = (39 if is_forward else 59) + 16 * (", k" in arguments)
    return tiling.template.source(parameters, words)[1]


def tensor(which, card, dtype, dim, mask="NoMask", few_rows=0, variants=""):
    if card.compute_capability < (8, 0):
        return general(which, dtype, mask, variants)
    tiling = tensor_tiling(which, card, dim, mask != "NoMask", few_rows)
    result = "float32" if few_rows else dtype
    return source(tiling, f"{dtype}, {mask}, {dim}, {dim}{variants}", result, bool(few_rows))


def general(which, dtype, mask, variants=""):
    tiling = general_tiling(which, 8 if dtype == "float64" else 4, 33, 0)
    return source(tiling, f"{dtype}, {mask}, 33, 20{variants}", dtype)


def forward_on_hopper(dtype, dim, mask="NoMask", mask_bytes=0, variants=""):
    tiling = hopper_forward(dim, mask != "NoMask", mask_bytes)
    call = f"Forward<Attention<{dtype}, {mask}, {dim}, {dim}{variants}>, {dtype}>"
    return tiling.template.source((call, *tiling.parameters), 128 if variants else 112)[1]


def backward_on_hopper(kernel, dtype, dim, variants=""):
    tiling = hopper_backward(dim)[kernel]
    call = f"Backward<Attention<{dtype}, NoMask, {dim}, {dim}{variants}>, {dtype}>"
    words = (128 if kernel == 1 else 61) + 16 * bool(variants)
    return tiling.template.source((call, *tiling.parameters), words)[1]


KINDS = {
    "forward": lambda card: tensor("", card, "bfloat16", 64),
    "decoding": lambda card: tensor("", card, "float16", 128, few_rows=4),
    "for queries": lambda card: tensor("ForQueries", card, "float16", 32, "bool"),
    "for keys": lambda card: tensor("ForKeys", card, "bfloat16", 32, "bfloat16"),
    "general forward": lambda card: general("", "float64", "bool"),
    "general for queries": lambda card: general("ForQueries", "float16", "float32"),
    "general for keys": lambda card: general("ForKeys", "float32", "NoMask"),
    "written": lambda card: source(
        general_tiling("", 4, 33, 0), "float32, bool, 33, 20, true", "float32"
    ),
    "ragged forward": lambda card: tensor("", card, "bfloat16", 128, variants=RAGGED),
    "ragged for queries": lambda card: tensor("ForQueries", card, "float16", 32, variants=RAGGED),
    "paged": lambda card: tensor("", card, "bfloat16", 128, few_rows=4, variants=PAGED),
    "for a mask": lambda card: tensor("ForKeys", card, "float16", 64, "float32", 0, LEARNT_MASK),
    "general paged": lambda card: general("", "float64", "NoMask", PAGED),
    "general ragged": lambda card: general("ForQueries", "float32", "NoMask", RAGGED),
    "general for a mask": lambda card: general("ForKeys", "float32", "float32", LEARNT_MASK),
    "merge": lambda card: MERGE.source(("bfloat16", 4, False), 11)[1],
    "add": lambda card: ADD.source(("float16",), 10)[1],
}


# Beside those, or in their place.
ON_HOPPER = {
    "narrow warpgroups": lambda card: forward_on_hopper("bfloat16", 64),
    "warpgroups": lambda card: forward_on_hopper("float16", 128),
    "wide warpgroups": lambda card: forward_on_hopper("bfloat16", 256),
    "masked warpgroups": lambda card: forward_on_hopper("bfloat16", 128, "bool", 1),
    "paged warpgroups": lambda card: forward_on_hopper("float16", 128, variants=PAGED),
    "ragged forward": lambda card: forward_on_hopper("bfloat16", 128, variants=RAGGED),
    "terms": lambda card: backward_on_hopper(0, "bfloat16", 128),
    "five narrow products": lambda card: backward_on_hopper(1, "bfloat16", 64),
    "five products": lambda card: backward_on_hopper(1, "float16", 128),
    "five wide products": lambda card: backward_on_hopper(1, "bfloat16", 256),
    "five ragged products": lambda card: backward_on_hopper(1, "bfloat16", 128, RAGGED),
    "rounding": lambda card: backward_on_hopper(2, "bfloat16", 128),
}
