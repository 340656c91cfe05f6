"""How the states of a named task are laid out in charts. `show` draws whatever is described."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from playout.core.labels import Label, spell
from playout.envs import blackjack
from playout.policies.table import PolicyTable


class Axis(NamedTuple):
    """One part of the state, along a side of a panel."""

    part: int
    title: str
    values: Sequence[Any]
    ticks: Sequence[str]
    """How each of the values is written."""


class Panel(NamedTuple):
    """The states that differ only in two parts. The first row is drawn at the bottom."""

    rows: Axis
    columns: Axis
    title: str = ""
    fixed: Mapping[int, Any] = {}
    """The value of each other part, by its position in the state."""


class Action(NamedTuple):
    code: int
    letter: str
    name: str


class Layout(NamedTuple):
    panels: Sequence[Panel]
    caption: str
    """What the rows and columns are, for text that has no room for the axes' titles."""
    actions: Sequence[Action]
    """In the order of the key."""
    surfaces: Sequence[Panel]
    """The panels over which values are drawn as a surface. Their axes must be numbers."""
    value_range: tuple[float, float]
    """The values that a surface's axis covers at the least."""
    name: Callable[[Label], str] | None = None
    parts: Callable[[Label], dict[str, Any]] | None = None
    """These say a state as a player would: as a whole, and part by part."""


def layout_of(policy: PolicyTable) -> Layout | None:
    """Give the layout of the task that a policy is for, if it has one."""
    states, actions = policy.state_space, policy.action_space
    if not blackjack.is_blackjack(states) or states.edges:
        return None
    words = actions.names or [spell(member) for member in actions.members]
    try:  # A log may use the same column names for something else.
        codes = [blackjack.ACTIONS.code(action) for action in words]
        for label in policy.labels:
            blackjack.STATES.label(label)
    except ValueError:
        return None
    own = [
        action._replace(code=codes.index(action.code))
        for action in BLACKJACK.actions
        if action.code in codes
    ]
    return BLACKJACK._replace(actions=own)


def action_names(state_columns: Sequence[str]) -> Sequence[str]:
    """Give the words for the actions of the task whose states have these columns, if any."""
    return blackjack.ACTIONS.names if tuple(state_columns) == blackjack.STATES.columns else ()


def _hand(state: Label) -> str:
    total, dealer, ace = state
    upcard = {1: "an ace", 8: "an 8"}.get(dealer, f"a {dealer}")
    return f"{'soft' if ace else 'hard'} {total} against {upcard}"


def _hand_parts(state: Label) -> dict[str, Any]:
    total, dealer, ace = state
    upcard = "A" if dealer == 1 else dealer
    return {"hand": "soft" if ace else "hard", "total": total, "dealer": upcard}


def _hands(title: str, lowest_total: int, ace: int) -> Panel:
    totals = range(lowest_total, 22)
    player = Axis(0, "Player sum", totals, list(map(str, totals)))
    dealer = Axis(1, "Dealer showing", range(1, 11), ["A", *map(str, range(2, 11))])
    return Panel(player, dealer, title, {2: ace})


BLACKJACK = Layout(
    panels=[_hands("Soft (usable ace)", 12, ace=1), _hands("Hard", 4, ace=0)],
    caption="the player's total by the dealer's card",
    actions=[Action(blackjack.HIT, "H", "hit"), Action(1 - blackjack.HIT, "S", "stick")],
    # As in Sutton and Barto's figure 5.1, these are the totals at which a hit can go bust.
    surfaces=[_hands("Soft (usable ace)", 12, ace=1), _hands("Hard", 12, ace=0)],
    value_range=(-1, 1),
    name=_hand,
    parts=_hand_parts,
)
