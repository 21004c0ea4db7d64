"""The real NVRTC accepts every family of attention kernels, and their tiles fit each card."""

import importlib
import re

import pytest

import ndarray as nd
from ndarray._backends.cuda.attention.plans import ADD, MERGE
from ndarray._backends.cuda.attention.tiles import general_tiling, tensor_tiling
from ndarray.cuda import _bindings, _jit


def card(compute_capability, shared_bytes):
    return nd.cuda.properties()._replace(
        compute_capability=compute_capability, max_shared_memory=shared_bytes
    )


CARDS = {
    "sm_80": card((8, 0), 163 << 10),
    "sm_86": card((8, 6), 99 << 10),
    "sm_90a": card((9, 0), 227 << 10),
}
PASSES = "", "ForQueries", "ForKeys"
RAGGED = ", false, kWindow | kCap | kDropout | kRagged, 0"
PAGED = ", false, kWindow | kCap | kPaged, 16"
LEARNT_MASK = ", false, kWindow | kCap | kDropout | kMaskGradient, 0"


def source(tiling, arguments, result, is_packed=False):
    is_forward = "For" not in tiling.template.name
    call = f"{'Forward' if is_forward else 'Backward'}<Attention<{arguments}>, {result}>"
    parameters = call, *tiling[1:], *[is_packed] * is_forward
    words = (36 if is_forward else 56) + 16 * (", k" in arguments)
    return tiling.template.source(parameters, words)[1]


def tensor(which, card, dtype, dim, mask="NoMask", few_rows=0, variants=""):
    tiling = tensor_tiling(which, card, dim, mask != "NoMask", few_rows)
    result = "float32" if few_rows else dtype
    return source(tiling, f"{dtype}, {mask}, {dim}, {dim}{variants}", result, bool(few_rows))


def general(which, dtype, mask, variants=""):
    tiling = general_tiling(which, 8 if dtype == "float64" else 4, 33, 0)
    return source(tiling, f"{dtype}, {mask}, 33, 20{variants}", dtype)


FAMILIES = {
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


ON_HOPPER = {
    "wide forward": lambda card: tensor("", card, "float16", 128),
    "warpgroups for queries": lambda card: tensor("ForQueries", card, "bfloat16", 128),
    "warpgroups for keys": lambda card: tensor("ForKeys", card, "bfloat16", 64),
    "paged warpgroups": lambda card: tensor("", card, "float16", 128, variants=PAGED),
    "ragged warpgroups for queries": lambda card: tensor("ForQueries", card, "bfloat16", 128, variants=RAGGED),
    "ragged warpgroups for keys": lambda card: tensor("ForKeys", card, "bfloat16", 64, variants=RAGGED),
}  # fmt: skip


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("family", "architecture"),
    [(family, "sm_80") for family in FAMILIES]
    + [(family, "sm_90a") for family in FAMILIES | ON_HOPPER],
)
def test_the_real_nvrtc_compiles_them_without_spills(family, architecture, monkeypatch):
    monkeypatch.setitem(_bindings.loaded, "nvrtc", importlib.import_module("cuda.bindings.nvrtc"))
    text = (FAMILIES | ON_HOPPER)[family](CARDS[architecture])
    options = *_jit.OPTIONS, "--ptxas-options=-v"
    cubin, log, _ = _jit.compile_program(text, architecture, options, _jit.kernel_headers())
    assert cubin.startswith(b"\x7fELF")
    assert re.search(r"\b0 bytes spill stores", log) and "warning" not in log, log
    assert "wgmma" not in log, log  # it is named only where its products had to be serialised


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
@pytest.mark.parametrize("is_masked", [False, True])
def test_tiles_fit(card, is_masked):
    for dim in range(8, 257, 8):
        tilings = [tensor_tiling(which, card, dim, is_masked, 0) for which in PASSES]
        assert tilings[1].rows % tilings[2].columns == 0  # or the second would read beyond `terms`
        tilings += [tensor_tiling("", card, dim, is_masked, rows) for rows in (1, 17, 64)]
        assert all(
            t.shared_bytes <= card.max_shared_memory and t.template.resident for t in tilings
        )
