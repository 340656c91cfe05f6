"""Reading a sheet's rewards, and the probabilities of its actions."""

import numpy as np

from playout.core.arrays import SLIGHTLY_OFF, Bools, Floats
from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError
from playout.logs.sheet import Sheet


def read_rewards(sheet: Sheet, may_be_unseen: Bools) -> tuple[Floats, Bools]:
    """Give the rewards, and mark those that are missing, which are held as 0."""
    name = sheet.column("reward")
    values = sheet.finite_numbers(name, may_be_missing=True)
    sheet.refuse(name, np.abs(values) > LARGEST_REWARD, f"{{}} is larger than {LARGEST_REWARD:g}")
    missing = np.isnan(values)
    if (bad := missing & ~may_be_unseen).any():
        raise InputError(
            f"{sheet.place(int(bad.argmax()))}, column {sheet.spellings[name]}: the cell is empty. "
            "Fill it in; or, if the episode dropped out there, mark the row in a column "
            "`truncated`."
        )
    return np.where(missing, 0.0, values if "reward" in sheet.roles else 0.0 - values), missing


def read_log_probabilities(sheet: Sheet) -> Floats | None:
    if "log_probability" in sheet.roles:
        name = sheet.column("log_probability")
        values = sheet.finite_numbers(name)
        positive = f"{{}} is above 0. For probabilities, use --column probability={name}"
        sheet.refuse(name, values > SLIGHTLY_OFF, positive)
        return np.minimum(values, 0)
    if "probability" not in sheet.roles:
        return None
    name = sheet.column("probability")
    values = sheet.finite_numbers(name)
    negative = f"{{}} is negative. For logarithms, use --column log_probability={name}"
    sheet.refuse(name, values < 0, negative)
    sheet.refuse(name, values == 0, "{} cannot be the probability of an action that was taken")
    sheet.refuse(name, values > 1 + SLIGHTLY_OFF, "{} is not a probability, which is at most 1")
    logs = np.log(values)
    return np.minimum(logs, 0, out=logs)
