"""Reading a sheet's rewards, and the probabilities of its actions."""

import numpy as np

from playout.core.arrays import Floats
from playout.core.episodes import LARGEST_REWARD
from playout.logs.sheet import Sheet

_ROUNDING = 1e-6


def read_rewards(sheet: Sheet) -> Floats:
    """Give NaN for a reward that is missing."""
    name = sheet.column("reward")
    values = sheet.numbers(name, may_be_missing=True)
    too_large = (values > LARGEST_REWARD) | (values < -LARGEST_REWARD)
    sheet.refuse(name, too_large, f"{{}} is larger than {LARGEST_REWARD:g}")
    return values if "reward" in sheet.roles else 0.0 - values


def read_log_probabilities(sheet: Sheet) -> Floats | None:
    if "log_probability" in sheet.roles:
        name = sheet.column("log_probability")
        values = sheet.numbers(name)
        positive = f"{{}} is above 0. For probabilities, use --column probability={name}"
        sheet.refuse(name, values > _ROUNDING, positive)
        return np.minimum(values, 0)
    if "probability" not in sheet.roles:
        return None
    name = sheet.column("probability")
    values = sheet.numbers(name)
    negative = f"{{}} is negative. For logarithms, use --column log_probability={name}"
    sheet.refuse(name, values < 0, negative)
    sheet.refuse(name, values == 0, "{} cannot be the probability of an action that was taken")
    sheet.refuse(name, values > 1 + _ROUNDING, "{} is not a probability, which is at most 1")
    logs = np.log(values)
    return np.minimum(logs, 0, out=logs)
