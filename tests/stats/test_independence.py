import numpy as np
import pytest
from scipy import stats
from toys import FALSE_ALARM

from playout.stats.independence import Association


def test_the_kernel_agrees_with_its_formulas():
    rng = np.random.default_rng(0)
    (first, second), cells = rng.normal(size=(2, 200)), rng.integers(-1, 3, 200)
    second[cells == 2] = 0.1
    found = Association.of(first, second, cells, 10)
    for cell in (0, 1):
        x, y = (one[cells == cell] - one[cells == cell].mean() for one in (first, second))
        variance = max(x**2 @ y**2, x @ x * y.var())
        assert found.statistics[cell] == pytest.approx((x @ y) ** 2 / variance)
        assert found.effects[cell] == pytest.approx(abs(np.corrcoef(x, y)[0, 1]) * x.std())
    assert found.statistics[2] == 0


@pytest.mark.parametrize("probability", [0.5, 0.01])
def test_unrelated_events_seldom_raise_an_alarm(probability):
    rng, cells, runs = np.random.default_rng(0), np.arange(4000) % 100, 300
    events = (1.0 * (rng.random((2, 4000)) < probability) for _ in range(runs))
    alarms = sum(Association.of(*pair, cells, 30).p_value() < 0.02 for pair in events)
    assert alarms <= stats.binom.isf(FALSE_ALARM, runs, 0.02)


def test_effects_that_cancel_between_cells_are_found():
    (noise, covariate), cells = (
        np.random.default_rng(0).normal(size=(2, 4000)),
        np.arange(4000) % 10,
    )
    residuals = noise + 0.3 * covariate * (-1) ** cells
    assert Association.of(residuals, covariate, cells, 30).p_value() < FALSE_ALARM
