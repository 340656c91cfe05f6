"""From a source to a checked, coded log."""

import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from playout.core.arrays import Floats
from playout.core.bins import Edges
from playout.core.episodes import ENDED, STOPPED, Episodes
from playout.core.errors import InputError
from playout.core.label_rows import LabelRows
from playout.core.spaces import CLOCK, Space
from playout.envs.observation_names import KNOWN_STATE_COLUMNS
from playout.files.cells import scalar_text
from playout.files.frames import state_column
from playout.files.numbers import as_numbers
from playout.logs.checks.boundaries import (
    merged_episodes,
    split_by_file,
    unmarked_cuts,
    unused_flags,
)
from playout.logs.checks.extra_rows import refuse_totals, repeated_rows
from playout.logs.checks.missing_rows import gaps_in_states, gaps_in_steps
from playout.logs.coding import combined, dense
from playout.logs.columns.allowed import read_allowed
from playout.logs.columns.bins import binned
from playout.logs.columns.labels import read_labels
from playout.logs.columns.rewards import read_log_probabilities, read_rewards
from playout.logs.columns.states import read_states
from playout.logs.columns.steps import calendar
from playout.logs.episodes.groups import read_groups
from playout.logs.episodes.guessed_roles import with_fitting_roles, with_timestamp_as_step
from playout.logs.episodes.layout import Layout, lay_out
from playout.logs.episodes.overlap import without_overlap
from playout.logs.episodes.weights import possible_weights, with_weights
from playout.logs.formats.opening import read_sheet
from playout.logs.log import NO_WINDOW, Log
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet, may_be_flag, may_be_probability


def read(source: Any, roles: Roles, bins: Any = None) -> Log:
    sheet = read_sheet(source, roles)
    name, *other_files = sheet.files
    if other_files:
        name += f" and {len(other_files)} more"
    if sheet.frame.is_empty():
        raise InputError(f"{name} has no rows. A log has a row for each step.")
    refuse_totals(sheet)
    sheet = with_timestamp_as_step(without_overlap(with_fitting_roles(sheet)))
    layout = _without_clock(lay_out(sheet))
    clock = layout.sheet.roles.get("state") != sheet.roles.get("state")
    sheet = layout.sheet
    state = sheet.roles.get("state", [])

    with_bins, edges, own = (sheet, (), []) if bins is None else binned(sheet, bins)
    with ThreadPoolExecutor(1) as thread:  # It codes the states while this one does the rest.
        coding = thread.submit(read_states, with_bins, state)
        cut_rows = layout.last & np.repeat(layout.cut, layout.lengths)
        rewards, unseen, outcomes = read_rewards(sheet, cut_rows)
        log_probabilities = read_log_probabilities(sheet)
        actions, members = read_labels(sheet, sheet.roles["action"])
        states, labels = coding.result()

    doubted = dict(possible_weights(layout))
    endings = np.where(layout.cut, np.int8(STOPPED), np.int8(ENDED))
    cautions = (
        *sheet.cautions,
        *gaps_in_steps(layout),
        *gaps_in_states(layout),
        *repeated_rows(layout),
        *merged_episodes(layout),
        *split_by_file(layout, states),
        *unmarked_cuts(layout, rewards),
        *unused_flags(layout),
        *doubted.values(),
    )
    unread = [] if state or "state" in roles.named else sheet.unused
    space = replace(_state_space(sheet, len(labels.categories)), edges=edges)
    groups, grouped_by = read_groups(layout)
    log = Log(
        name,
        state_space=space,
        action_space=Space.listing(members),
        labels=labels,
        episodes=Episodes(states, actions, rewards, layout.bounds, endings, NO_WINDOW),
        log_probabilities=log_probabilities,
        notes=(*sheet.notes, *_notes_on_columns(sheet, unread, labels, space)),
        timed=not roles.one_step or layout.steps is not None,
        cautions=cautions,
        unread=tuple(sheet.spellings[name] for name in unread),
        unused=_unused(sheet, grouped_by, doubted),
        outcomes=outcomes,
        unbinned=_unbinned(labels.take(states), edges, own) if own else None,
        groups=groups,
        grouped_by=grouped_by,
        unrewarded=unseen[layout.last] if unseen.any() else None,
    )
    log = with_weights(_with_allowed(_with_adjust(log, sheet), sheet), layout)
    return log.with_clock() if clock else log


def _without_clock(layout: Layout) -> Layout:
    """Leave out a state column `clock` that holds each step's number, as `record` writes it."""
    sheet, state = layout.sheet, layout.sheet.roles.get("state", [])
    if CLOCK not in state or len(state) == 1:
        return layout
    steps = np.arange(len(layout.last)) - np.repeat(layout.bounds[:-1], layout.lengths)
    if not np.array_equal(as_numbers(scalar_text(sheet.frame[CLOCK])), steps):
        return layout
    sheet = sheet.with_role("state", [name for name in state if name != CLOCK])
    return replace(layout, sheet=replace(sheet, frame=sheet.frame.drop(CLOCK)))


def _unbinned(binned: LabelRows, edges: Edges, own: list[Floats]) -> LabelRows:
    binned.values[:, np.flatnonzero(list(map(bool, edges)))] = np.column_stack(own)
    return binned


def _unused(sheet: Sheet, grouped_by: str, doubted: Collection[str]) -> dict[str, pl.Series]:
    names = [name for name in sheet.unused if name not in doubted]
    if "group" in sheet.roles and not grouped_by:
        names += sheet.roles["group"]
    return {sheet.spellings[name]: sheet.frame[name] for name in names}


def _with_adjust(log: Log, sheet: Sheet) -> Log:
    state, known = sheet.roles.get("state", []), {}
    for name in sheet.roles.get("adjust", ()):
        if name not in state:
            known[name] = calendar(sheet.frame[name]) or {"": sheet.frame[name]}
    if 2 * len(log.labels) > len(log.episodes.states):
        # A policy is shown a time as it was written, but as a name that never repeats it tells
        # the models nothing.
        for name in state:
            if times := calendar(sheet.frame[name]):
                known[name] = {suffix or " (date)": cells for suffix, cells in times.items()}
                note = (
                    f"The models use the date and hour of {sheet.spellings[name]}. For a learned "
                    "policy to use them too, give each as a state column of numbers."
                )
                log = replace(log, notes=(*log.notes, note))
    if not known:
        return log
    parts, columns = [], []
    for name, readings in known.items():
        for suffix, cells in readings.items():
            codes, labels = read_states(sheet.with_columns(cells), [name])
            parts.append(labels.take(codes))
            spelling, count = sheet.spellings[name] + suffix, len(labels.categories)
            columns += [spelling] if count == 1 else [f"{spelling}_{n}" for n in range(count)]
    return replace(log, adjust=LabelRows.joined(parts), adjust_columns=tuple(columns))


def _with_allowed(log: Log, sheet: Sheet) -> Log:
    """Put the legal actions with the states. A state that has several sets of them is split."""
    if "allowed" not in sheet.roles:
        return log
    try:
        sets, masks, members = read_allowed(sheet, log.episodes.actions, log.action_space.members)
    except InputError:
        if "allowed" in sheet.asked.named or not may_be_flag(sheet.cells("allowed")):
            raise
        note = f"The column {sheet.spelling('allowed')} was not used, because it lists no actions."
        return replace(log, notes=(*log.notes, note))
    log = log.with_actions(Space.listing(members))
    codes, rows = dense(combined([log.episodes.states, sets]))
    labels = replace(log.labels.take(log.episodes.states[rows]), masks=masks[sets[rows]])
    episodes = replace(log.episodes, states=codes)
    return replace(log, labels=labels, episodes=episodes, listable=len(labels) == len(log.labels))


def _state_space(sheet: Sheet, parts: int) -> Space:
    names = sheet.roles.get("state", ["state"])
    if parts != len(names):
        return Space.open([f"state_{part}" for part in range(parts)])
    # The usual names read the same in any letter case; the user's own keep their spelling.
    usual = [re.fullmatch(r"state(_[0-9]+)?", name) for name in names]
    if all(usual) or tuple(name for name in names if name != CLOCK) in KNOWN_STATE_COLUMNS:
        return Space.open(names)
    return Space.open([state_column(sheet.spellings[name]) for name in names])


def _notes_on_columns(
    sheet: Sheet, unread: Sequence[str], labels: LabelRows, space: Space
) -> Iterator[str]:
    """Say how the rewards were read, and point at columns that may have a role."""
    if "cost" in sheet.roles and "reward" in sheet.roles:
        yield f"The reward is {sheet.spelling('reward')} less {sheet.spelling('cost')}."
    elif "cost" in sheet.roles:
        yield f"The reward is the negative of {sheet.spelling('cost')}."
    if gaps := list(compress(space.columns, np.isnan(labels.values).sum(axis=0))):
        yield f"Some states have a missing cell, in {', '.join(gaps[:10])}. Their rows were kept."
    if unread and "adjust" not in sheet.roles:
        yield (
            "The log has no state column, so all its rows are in one state. If the state is among "
            f"{', '.join(sheet.spellings[name] for name in unread[:10])}, pass --column state=NAME."
        )
    if not {"probability", "log_probability"} & {*sheet.roles, *sheet.asked.named}:
        for name, spelling in sheet.spellings.items():
            if name not in sheet.used and may_be_probability(name):
                yield (
                    f"The column {spelling} was not used. If it holds each action's probability, "
                    f"pass --column probability={spelling}."
                )
