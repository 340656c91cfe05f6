"""The roles that a log's columns can play, and which column plays which.

The other names are those of Gymnasium's step, D4RL, d3rlpy, RLlib, Minari and Stable-Baselines3's
buffers, and their near relatives. `prob` is not among them, because in Gymnasium's `info` it is
the chance of the transition. Nor is `propensity`, which is often the chance of one fixed treatment.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.core.spaces import CLOCK
from playout.envs.observation_names import KNOWN_STATE_COLUMNS
from playout.files.frames import BOOKKEEPING, LOG_COLUMNS


@dataclass(frozen=True)
class Role:
    holds: Literal["labels", "amounts", "probabilities", "steps", "flags"]
    """Only labels may take more than one column."""
    names: str
    """The names that it is found by, likeliest first, in their `squeezed` spelling."""
    trusted: bool = False
    """Whether these names settle it. If not, the column is a guess, and its cells must fit."""
    numbered: bool = False
    """Whether columns such as obs_0 and obs_1 are found as its parts."""
    rival: str = ""
    """A log uses either this role or its rival: the one that was named, or else the earlier."""
    option: str = ""
    """For a role that --column does not offer: the role that switches it off."""


DONE, FIRST = "done", "first"
"""Flags for an episode's last row, whether it ended or was cut, and for its first."""

ROLES = {
    "episode": Role(
        "labels",
        "episode episodeid epsid episodeindex episodeidx episodenumber episodenum episodeno epid "
        "trajectoryid trajid episodes",
    ),
    "step": Role(
        "steps",
        "step timestep timesteps stepid stepindex stepidx stepnumber stepnum stepno t steps",
    ),
    "state": Role(
        "labels", "state observation obs states observations", trusted=True, numbered=True
    ),
    "action": Role("labels", "action actions act acts", trusted=True),
    "reward": Role("amounts", "reward rewards rew rews", trusted=True, rival="cost"),
    "probability": Role(
        "probabilities",
        "probability actionprob actionprobability probabilities actionprobs",
        rival="log_probability",
    ),
    "log_probability": Role(
        "probabilities",
        "logprobability actionlogp logprob logprobs logprobabilities logp actionlogprob "
        "actionlogprobs infosactionlogprobs",
        rival="probability",
    ),
    "terminated": Role(
        "flags",
        "terminated terminateds termination terminations terminal terminals isterminated "
        "isterminal",
    ),
    "truncated": Role(
        "flags",
        "truncated truncateds truncation truncations timeout timeouts istruncated istimeout "
        "timedout timelimittruncated infotimelimittruncated infostimelimittruncated censored",
    ),
    "next_state": Role(
        "labels",
        "nextstate nextobservation nextobs newobs nextstates nextobservations newstate obsnext",
        trusted=True,
        numbered=True,
    ),
    "cost": Role("amounts", "cost costs", trusted=True, rival="reward"),
    "group": Role("labels", "group groupid clusterid"),
    # A column that is merely called `weight` or `count` may be a patient's, so it is asked about.
    "weight": Role(
        "amounts",
        "sampleweight sampleweights samplingweight samplingweights surveyweight surveyweights "
        "designweight pweight sampwt samplewt surveywt",
    ),
    "count": Role("amounts", "frequencyweight freqweight fweight"),
    "adjust": Role("labels", "adjust", trusted=True),
    "ignore": Role("labels", "ignore", trusted=True),
    "allowed": Role("labels", "allowed allowedactions legalactions"),
    DONE: Role("flags", "done dones isdone episodedone episodeterminals", option="terminated"),
    FIRST: Role("flags", "episodestart episodestarts isfirst", option="episode"),
}
FLAGS = [name for name, role in ROLES.items() if role.holds == "flags"]
_OFFERED = [name for name, role in ROLES.items() if not role.option]


@dataclass(frozen=True)
class Roles:
    """What is known of the roles before the table is read. All names are plain names."""

    named: Mapping[str, list[str]] = field(default_factory=dict)
    """The user's choices. A role that is named with no column is not looked for."""
    policy_columns: Sequence[str] = ()
    """A policy table's columns. Those that the log has too are its state."""
    one_step: bool = False
    stored_state: Sequence[str] = ()
    """The columns that the source itself calls the state."""

    @classmethod
    def of(cls, columns: Any, policy_columns: Sequence[str], one_step: bool) -> "Roles":
        if not isinstance(columns or {}, Mapping):
            raise InputError(
                f'`columns` takes a mapping such as {{"state": "level"}}: {columns!r}.'
            )
        named = {}
        for role, names in (columns or {}).items():
            role = plain_name(str(role))
            if role not in _OFFERED:
                raise InputError(
                    f"--column has no role {role!r}. The roles: {', '.join(_OFFERED)}."
                )
            named[role] = _listed(names)
            if len(named[role]) > 1 and (ROLES[role].holds != "labels" or role == "allowed"):
                raise InputError(f"--column {role} takes one column's name, not {names!r}.")
        if named.get("reward") and named.get("reward") == named.get("cost"):
            raise InputError("--column names one column as both the reward and the cost.")
        return cls(named, [plain_name(name) for name in policy_columns], one_step)

    def is_header(self, cells: Sequence[str]) -> bool:
        names = list(map(plain_name, cells))

        def has(role: str) -> bool:
            columns = self.named.get(role, _usual_columns(role, names))
            return bool(columns) and columns[0] in names

        return has("action") and (has("reward") or has("cost"))

    def find(self, cells: Sequence[str], file: str) -> dict[str, list[str]]:
        """Give the columns of each role that a header has."""
        header = [plain_name(cell) for cell in cells]
        has = f"It has {', '.join(cell.strip() for cell in cells[:40] if cell.strip())}."
        found = self._by_name(header)
        for role in ("action", "reward"):
            if role not in found and ROLES[role].rival not in found:
                raise InputError(
                    f"{file} has no {role} column. {has} Name it with --column {role}=NAME."
                )
        for role, names in found.items():
            for name in names:
                if header.count(name) != 1:
                    count = f"{header.count(name)} columns" if name in header else "no column"
                    raise InputError(f"{file} has {count} called {name}, for the {role}. {has}")
        for name in found.get("adjust", ()):
            if any(name in found.get(role, ()) for role in ("action", "reward", "cost")):
                raise InputError(
                    f"--column adjust names {name}, which is the action or the reward. Keep it to "
                    "what was known before the action."
                )
        needless = {*FLAGS, "next_state"} - {"truncated"} if self.one_step else set()
        return {role: names for role, names in found.items() if role not in needless}

    def _by_name(self, header: list[str]) -> dict[str, list[str]]:
        """Give out the columns: as named, then by Playout's own names, then by other libraries'."""
        found = dict(self.named)

        def free() -> list[str]:
            taken = {name for names in found.values() for name in names}
            return [name for name in header if name not in taken]

        def is_open(role: str) -> bool:
            return role not in found and not found.get(ROLES[role].rival)

        for role in LOG_COLUMNS:
            if role != "state" and is_open(role) and role in free():
                found[role] = [role]
        if "state" not in found:
            found["state"] = self._state(free(), header)
        if found.get("terminated") and _usual_columns(DONE, found["terminated"]):
            found[DONE], found["terminated"] = found["terminated"], []
        for role in filter(is_open, _OFFERED):
            found[role] = _usual_columns(role, free())
        if "weight" not in self.named and not found["weight"]:  # It may be adjusted for as well.
            found["weight"] = _usual_columns("weight", found["adjust"])
        if "terminated" not in self.named and not (found["terminated"] and found["truncated"]):
            found[DONE] = _usual_columns(DONE, free())
        if "episode" not in self.named and not found["episode"]:
            found[FIRST] = _usual_columns(FIRST, free())
        return {role: names for role, names in found.items() if names}

    def _state(self, free: list[str], header: list[str]) -> list[str]:
        wanted = (name for name in self.policy_columns if name not in BOOKKEEPING)
        spelled = (name if name in free else name.removeprefix("state_") for name in wanted)
        if shared := [name for name in spelled if name in free]:
            return shared
        if self.stored_state and set(self.stored_state) <= set(free):
            return list(self.stored_state)
        recorded = [name for name in _recorded_state(header) if name in free]
        own = _usual_columns("state", [n for n in free if re.fullmatch("state(_[0-9]+)?", n)])
        known = (list(names) for names in KNOWN_STATE_COLUMNS if set(names) <= set(free))
        own = own if own == ["state"] else next(known, own)
        if own and recorded != [*own, CLOCK]:
            return own
        usual = _usual_columns("state", free)
        # Other programs write the layout without probabilities too, with more than the state in it.
        if usual and "probability" not in header and recorded[-1:] != [CLOCK]:
            return usual
        return recorded or usual


def squeezed(name: str) -> str:
    """Keep a plain name's letters and digits, so that `NextState` is `next_state`."""
    return re.sub(r"[\W_]", "", name)


def _recorded_state(header: list[str]) -> list[str]:
    """Give the state's columns if the header is laid out as `record` and `to_frame` do it."""
    for chance in (["probability"], []):
        after = ["action", "reward", *chance, "terminated", "truncated"]
        if header[:2] == ["episode", "step"] and header[-len(after) :] == after:
            return header[2 : -len(after)]
    return []


def _usual_columns(role: str, header: Sequence[str]) -> list[str]:
    """Give the column that has the role's likeliest name, or a state's numbered columns."""
    by_name = {squeezed(name): name for name in reversed(header)}
    if role in header and squeezed(role) in ROLES[role].names.split():
        return [role]
    for usual in ROLES[role].names.split():
        if usual in by_name:
            return [by_name[usual]]
        numbered = [name for name in by_name if re.fullmatch(f"{usual}[0-9]+", name)]
        if numbered and ROLES[role].numbered:
            return [by_name[name] for name in sorted(numbered, key=lambda n: (len(n), n))]
    return []


def _listed(names: Any) -> list[str]:
    if names is None or names == "":
        return []
    if isinstance(names, str):
        names = names.split(",")
    return [plain_name(str(name)) for name in (names if hasattr(names, "__iter__") else [names])]
