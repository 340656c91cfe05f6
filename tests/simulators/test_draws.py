import itertools

import numpy as np
import pytest
from numba import njit
from numba.np.random import generator_methods
from numpy_agreement import with_rng
from scipy import stats

import playout
from playout.simulators import draws as draws_module
from playout.simulators.random_stream import RandomStream


def draws(rng):
    found = [0]
    for _ in range(200):
        found += [
            rng.integers(13),
            rng.integers(-5, 6),
            rng.integers(1, 6, endpoint=True),
            rng.integers(1),
            rng.integers(3 * 2**30),
            rng.integers(2**32),
            rng.integers(2**50),
            rng.integers(4, size=2)[1],
            rng.integers(2, 9, 1 + len(found) % 3)[0],
            rng.poisson(12.0, 1 + len(found) % 3)[0],
            rng.choice(7),
            rng.choice((3, 5, 8), p=(0.5, 0.0, 0.5)),
            rng.choice(np.arange(4), p=np.array([0.1, 0.2, 0.3, 0.4])),
            rng.poisson(3.0),
            rng.poisson(29),
            rng.poisson(30.0),
            rng.integers(2**31 - 1),
            rng.integers(3 * 2**29),
            rng.integers(200, dtype=np.uint8) * 2,
        ]
    return found


def when_compiled(function, *arguments):
    stream = RandomStream()
    return with_rng(function)(stream.words, *arguments)


def test_both_engines_draw_the_same():
    assert when_compiled(draws) == draws(RandomStream().rng)


LAWS = {
    "integers(-2, 5)": stats.randint(-2, 5),
    "integers(3 * 2**29)": stats.randint(0, 3 * 2**29),
    "integers(3 * 2**29) % 3": stats.randint(0, 3),  # Without rejection, these would be uneven.
    "poisson(0.02)": stats.poisson(0.02),
    "poisson(5)": stats.poisson(5),
    "poisson(29.9)": stats.poisson(29.9),
    "poisson(400.0)": stats.poisson(400),
    "choice(3, p=(0.9, 1e-4, 0.0999))": stats.rv_discrete(values=(range(3), (0.9, 1e-4, 0.0999))),
    "binomial(12, 0.3)": stats.binom(12, 0.3),
    "binomial(900, 0.6)": stats.binom(900, 0.6),
    "geometric(0.1)": stats.geom(0.1),
    "negative_binomial(3, 0.4)": stats.nbinom(3, 0.4),
    "logseries(0.7)": stats.logser(0.7),
    "random()": stats.uniform(),
    "uniform(-1, 3)": stats.uniform(-1, 4),
    "normal(1, 2)": stats.norm(1, 2),
    "exponential(3)": stats.expon(0, 3),
    "gamma(0.4, 2)": stats.gamma(0.4, 0, 2),
    "standard_gamma(7)": stats.gamma(7),
    "beta(2, 0.5)": stats.beta(2, 0.5),
    "lognormal(0, 1.5)": stats.lognorm(1.5),
    "chisquare(3)": stats.chi2(3),
    "f(4, 9)": stats.f(4, 9),
    "laplace(1, 2)": stats.laplace(1, 2),
    "logistic(1, 2)": stats.logistic(1, 2),
    "pareto(1.5)": stats.lomax(1.5),
    "power(3)": stats.powerlaw(3),
    "rayleigh(2)": stats.rayleigh(0, 2),
    "standard_t(3)": stats.t(3),
    "standard_cauchy()": stats.cauchy(),
    "triangular(0, 1, 4)": stats.triang(0.25, 0, 4),
    "wald(1, 2)": stats.invgauss(0.5, 0, 2),
    "weibull(1.5)": stats.weibull_min(1.5),
    "zipf(4.0)": stats.zipf(4),
}


@pytest.mark.slow
def test_each_distribution_agrees_with_scipy_into_its_tails():
    """Under the law, the count at or below each quantile is binomial."""
    count, lines = 2_000_000, [f"found[{n}, place] = rng.{call}" for n, call in enumerate(LAWS)]
    scope, found = {}, np.empty((len(LAWS), count))
    exec(f"def fill(rng, found):\n for place in range({count}): {'; '.join(lines)}", scope)
    when_compiled(scope["fill"], found)
    tail = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3])
    shares = np.concatenate((tail, [0.5], 1 - tail))
    level = 0.001 / (2 * len(LAWS) * len(shares))
    for (call, law), drawn in zip(LAWS.items(), found, strict=True):
        for cut in law.ppf(shares):
            expected = stats.binom(count, min(law.cdf(cut), 1))
            assert expected.ppf(level) <= np.sum(drawn <= cut) <= expected.isf(level), (call, cut)


def test_a_helper_that_the_user_compiled_draws_the_same_on_both_engines():
    helper = njit(lambda rng: rng.poisson(3.0) + rng.integers(1, 7))

    def step(state, action, rng):
        return state, helper(rng) + rng.poisson(3.0), True

    fast, slow = (
        playout.evaluate(playout.Simulator(lambda rng: 0, step, 1), "random", **task).value.mean
        for engine in ("compiled", "interpreted")
        if (task := {"episodes": 50, "seed": 0, "engine": engine, "workers": 1})
    )
    assert fast == slow


def test_a_poisson_count_of_zero_comes_as_seldom_as_in_numpy():
    def counts(rng, mean):
        return rng.poisson(mean, 200_000)

    for mean in (0.0, 0.3, 9.9, 10.0, 3000.5):
        assert (when_compiled(counts, mean) == counts(RandomStream().rng, mean)).all()


def test_so_does_a_negative_binomial_one():
    def counts(rng):
        return rng.negative_binomial(100, 100 / 112, 1_000_000)

    assert (when_compiled(counts) == counts(RandomStream().rng)).all()


def test_reseeding_sets_the_whole_state():
    stream = RandomStream()
    stream.rng.integers(5)  # It leaves half a draw behind.
    stream.reseed(7)
    state = stream.rng.bit_generator.state
    assert (state["state"]["state"].tolist(), state["has_uint32"]) == (stream.words[:4].tolist(), 0)
    fresh = RandomStream()
    fresh.reseed(7)
    assert draws(stream.rng) == draws(fresh.rng)


def test_a_parameter_is_refused_exactly_where_numpy_refuses_it():
    """Here the checks run as plain Python, since compiling them all takes long."""
    values = (-1, -0.0, 0, 1, 2, 0.5, 1.5)
    for name, (parameters, condition) in draws_module._DISTRIBUTIONS.items():
        names = [parameter.partition("=")[0] for parameter in parameters.split(", ")]
        for given in itertools.product(values, repeat=len(names)):
            scope = vars(draws_module) | dict(zip(names, given, strict=True)) | {"whole": float}
            try:
                getattr(RandomStream().rng, name)(**{key: scope[key] for key in names})
            except ValueError:
                assert not eval(condition, scope), (name, given)
            else:
                assert eval(condition, scope), (name, given)


def test_every_distribution_that_numba_has_is_checked():
    has_none = {"random", "standard_normal", "standard_exponential", "standard_cauchy"}
    prefix = "NumPyRandomGeneratorType_"
    numbas = {name.removeprefix(prefix) for name in vars(generator_methods) if prefix in name}
    others = {"integers", "shuffle", "permutation", "noncentral_chisquare", "noncentral_f"}
    assert numbas - has_none - others == set(draws_module._DISTRIBUTIONS)
