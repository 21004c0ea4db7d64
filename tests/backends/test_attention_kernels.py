"""Attention's kernels keep to their registers, and their tiles fit each card."""

import re

import pytest

import ndarray as nd
from ndarray._backends.cuda.attention.tiles import general_tiling, tensor_tiling
from ndarray.cuda import _jit
from tests.backends.attention_sources import KINDS, ON_HOPPER
from tests.simulator.cards import CARDS

PASSES = "", "ForQueries", "ForKeys"


def target(name):
    return nd.cuda.properties()._replace(**CARDS[name]._asdict())


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("kind", "name", "architecture"),
    [(kind, "A100", "sm_80") for kind in KINDS]
    + [(kind, "H100", "sm_90a") for kind in KINDS | ON_HOPPER],
)
def test_the_real_nvrtc_compiles_them_without_spills(kind, name, architecture, real_nvrtc):
    text = (KINDS | ON_HOPPER if name == "H100" else KINDS)[kind](target(name))
    options = *_jit.OPTIONS, "--ptxas-options=-v"
    cubin, log, _ = _jit.compile_program(text, architecture, options, _jit.kernel_headers())
    assert cubin.startswith(b"\x7fELF")
    assert re.search(r"\b0 bytes spill stores", log) and "warning" not in log, log
    assert "wgmma" not in log, log  # it is named only where its products had to be serialised


@pytest.mark.parametrize("name", [name for name in CARDS if name != "T4"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_tiles_fit(name, is_masked):
    card = target(name)
    for dim in range(8, 257, 8):
        tilings = [tensor_tiling(which, card, dim, is_masked, 0) for which in PASSES]
        assert tilings[1].rows % tilings[2].columns == 0  # or the second would read beyond `terms`
        tilings += [tensor_tiling("", card, dim, is_masked, rows) for rows in (1, 17, 64)]
        assert all(
            t.shared_bytes <= card.max_shared_memory and t.template.resident for t in tilings
        )


@pytest.mark.parametrize("wide", [4, 8])
def test_general_tiles_fit_the_smallest_card(wide):
    for which in PASSES:
        tilings = [
            general_tiling(which, wide, dim, rows) for dim in range(1, 257) for rows in (0, 1, 9)
        ]
        assert max(each.shared_bytes for each in tilings) <= CARDS["T4"].max_shared_memory
