"""Each distribution against SciPy's, with fixed seeds; and NumPy's shapes, dtypes and errors."""

import numpy as np
import pytest
from scipy import stats

import ndarray as nd
from ndarray.random import default_rng
from tests.checks import INTEGERS, assert_same

COUNT, LEVEL = 30000, 1e-4

LAWS = {
    "random()": stats.uniform(),
    "random(dtype='float32')": stats.uniform(),
    "standard_normal()": stats.norm(),
    "standard_normal(dtype='float32')": stats.norm(),
    "standard_exponential()": stats.expon(),
    "standard_exponential(dtype='float32')": stats.expon(),
    "standard_gamma(0.05)": stats.gamma(0.05),
    "standard_gamma(1, dtype='float32')": stats.gamma(1),
    "standard_cauchy()": stats.cauchy(),
    "standard_t(2.5)": stats.t(2.5),
    "uniform(-2, 5)": stats.uniform(-2, 7),
    "normal(3, 0.5)": stats.norm(3, 0.5),
    "lognormal(1, 2)": stats.lognorm(2, scale=np.e),
    "exponential(3)": stats.expon(scale=3),
    "gamma(2.5, 3)": stats.gamma(2.5, scale=3),
    "gamma(1e14)": stats.norm(1e14, 1e7),
    "beta(0.1, 0.4)": stats.beta(0.1, 0.4),
    "beta(300, 2)": stats.beta(300, 2),
    "chisquare(3)": stats.chi2(3),
    "noncentral_chisquare(0.5, 4)": stats.ncx2(0.5, 4),
    "f(3, 7)": stats.f(3, 7),
    "noncentral_f(3, 7, 20)": stats.ncf(3, 7, 20),
    "laplace(1, 2)": stats.laplace(1, 2),
    "logistic(1, 2)": stats.logistic(1, 2),
    "gumbel(1, 2)": stats.gumbel_r(1, 2),
    "rayleigh(2)": stats.rayleigh(scale=2),
    "weibull(1.5)": stats.weibull_min(1.5),
    "pareto(2)": stats.lomax(2),
    "power(3)": stats.powerlaw(3),
    "triangular(-1, 0, 3)": stats.triang(0.25, -1, 4),
    "wald(3, 2)": stats.invgauss(1.5, scale=2),
    "vonmises(0, 0.7)": stats.vonmises(0.7),
    "vonmises(2, 0)": stats.uniform(-np.pi, 2 * np.pi),
    "vonmises(1, 1e12)": stats.norm(1, 1e-6),
    "integers(-3, 4)": stats.randint(-3, 4),
    "integers(0, 3 * 2**62, dtype='uint64')": stats.uniform(0, 3 * 2.0**62),
    "integers(-2**63, 2**63)": stats.uniform(-(2.0**63), 2.0**64),
    **{f"poisson({lam})": stats.poisson(lam) for lam in (0.1, 9.9, 10, 47.5, 1e4)},
    "poisson(1e18)": stats.norm(1e18, 1e9),
    **{
        f"binomial{pair}": stats.binom(*pair)
        for pair in [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.95), (1000, 0.7)]
    },
    "binomial(10**18, 2e-17)": stats.poisson(20),
    "binomial(10**18, 0.5)": stats.norm(5e17, 5e8),
    "negative_binomial(2.5, 0.2)": stats.nbinom(2.5, 0.2),
    "geometric(0.15)": stats.geom(0.15),
    "logseries(0.9)": stats.logser(0.9),
    "zipf(2.5)": stats.zipf(2.5),
}
ON_BOTH = [call for call in LAWS if call.startswith(("beta(0", "wald", "geom", "standard_exp"))]


def evaluate(call, rng, **names):
    return eval(f"rng.{call}", {"rng": rng, "np": np, "nan": np.nan, "inf": np.inf, **names})


def sized(call, size):
    return f"{call[:-1]}{'' if call.endswith('()') else ', '}size={size})"


def assert_follows(sample, law):
    if hasattr(law, "pdf"):
        assert stats.kstest(sample.astype(float), law.cdf).pvalue > LEVEL
        return
    edges = np.unique(law.ppf([0.001, *np.linspace(0.01, 0.99, 50), 0.999]))
    edges = edges[law.sf(edges) > 1e-4]
    found = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    expected = np.diff([0, *law.cdf(edges), 1]) * len(sample)
    assert stats.chisquare(found, expected).pvalue > LEVEL


def check_law(call):
    sample = evaluate(sized(call, COUNT), default_rng(0))
    assert sample.dtype == evaluate(sized(call, 1), np.random.default_rng(0)).dtype
    assert_follows(sample.to_numpy(), LAWS[call])


@pytest.fixture
def cpu():
    with nd.Device("cpu"):
        yield


@pytest.mark.parametrize("call", LAWS)
def test_the_law_on_cpu(call, cpu):
    check_law(call)


@pytest.mark.parametrize(
    "call",
    [call if call in ON_BOTH else pytest.param(call, marks=pytest.mark.gpu) for call in LAWS],
)
def test_the_law_on_cuda(call):
    check_law(call)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_draws_are_independent_and_have_tails(dtype, cpu):
    rng = default_rng(0)
    x, y = (rng.standard_normal((250000, 4), dtype).to_numpy() for _ in range(2))
    columns = np.hstack([x, y, x**2, y**2])
    variances = 1 + 4 * (np.eye(16, k=8) + np.eye(16, k=-8))  # larger between x and its own square
    assert (abs(np.corrcoef(columns.T) - np.eye(16)) < 4.5 * (variances / len(x)) ** 0.5).all()
    assert stats.binomtest(int((abs(x) > 3.5).sum()), x.size, 2 * stats.norm.sf(3.5)).pvalue > LEVEL


def test_wide_integers_have_no_bias(device):
    # Scaling 64 bits alone would give half of these to the multiples of 3.
    rests = default_rng(0).integers(3 * 2**62, size=9000, dtype="uint64").to_numpy() % 3
    assert stats.chisquare(np.bincount(rests.astype(int))).pvalue > LEVEL


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_both_ends_of_their_dtype(dtype, cpu):
    rng, least, most = default_rng(0), int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert set(rng.integers(most - 1, most + 1, 99, dtype).tolist()) == {most - 1, most}
    assert set(rng.integers(least, least + 1, 99, dtype, True).tolist()) == {least, least + 1}
    assert rng.integers([least, most], [least + 1, most + 1], None, dtype).tolist() == [least, most]
    ends = np.array([least, most], dtype)
    assert_same(rng.integers(nd.asarray(ends), ends, dtype=dtype, endpoint=True), ends)
    for bounds in (least - 1, 1), (0, most + 2), (most, most), ([0, 3], 3), (0, nd.asarray([0, 1])):
        with pytest.raises(ValueError, match=r"low|high"):
            rng.integers(*bounds, dtype=dtype)


CERTAIN = """
    normal(2, 0, 3); uniform(2, 2, 3); gamma(0, 1, 3); gamma(inf, 1, 3); gamma(nan, 1, 3); weibull(0, 3)
    exponential(0, 3); poisson(0, 3); binomial(0, 0.5, 3); binomial(7, [0, 1]); geometric(1, 3)
    negative_binomial(3, 1, 3); logseries(0, 3); zipf(2000, 3); normal(0, nan, 3); vonmises(0, nan, 3)
    noncentral_chisquare(1, nan, 3); beta(nan, 1, 3); dirichlet([0, 0]); dirichlet([])
    multinomial([3, 4], [0, 1, 0]); multinomial(5, [1]); multinomial(5, [[0, 0], [1, 0]], (3, 2))
    integers(1, 2, 3, bool); integers(5, 5, 0); integers(2.5, 3.5, 2); integers([], []); binomial(2.7, 1, 2)
    multivariate_normal([1, 2], np.zeros((2, 2)), 3)
""".replace("\n", ";").split(";")
SHAPED = """
    random(()); random(0); random((2, 0, 3)); random(np.int8(2)); random([2, 3], 'f4'); random(None, 'f4')
    normal([1, 2], [[1], [2], [3]]); normal([1, 2], 1, (3, 2)); normal(np.array(1.0)); normal([1.0])
    normal(np.float32([1]), True); normal(size=()); integers(5); integers(5, dtype='uint8')
    integers(5, dtype=int); integers(2, dtype=bool); integers(5, size=()); integers([[2], [3]], [5, 6])
    poisson([]); binomial([1, 2], [[0.5], [0.1]]); uniform([0, 1], 2); triangular(0, [0, 1], 1)
    negative_binomial([1, 2], 0.5); standard_gamma([1, 2], dtype='f4'); dirichlet([1, 2], (4, 3))
    multinomial(5, [0.2] * 5, 0); multinomial([[1], [2]], np.full((3, 2), 0.5)); bytes(5); bytes(0)
    multivariate_normal([0], [[1]]); multivariate_normal([0, 0], np.eye(2), (4, 3), method='cholesky')
""".replace("\n", ";").split(";")
BAD = """
    random(-1); random(2.5); random(3, 'int32'); random(3, 'float16'); normal(0, -1); normal(0, [1, -1])
    normal([1, 2], 1, 3); normal([1, 2], 1, ()); normal([1, 2], [1, 2, 3]); normal(1j); uniform(0, inf)
    uniform(1, 0); uniform([0, nan], 1); exponential(-1); gamma(-1); gamma(1, -1); beta(0, 1); beta(1, -1)
    chisquare(0); f(1, 0); standard_t(0); pareto(0); power(0); weibull(-1); wald(0, 1); rayleigh(-1)
    vonmises(0, -1); triangular(0, 2, 1); triangular(1, 1, 1); noncentral_chisquare(1, -1); poisson(-1)
    poisson(nan); poisson(1e19); binomial(-1, 0.5); binomial(1, 1.5); binomial(1, nan); binomial(2**70, 0.5)
    geometric(0); logseries(1); zipf(1); zipf(nan); negative_binomial(0, 0.5); negative_binomial(1, 0)
    negative_binomial(2**62, 0.1); integers(0); integers(3, 2, endpoint=True); integers(3, dtype=bool)
    integers(5, dtype=float); integers(nan); dirichlet([1, -1]); dirichlet([[1, 2]]); multinomial(-1, [1])
    multinomial(1, [0.7, 0.7, 0]); multinomial(1, [-0.1, 1]); multinomial(1, []); multinomial([1, 2], [1], 3)
    multivariate_normal([0], np.eye(2)); multivariate_normal([[0]], [[1]]); binomial(np.array([1.5]), 0.5)
    multivariate_normal([0], [[-1]], check_valid='raise'); multivariate_normal([0], [[1]], method='qr')
""".replace("\n", ";").split(";")


def listed(calls):
    return [call.strip() for call in calls if call.strip()]


@pytest.mark.parametrize("call", listed(CERTAIN))
def test_results_that_leave_nothing_to_chance(call, cpu):
    assert_same(evaluate(call, default_rng(0)), evaluate(call, np.random.default_rng(0)))


def test_one_possible_outcome_has_all_the_weight(device):
    assert default_rng(0).dirichlet([0, 2], 3).tolist() == [[0, 1]] * 3


def test_shapes_dtypes_and_scalars_are_numpys(cpu):
    for call in [*listed(SHAPED), *LAWS]:
        found, expected = evaluate(call, default_rng(0)), evaluate(call, np.random.default_rng(0))
        if isinstance(expected, np.ndarray):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), call
            assert found.flags.c_contiguous and found.flags.writeable, call
        else:
            assert type(found) is type(expected), call


@pytest.mark.parametrize("call", listed(BAD))
def test_bad_arguments_raise_as_in_numpy_and_use_no_draws(call):
    with pytest.raises((ValueError, TypeError, OverflowError)) as theirs:
        evaluate(call, np.random.default_rng(0))
    rng = default_rng(0)
    with pytest.raises(theirs.type):
        evaluate(call, rng)
    assert rng.random() == default_rng(0).random()


def test_bad_parameters_on_the_device_raise_later_and_never_hang():
    bad = nd.asarray([1, -1, np.nan, np.inf, -np.inf, 0, 1e300])
    for call in "gamma(x)", "poisson(x)", "binomial(99, x)", "zipf(x)", "vonmises(0, x)":
        result = evaluate(call, default_rng(0), x=bad)
        with pytest.raises(ValueError, match=r"must .*random, at .*line"):
            result.to_numpy()
        assert np.isfinite(result.to_numpy()[0])
    with pytest.raises(ValueError, match="scale must not be negative"):
        default_rng(0).normal(0, bad.to_device("cpu"))


def test_draws_go_where_their_parameters_are():
    rng, scale = default_rng(0), nd.asarray([1, 100], "float16", device="cpu")
    x = rng.normal([5, -5], scale, (20000, 2))
    assert x.device == scale.device and rng.poisson(scale[0]).device == scale.device
    assert_follows(((x - [5, -5]) / scale).to_numpy().ravel(), stats.norm())


def test_out(device):
    out = nd.zeros((3, 4))
    assert default_rng(0).random(out=out) is out
    assert_same(out, default_rng(0).random((3, 4)).to_numpy())
    for options, error in ({"dtype": "float32"}, TypeError), ({"size": 12}, ValueError):
        with pytest.raises(error, match="output"):
            default_rng(0).standard_normal(out=out, **options)


def test_the_older_spellings(cpu):
    old = nd.random.RandomState(0)
    assert_follows(old.uniform(5, 1, COUNT).to_numpy(), stats.uniform(1, 4))
    assert set(old.random_integers(3, size=99).tolist()) == {1, 2, 3}
    assert [type(x) for x in (old.rand(), old.randn(), old.randint(5))] == [float, float, int]


def test_tiny_shapes_do_not_underflow(cpu):
    rng = default_rng(0)
    assert abs(float(rng.beta(1e-310, 3e-310, COUNT).mean()) - 0.25) < 0.01
    assert_same(rng.dirichlet([1e-5] * 3, 99).sum(1), np.ones(99), 1e-15)


@pytest.mark.parametrize("place", [np.asarray, nd.asarray])
def test_multivariate_normal(place, cpu):
    cov = np.array([[2, 1, 0], [1, 1, -1], [0, -1, 2.0]])  # singular
    for method, matrix in ("svd", cov), ("cholesky", cov + np.eye(3)):
        x = default_rng(0).multivariate_normal([1, 2, 3], place(matrix), COUNT, method=method)
        assert abs(np.cov(x.to_numpy().T) - matrix).max() < 0.08
        assert abs(x.to_numpy().mean(0) - [1, 2, 3]).max() < 0.04
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        default_rng(0).multivariate_normal([0, 0], place([[1, 2], [2, 1]]))


def test_dirichlet_and_multinomial(device):
    shares = default_rng(0).dirichlet([0.3, 2, 5], 5000).to_numpy()
    assert_follows(shares[:, 0], stats.beta(0.3, 7))
    pvals = [0.1, 0.55, 0.35]
    counts = default_rng(0).multinomial(40, pvals, 5000).to_numpy()
    assert (counts.sum(1) == 40).all() and np.allclose(shares.sum(1), 1, 1e-15)
    for column, p in zip(counts.T, pvals, strict=True):
        assert_follows(column, stats.binom(40, p))
