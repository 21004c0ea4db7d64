"""The generator: its known answers, what a seed fixes, its state, and how draws fuse."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndarray as nd
from ndarray._core.array import view_of
from ndarray._core.devices import backend_for
from ndarray._core.recording.elementwise import apply, positions
from ndarray.cuda import _jit
from ndarray.random import _samplers as samplers
from ndarray.random import default_rng
from tests.checks import assert_same, counted

# From Random123's kat_vectors: four words of the counter, two of the key, and four of the result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
# default_rng(2024), after one call and one child.
STORED = bytes.fromhex(
    "8002636e6461727261792e72616e646f6d0a47656e657261746f720a7100298171017d710228580d0000006269745f67"
    "656e657261746f727103580d0000005068696c6f78347833322d31307104580700000076657273696f6e71054b015805"
    "000000737461746571067d71072858030000006b657971088a0801ba6dc74b17874c5807000000636f756e7465727109"
    "8a09494721fb1d0ff5fd00755808000000736565645f736571710a7d710b285807000000656e74726f7079710c4de807"
    "5809000000737061776e5f6b6579710d295809000000706f6f6c5f73697a65710e4b0458120000006e5f6368696c6472"
    "656e5f737061776e6564710f4b017575622e"
)


def halves(line):
    words = [int(word, 16) for word in line.split()]
    return [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]


def drawn_from(start, count, operation, key=5, call=7, device=None):
    places = positions(backend_for(device), (count,), (1,))
    return apply(operation, (view_of(places, places._layout, start), key, call)).to_numpy()


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
def test_the_published_answers(line):
    block, call, key, *expected = halves(line)
    assert list(samplers.philox(block, key, call)) == expected
    assert np.hstack(samplers.philox(np.uint64([block]), key, call)).tolist() == expected


def test_kernels_compute_philox_with_every_word_of_the_counter(device):
    block, call, key, *expected = halves(KNOWN_ANSWERS[0])
    assert drawn_from(0, 2, samplers.BITS, key, call).tolist() == expected
    block, call, key, *_ = halves(KNOWN_ANSWERS[2])
    expected = samplers.philox(block >> 8, key, call)
    assert tuple(drawn_from(block >> 8 << 1, 2, samplers.BITS, key, call)) == expected


def test_a_stored_generator_still_gives_its_numbers(device):
    rng = pickle.loads(STORED)
    assert rng.integers(1000, size=4).tolist() == [517, 526, 706, 504]
    assert rng.random(2).tolist() == [0.7169976599090722, 0.6642350650110014]
    assert_same(rng.standard_normal(2), np.array([1.8803835236477633, -0.11249383865623483]), 1e-14)
    assert rng.spawn(1)[0].integers(1000, size=2).tolist() == [427, 441]
    fresh = default_rng(2024)
    fresh.random(3)
    assert fresh.bit_generator.state == pickle.loads(STORED).bit_generator.state


def every_primitive(rng, n=3001):
    ramp = nd.asarray(np.geomspace(0.01, 1e6, n))
    return [
        rng.random(n, "float32"),
        rng.random(n),
        rng.standard_normal(n, "float32"),
        rng.standard_normal(n),
        rng.integers(-(2**62), 2**63, n),
        rng.standard_gamma(ramp),
        rng.poisson(ramp),
        rng.binomial(ramp.astype(int), nd.asarray(np.arange(n) % 11 / 10)),
        rng.zipf(ramp + 1.5),
        rng.vonmises(0, ramp),
    ]


def test_both_devices_draw_the_same():
    with nd.Device("cpu"):
        expected = [x.to_numpy() for x in every_primitive(default_rng(1))]
    for number, found in enumerate(every_primitive(default_rng(1))):
        rtol = {2: 1e-6, 3: 2e-15, 5: 1e-11, 9: 1e-11}.get(number, 0)
        assert_same(found, expected[number], rtol, label=str(number))


def test_a_single_draw_is_the_first_of_an_array():
    calls = {
        "random": (),
        "normal": (1, 2),
        "gamma": (0.3,),
        "poisson": (50,),
        "binomial": (90, 0.4),
    }
    for name, arguments in (calls | {"integers": (2**63,), "beta": (1, 2)}).items():
        with counted(launches=0, downloads=0):
            single = getattr(default_rng(3), name)(*arguments)
        with nd.Device("cpu"):
            first = getattr(default_rng(3), name)(*arguments, size=3).tolist()[0]
        assert single == pytest.approx(first, rel=1e-14)


@pytest.mark.parametrize("start", [2**32 - 8, 2**34 - 7, 2**47])
def test_positions_beyond_32_bits(start):
    for operation in samplers.UNIFORM32, samplers.BITS:
        found = drawn_from(start, 16, operation)
        assert (found == drawn_from(start, 16, operation, device="cpu")).all()
        assert not np.isin(found[8:], drawn_from(0, 16, operation, device="cpu")).any()


@pytest.mark.gpu
def test_an_array_of_more_than_2_to_the_32_draws():
    rng = default_rng(0)
    key, call = copy.deepcopy(rng.bit_generator).claim()
    x = rng.random(2**32 + 9, "float32")
    nd.eval(x)
    assert_same(x[-20:], drawn_from(2**32 - 11, 20, samplers.UNIFORM32, key, call, "cpu"))


def test_fusion_and_geometry_change_no_number():
    def draw(*shape):
        return default_rng(4).standard_normal(shape, "float32")

    whole = draw(66 * 68).to_numpy()
    grid, zeros = whole.reshape(66, 68), nd.asarray(np.zeros((68, 66), "float32"))
    assert_same(draw(1001), whole[:1001])
    assert_same(draw(1001)[3:] + 0, whole[3:1001])
    assert_same(draw(66, 68) + zeros.T, grid)
    assert_same(draw(66, 68)[:, ::-1] * 1, grid[:, ::-1])
    assert_same(draw(66, 68).max(0), grid.max(0))
    assert_same(draw(66, 68).argmax(1), grid.argmax(1))
    assert_same(draw(1001) > 0, whole[:1001] > 0)
    assert_same(default_rng(4).standard_normal(dtype="float32", out=zeros.T), grid)
    with nd.configure(fusion=False):
        assert_same(draw(1001) > 0, whole[:1001] > 0)


def test_positions_in_a_pack_keep_their_low_bits():
    for start in range(5):
        assert_same(
            nd.arange(40, dtype="int32")[start:] * 2, np.arange(start, 40, dtype="int32") * 2
        )


def test_draws_fuse_and_new_seeds_compile_nothing():
    def share_inside(rng, n):
        return (rng.random(n) ** 2 + rng.uniform(-1, 1, n) ** 2 < 1).mean()

    with counted(launches=1, uploads=0):
        first = share_inside(default_rng(0), 20000)
    with counted(launches=1, compiles=0, disk_hits=0):
        second = share_inside(default_rng(2**100), 20000)
    assert float(first) != float(second) and abs(float(first) - np.pi / 4) < 0.01


def test_seeds(device):
    def first(seed):
        return tuple(default_rng(seed).integers(2**62, size=2).tolist())

    assert first(5) == first([5]) == first(np.random.SeedSequence(5)) == first(np.int8(5))
    assert first([1, 2]) == first(nd.asarray([1, 2])) == first(np.array([1, 2]))
    assert first(np.random.default_rng(1)) == first(np.random.PCG64(1))
    theirs = np.random.RandomState(1)
    assert len({*map(first, (None, None, 0, 1, 2**64, [1, 2], [2, 1], theirs, theirs))}) == 9
    rng = default_rng(0)
    assert default_rng(rng) is rng
    assert nd.random.Generator(rng.bit_generator).bit_generator is rng.bit_generator
    for seed, error in (-1, ValueError), (1.5, TypeError), ("seed", TypeError):
        with pytest.raises(error, match="seed"):
            default_rng(seed)


def test_children_differ_and_repeat():
    parent = default_rng(0)
    family = [*parent.spawn(2), *parent.spawn(1), parent]
    numbers = [rng.random() for rng in family]
    assert len(set(numbers)) == 4
    assert [rng.random() for rng in default_rng(0).spawn(3)] == numbers[:3]


def test_states_and_copies():
    rng = default_rng(0)
    state, twins = rng.bit_generator.state, [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))]
    expected = rng.random()
    rng.bit_generator.state = state
    assert [each.random() for each in (rng, *twins)] == [expected] * 3
    theirs = np.random.default_rng(0).bit_generator.state
    for bad in theirs, state | {"version": 2}, state | {"state": {"key": -1, "counter": 0}}:
        with pytest.raises(ValueError, match="state"):
            rng.bit_generator.state = bad
    assert rng.random() == twins[0].random()


def test_the_functions_of_the_module_share_one_state(device):
    nd.random.seed(3)
    states, own = [nd.random.get_state(), nd.random.get_state(False)], nd.random.RandomState(3)
    expected = nd.random.rand(2, 3).tolist(), nd.random.randn(2).tolist(), nd.random.randint(99)
    for state in states:
        nd.random.set_state(state)
        found = nd.random.ranf((2, 3)), nd.random.standard_normal(2)
        assert (*(x.tolist() for x in found), nd.random.randint(0, 99)) == expected
    assert pickle.loads(pickle.dumps(own)).random_sample((2, 3)).tolist() == expected[0]
    with pytest.raises(ValueError, match="MT19937"):
        nd.random.set_state(np.random.get_state())


def test_threads_never_get_the_same_draws():
    shared, alone = default_rng(0), default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        found = sorted(pool.map(lambda _: shared.random(), range(2000)))
    assert found == sorted(alone.random() for _ in range(2000))


@pytest.fixture
def pending_sources(backend, real_nvrtc):
    def sources(*arrays):
        found = [kernel.source for kernel in nd.explain(*arrays).kernels]
        backend.tape.pending.clear()
        return found

    return sources


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_pack_shares_one_block_and_a_pair_one_radius(dtype, pending_sources, monkeypatch):
    fetch = _jit._fetch
    monkeypatch.setattr(
        _jit, "_fetch", lambda program, part: fetch(program, part.replace("CUBIN", "PTX"))
    )
    (source,) = pending_sources(default_rng(0).standard_normal(100001, dtype))
    ptx = _jit.compile_cubin(source, "sm_90a", _jit.OPTIONS, _jit.kernel_headers()).decode()
    width, packs = 16 // np.dtype(dtype).itemsize, 4
    assert f"Side<int32, 1, {width}, {packs}, " in source
    assert 0 < ptx.count("mul.hi.u32") <= 20 * packs and ptx.count("sqrt.rn") == width * packs // 2
