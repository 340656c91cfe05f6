"""Reading a sheet's rewards, and the probabilities of its actions."""

import numpy as np

from playout.core.arrays import SLIGHTLY_OFF, Bools, Floats
from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError
from playout.logs.sheet import Sheet

_SIGNS = {"reward": 1, "cost": -1}


def read_rewards(sheet: Sheet, may_be_unseen: Bools) -> tuple[Floats, Bools, dict[str, Floats]]:
    """Give the rewards less any costs, marks for the missing ones, and the columns by name."""
    roles = [role for role in _SIGNS if role in sheet.roles]
    read = [_amounts(sheet, sheet.column(role), may_be_unseen) for role in roles]
    each, missing = zip(*read, strict=True)
    if roles == ["reward"]:
        return each[0], missing[0], {}
    net = np.dot([_SIGNS[role] for role in roles], each) + 0.0
    return net, np.any(missing, axis=0), dict(zip(map(sheet.spelling, roles), each, strict=True))


def _amounts(sheet: Sheet, name: str, may_be_unseen: Bools) -> tuple[Floats, Bools]:
    """A missing amount is held as 0."""
    values = sheet.finite_numbers(name, may_be_missing=True)
    sheet.refuse(name, np.abs(values) > LARGEST_REWARD, f"{{}} is larger than {LARGEST_REWARD:g}")
    missing = np.isnan(values)
    if (bad := missing & ~may_be_unseen).any():
        raise InputError(
            f"{sheet.place(int(bad.argmax()))}, column {sheet.spellings[name]}: the cell is empty. "
            "Fill it in; or, if the episode dropped out there, mark the row in a column "
            "`truncated`."
        )
    return np.where(missing, 0.0, values), missing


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
