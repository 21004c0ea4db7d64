"""What only Hopper's kernels do: blocks that take many jobs, the copy engine, and ordered sums."""

import numpy as np
import pytest

import ndarray as nd
from ndarray import nn
from ndarray._backends.cuda.attention import plans
from tests.checks import assert_same
from tests.nn.attention_formula import (
    DIM,
    assert_near,
    check,
    formula,
    inputs,
    pretend,
    results,
    seeded,
    thinning,
)
from tests.nn.formulas import noise, on_device

pytestmark = [
    pytest.mark.usefixtures("without_redoing"),
    pytest.mark.parametrize("dtype", ["hopper"], indirect=True),
]


@pytest.mark.parametrize("dim", [DIM, 128, pytest.param(256, marks=pytest.mark.exhaustive)])
def test_two_blocks_take_every_job_and_repeat(dtype, dim, monkeypatch):
    pretend(monkeypatch, multiprocessors=2)
    arrays, hosts = inputs(dtype, 140, 270, dim, batch=3, heads=2)
    options = {"causal": True, "key_lengths": np.array([270, 0, 131])}
    found = results(*arrays, **options)
    assert_near(found, formula(*hosts, **options), dtype)
    assert_same(results(*arrays, **options), tuple(x.to_numpy() for x in found))


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_masked", [False, True])
def test_the_widest_heads_exchange_their_weights_with_every_option(dtype, is_masked):
    options = {"softcap": 3.0, "dropout": 0.25, "window": (70, 9)}
    if is_masked:
        options["mask"] = noise(140, 200, seed=5) > -0.9
    arrays, hosts = inputs(dtype, 140, 200, 136, heads=2)
    found = results(*arrays, rng=seeded(), **options)
    kept = thinning(options.pop("dropout"), 1, 2, 140, 200)
    assert_near(found, formula(*hosts, thinning=kept, **options), dtype)


def test_a_block_redoes_its_spoilt_jobs_among_others(dtype, redoing, monkeypatch):
    pretend(monkeypatch, multiprocessors=1)
    (q, k, v, grad), hosts = inputs(dtype, 130, 140, DIM, heads=3, groups=3)
    k[:, ::2, 135] = v[:, ::2, 135] = np.nan
    mask = np.arange(140) != 135
    assert_near(results(q, k, v, grad, mask=mask), formula(*hosts, mask=mask), dtype)


@pytest.mark.parametrize("kind", ["bool", "bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(2, 130, 144), (2, 1, 1, 144)])
def test_masks_that_the_copy_engine_fetches(dtype, kind, shape):
    (q, k, v, _), hosts = inputs(dtype, 130, 144, DIM, batch=2, heads=2)
    values = noise(*shape, seed=5)
    if kind == "bool":
        mask = host = values > -0.9
    else:
        (mask,), (host,) = on_device(kind, np.where(values > -0.9, values, -np.inf))
    out = nn.attention(q, k, v, mask=mask, key_lengths=[144, 77])
    assert_near([out], formula(*hosts, mask=host, key_lengths=[144, 77]), dtype)


def test_a_mask_that_starts_inside_a_pack(dtype):
    (q, k, v, _), hosts = inputs(dtype, 66, 32, DIM)
    host = noise(66, 48, seed=5) > -0.9
    mask = nd.asarray(host)
    for start in 0, 3:
        out = nn.attention(q, k, v, mask=mask[:, start : start + 32])
        assert_near([out], formula(*hosts, mask=host[:, start : start + 32]), dtype)


def test_split_sweeps_add_in_order(dtype, monkeypatch):
    monkeypatch.setattr(plans, "FEWEST_QUERIES", 64)
    pretend(monkeypatch, multiprocessors=16)
    check(dtype, 261, 261, DIM, heads=2, causal=True)
