"""A game with an opponent in all seats but one, which makes it a simulator for one player.

A step is that player's turn and all the others' up to its next. The rules are written twice here,
in Python and for the compiler, and the usual replay holds the one against the other.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools
from playout.core.episodes import EARLY, SEAT, reward_of
from playout.core.errors import InputError, SimulatorError, within
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.simulators.acting import compiled_legal, compiled_policy
from playout.simulators.compiling import Compiled, Native, Uncompilable, remembered
from playout.simulators.forms import NO_ACTION, OUTSIDE, UNSOUND, Forms
from playout.simulators.glue import Glue
from playout.simulators.linking import linked_call, merged, renamed
from playout.simulators.simulator import Outcome, Simulator
from playout.simulators.structs import Structs

_LONGEST_WAIT = 100_000
"""The opponent may take so many turns in a row."""


class Position(NamedTuple):
    state: Any
    """The game's. Once that is over, it is the last one in which anybody acted."""
    seat: int
    turns: int
    is_over: bool
    """If a game ends before the player's first turn, its one step only collects the reward."""
    owed: dict[str, float]
    """The sums of the rewards and the measures since the player's last step."""


class Seated(Simulator):
    """Each episode draws the player's seat. The opponent draws from the game's own generator."""

    game: Simulator

    def __init__(self, game: Simulator, opponent: Policy, horizon: int | None) -> None:
        vars(self).update(vars(game), game=game, opponent=opponent, horizon=horizon)
        vars(self).update(is_stepped=game.is_stepped)

    def begin(self, rng: np.random.Generator) -> Position:
        seat = int(rng.random() * self.players)
        with _replayed_by_seed():
            first = self._awaited(Position(self.game.begin(rng), seat, 0, False, {SEAT: seat}), rng)
        is_early = first.is_over or first.owed.get(reward_of(seat))
        return first._replace(owed=first.owed | {EARLY: 1.0}) if is_early else first

    def advance(self, position: Position, action: Any, rng: np.random.Generator) -> Outcome:
        with _replayed_by_seed():
            if not position.is_over:
                position = self._awaited(self._moved(position, action, rng), rng)
        following, paid = position._replace(owed={SEAT: position.seat}), position.owed
        return following, paid[reward_of(position.seat)], position.is_over, paid

    def _moved(self, position: Position, action: Any, rng: np.random.Generator) -> Position:
        state, seat, turns, _, owed = position
        following, _, done, measures = self.game.advance(state, action, rng)
        sums = {name: owed.get(name, 0.0) + number for name, number in measures.items()}
        is_over = done or turns + 1 == self.horizon
        owed = owed | sums | {SEAT: seat}
        return Position(state if done else following, seat, turns + 1, is_over, owed)

    def _awaited(self, position: Position, rng: np.random.Generator) -> Position:
        """Let the opponent play until it is the player's turn."""
        assert self.opponent
        wave = Wave(0, range(1), [0], generator=lambda episode: rng)
        wave.state = lambda *_: self.located(position, 0)
        for _ in range(_LONGEST_WAIT):
            if position.is_over or self.game.seat(position.state) == position.seat:
                return position
            seen = self.game.observation(position.state)
            wave.masks = None if (mask := self.game.mask(seen)) is None else [mask]
            try:
                (action,) = self.opponent.act([seen], wave)
            except InputError as error:
                raise within(error, "In the opponent's turn") from error.__cause__
            position = self._moved(position, action, rng)
        raise InputError(
            f"the opponent took {_LONGEST_WAIT:,} turns in a row. Give the game a `horizon`."
        )

    def shown(self, position: Position) -> Any:
        return self.game.shown(position.state)

    def mask(self, observation: Any) -> Bools | None:
        return self.game.mask(observation)

    def located(self, position: Position, time: int) -> tuple[Any, int]:
        return position.state, position.turns

    def state_in(self, slot: Any, forms: Forms) -> Position:
        counts = int(slot["seat"]), int(slot["turns"]), bool(slot["over"])
        owed = forms.measures_in(slot["owed"].tolist())
        return Position(super().state_in(slot, forms), *counts, owed)

    def forms(self, trial: Sequence[tuple[Any, Any, Any]]) -> Forms:
        forms = self.game.forms([(position.state, *rest) for position, *rest in trial])
        measures = tuple(dict.fromkeys((*forms.measures, EARLY)))
        return replace(forms, measures=measures, is_seated=True)

    def around(self, code: Compiled) -> Compiled:
        """Join the game's code, under other names, with the opponent's and with the waiting."""
        assert self.opponent
        forms = code.forms
        acting = compiled_policy(self.opponent, replace(forms, policy_stream="rng"))
        if acting is None:
            raise Uncompilable("Only a function or a network is compiled as an opponent")
        parts = [
            renamed(code.bitcode, begin="deal", advance="move"),
            renamed(acting.bitcode, act="opponent"),
            remembered(_compile, None, forms, self.horizon).bitcode,
        ]
        if legal := compiled_legal(self, forms):
            parts.append(renamed(legal.bitcode, legal="allowed"))
        return code._replace(bitcode=merged(*parts))


@contextlib.contextmanager
def _replayed_by_seed() -> Iterator[None]:
    """The game's own `replay` would need the opponent's actions too."""
    try:
        yield
    except SimulatorError as error:
        error.advice = "To play up to it again, use the same --seed and --workers 1."
        raise


def _compile(structs: Structs, _: None, forms: Forms, horizon: int | None) -> Native:
    """Write `Seated.begin` and `advance` for a slot. `moving` and `awaiting` follow their helpers.

    The measures begin with a reward for each seat. One that nobody has given is NaN.
    """
    calls = {name: linked_call(name) for name in ("deal", "move", "allowed", "opponent")}
    glue, places = Glue(forms, structs, **calls), range(len(forms.measures))
    seat, early = map(forms.measures.index, (SEAT, EARLY))
    clearing = [*(f"slot.owed[{n}] = math.nan" for n in places), f"slot.owed[{seat}] = slot.seat"]
    moving = ["found = move(slot, 0)", "key = key if slot.done else found", "slot.turns += 1"]
    moving.append(f"slot.over = 1 if slot.done or slot.turns == {horizon or 0} else 0")
    for n in (n for n in places if n != seat):
        moving += [
            f"old, new = slot.owed[{n}], slot.measures[{n}]",
            f"slot.owed[{n}] = new if old != old else old if new != new else old + new",
        ]
    least_key = 0 if forms.shape else OUTSIDE
    awaiting = [
        f"since = slot.turns + {_LONGEST_WAIT}",
        f"while not slot.over and slot.turn != slot.seat and key >= {least_key}:",
        *([f"    if not allowed(slot, 0): return {UNSOUND}"] if forms.mask_size else []),
        "    slot.move = opponent(slot, slot.opponent)",
        f"    if slot.move == {NO_ACTION} or slot.turns == since: raise ValueError('no move')",
        *(f"    {line}" for line in moving),
    ]
    begin = [
        f"slot.seat, slot.turns, slot.over = int(rng.random() * {forms.players}), 0, 0",
        *clearing,
        "key = deal(slot, 0)",
        *awaiting,
        *(
            f"if slot.seat == {n} and abs(slot.owed[{n}]) > 0: slot.owed[{early}] = 1"
            for n in range(forms.players)
        ),
        f"if slot.over: slot.owed[{early}] = 1",
        "slot.reward, slot.done = 0.0, 0",
        "return key",
    ]
    advance = [
        "key, slot.move = 0, slot.action",
        "if not slot.over:",
        *(f"    {line}" for line in moving),
        *awaiting,
        *(f"slot.measures[{n}] = slot.owed[{n}]" for n in places),
        *(f"if slot.seat == {n}: slot.reward = slot.owed[{n}]" for n in range(forms.players)),
        *clearing,
        "slot.done = slot.over",
        "return 0 if slot.over else key",
    ]
    return Native(merged(glue.compile("begin", begin), glue.compile("advance", advance)))
