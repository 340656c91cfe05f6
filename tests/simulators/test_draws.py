import itertools

import numpy as np
from numba import njit
from numba.np.random import generator_methods

from playout.simulators import draws as draws_module
from playout.simulators.draws import generator_at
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
            rng.integers(200, dtype=np.uint8) * 2,
        ]
    return found


def when_compiled(function, *arguments):
    inner, stream = njit(function), RandomStream()
    outer = njit(lambda words, *given: inner(generator_at(words.ctypes.data), *given))
    return outer(stream.words, *arguments)


def test_compiled_draws_are_numpys():
    assert when_compiled(draws) == draws(RandomStream().rng)


def test_a_poisson_count_of_zero_comes_as_seldom_as_in_numpy():
    def counts(rng, mean):
        return rng.poisson(mean, 200_000)

    for mean in (10.0, 3000.5):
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
