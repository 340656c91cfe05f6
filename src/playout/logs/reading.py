"""From a source to a checked, coded log."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.cells import Label, has_text
from playout.core.episodes import ENDED, LARGEST_REWARD, STOPPED, Episodes
from playout.core.errors import InputError
from playout.core.frames import state_column
from playout.core.spaces import MOST_ACTIONS, Space
from playout.envs import blackjack
from playout.logs.binning import binned
from playout.logs.coding import coded
from playout.logs.log import NO_WINDOW, Log
from playout.logs.measures import numbers, refuse
from playout.logs.ordering import lay_out
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet
from playout.logs.tables import read_sheet

MOST_PAIRS = 20_000_000

_ROUNDING = 1e-6


def read(source: Any, roles: Roles, bins: Any = None) -> Log:
    sheet = read_sheet(source, roles)
    name = (
        sheet.files[0]
        if len(sheet.files) == 1
        else f"{sheet.files[0]} and {len(sheet.files) - 1} more"
    )
    if not sheet.frame.height:
        raise InputError(f"{name} has no rows. A log has a row for each step.")
    sheet, edges = (sheet, ()) if bins is None else binned(sheet, bins)
    with ThreadPoolExecutor(1) as helper:
        labelled = helper.map(lambda role: coded(sheet, sheet.roles[role]), ("state", "action"))
        layout, cut = lay_out(sheet, roles.one_step)
        rewards, log_probabilities = _rewards(sheet), _log_probabilities(sheet)
        (states, labels), (actions, members) = labelled
    check_size(name, len(labels), len(members))

    def ordered(column: Any) -> Any:
        # Writable and contiguous, so that each kernel compiles for one kind of array.
        return np.require(column[layout.order], requirements=["C", "W"])

    bounds = np.append(0, np.flatnonzero(layout.last) + 1)
    endings = np.where(cut, np.int8(STOPPED), np.int8(ENDED))
    return Log(
        name,
        replace(_state_space(sheet, labels), edges=edges),
        Space.listing(members),
        labels,
        Episodes(ordered(states), ordered(actions), ordered(rewards), bounds, endings, NO_WINDOW),
        None if log_probabilities is None else ordered(log_probabilities),
        layout.notes + _overlooked(sheet),
        layout.arrival,
    )


def check_size(name: str, states: int, actions: int) -> None:
    if actions > MOST_ACTIONS or states * actions > MOST_PAIRS:
        raise InputError(
            f"{name} has {states:,} states and {actions:,} actions. The limits are "
            f"{MOST_ACTIONS:,} actions, and {MOST_PAIRS:,} for their product. Group them into "
            "fewer, as --bins does, or check --column."
        )


def _rewards(sheet: Sheet) -> Floats:
    (name,) = sheet.roles["reward"]
    values = numbers(sheet, name)
    too_large = (values > LARGEST_REWARD) | (values < -LARGEST_REWARD)
    refuse(sheet, name, too_large, f"{{}} is larger than {LARGEST_REWARD:g}")
    return values


def _log_probabilities(sheet: Sheet) -> Floats | None:
    if "log_probability" in sheet.roles:
        (name,) = sheet.roles["log_probability"]
        values = numbers(sheet, name)
        positive = f"{{}} is above 0. For probabilities, use --column probability={name}"
        refuse(sheet, name, values > _ROUNDING, positive)
        return np.minimum(values, 0)
    if "probability" not in sheet.roles:
        return None
    (name,) = sheet.roles["probability"]
    values = numbers(sheet, name)
    negative = f"{{}} is negative. For logarithms, use --column log_probability={name}"
    refuse(sheet, name, values < 0, negative)
    refuse(sheet, name, values == 0, "{} cannot be the probability of an action that was taken")
    refuse(sheet, name, values > 1 + _ROUNDING, "{} is not a probability, which is at most 1")
    logs = np.log(values)
    return np.minimum(logs, 0, out=logs)


def _state_space(sheet: Sheet, labels: Sequence[Label]) -> Space:
    names, parts = sheet.roles["state"], len(labels[0])
    if parts != len(names):
        return Space.open([f"state_{part}" for part in range(parts)])
    if tuple(names) == blackjack.STATES.columns and not any(map(has_text, labels)):
        return Space.open(names)
    # The usual names read the same in any letter case; the user's own keep their spelling.
    usual = [re.fullmatch(r"state(_[0-9]+)?", name) for name in names]
    return Space.open(names if all(usual) else [state_column(sheet.spellings[n]) for n in names])


def _overlooked(sheet: Sheet) -> tuple[str, ...]:
    """Point at a column that looks like the probabilities, and was not read as such."""
    if {"probability", "log_probability"} & set(sheet.roles):
        return ()
    used = {name for names in sheet.roles.values() for name in names}
    return tuple(
        f"The column {spelling} was not used. If it holds each action's probability, pass "
        f"--column probability={spelling}."
        for name, spelling in sheet.spellings.items()
        if name not in used and re.search("prob|propens|pscore", name)
    )
