"""From whatever was given as POLICY to a `Policy`."""

import math
import operator
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import EnumMeta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from playout.core.errors import InputError, warn
from playout.core.labels import Label, as_label, plain_name, spell
from playout.core.spaces import ANYTHING, CLOCK, Space
from playout.envs import stick
from playout.options.readers import literal
from playout.options.shared import PlayOptions, ResultOptions, TaskOptions
from playout.options.verbs import POLICY_FORMS, CompareOptions
from playout.policies.acting import is_listed
from playout.policies.answers import action_codes, read_answer
from playout.policies.base import Policy
from playout.policies.clocks import IgnoringClock, without_clock
from playout.policies.direct import DirectPolicy
from playout.policies.fitted import FittedPolicy
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import FunctionPolicy
from playout.policies.models import has_predict, policy_of
from playout.policies.named import NamedPolicy
from playout.policies.network import NetworkPolicy
from playout.policies.planners import KINDS, Request, TreeRequest, typed_request
from playout.policies.reading import open_policy_file, read_policy_file, read_policy_frame
from playout.policies.stable_baselines import Trained, load_model, saved_model_files
from playout.policies.table import NO_TABLE, PolicyTable
from playout.results.findings import Findings
from playout.results.formats import POLICY, RECORD, read_folder, saved_policy
from playout.simulators.objects import survey
from playout.sources.base import OpenedSource
from playout.user_code.loading import attribute, load_module, name_of, sharing
from playout.user_code.seeding import seeded

ALWAYS = "always:"

Playing = TypeVar("Playing", bound=PlayOptions)


def policy_names(options: TaskOptions) -> list[str]:
    """Give a name to each of the run's policies, and last to any behavior policy."""
    names = list(map(policy_name, options.all_policies))
    if isinstance(options, CompareOptions):
        count, sizes = len(options.policies), options.sizes
        own = map(str, options.policy) if isinstance(options.policy, Mapping) else names[:count]
        names[:count] = distinct_names([name for name in own for _ in range(sizes.get(name) or 1)])
    return names


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number those that share a name."""
    counts = Counter(names)
    return [f"{name} (#{n})" if counts[name] > 1 else name for n, name in enumerate(names, 1)]


class GivenPolicies(NamedTuple):
    targets: list[Policy]
    behavior: Policy | None

    @classmethod
    def read(
        cls,
        options: TaskOptions,
        given: Sequence[Any],
        states: Space,
        actions: Space,
        on: OpenedSource | None = None,
    ) -> "GivenPolicies":
        """`given` is the options' `all_policies`, or what those have been found to name."""
        policies = [
            replace(_policy(one, states, actions, options, on), name=name)
            for one, name in zip(given, policy_names(options), strict=True)
        ]
        count = len(options.policies)
        return cls(policies[:count], policies[count] if policies[count:] else None)

    @classmethod
    def for_source(cls, options: TaskOptions, opened: OpenedSource) -> "GivenPolicies":
        given = [_with_file_loaded(one, opened) for one in options.all_policies]
        with sharing(opened.enums):
            return cls.read(options, given, *opened.spaces, opened)


def opponent_for(options: PlayOptions, opened: OpenedSource) -> Policy:
    found, name = _with_file_loaded(options.opponent, opened), policy_name(options.opponent)
    with sharing(opened.enums):
        return replace(_policy(found, *opened.spaces, options, opened), name=name)


def _with_file_loaded(given: Any, opened: OpenedSource) -> Any:
    return located_for(given, opened) if ".py:" in str(_path(given)) else given


def policy_name(given: Any) -> str:
    if isinstance(given, Findings):
        return f"from {given.verb}"
    if isinstance(given, Request):
        base = policy_name(given.base)
        return f"{given.prefix}{given.playouts}{'' if base == 'random' else ':' + base}"
    return str(given) if isinstance(given, str | os.PathLike) else name_of(given)


def located(given: Any, states: Space, actions: Space) -> Any:
    """Load what a policy names. Text is given back only if it is a built-in policy's word."""
    if path := _path(given):
        text, given = str(given), _find(str(given), path, states, actions)
        if isinstance(given, str):
            raise InputError(f"{text} is text, not a policy. Give {POLICY_FORMS}.")
    given = _unwrapped(given)
    given = given.request if isinstance(given, DirectPolicy) and given.request else given
    if isinstance(given, NamedPolicy):
        if states.clock and given.values and not given.state_space.clock:
            raise InputError(
                f"The rule {given.reference.name} was tuned without --clock, and here its "
                "observations would hold the clock. Tune it with --clock, or run it apart."
            )
        return located(given.given(), states, actions)
    if isinstance(given, PolicyTable) and given.is_blank:
        raise InputError(NO_TABLE)
    return read_policy_frame(given, states, actions) if hasattr(given, "columns") else given


def located_for(given: Any, opened: OpenedSource) -> Any:
    """A policy in the source's own file must see the problem that was drawn there."""
    with seeded(opened.seed, "loading"), sharing(opened.enums):
        return _with_same_enums(located(given, *opened.spaces), opened.enums)


def _with_same_enums(given: Any, enums: Sequence[type]) -> Any:
    """A file that is run twice makes each Enum twice, and the two never compare equal."""
    names = {one.__qualname__ for one in enums}
    for one in survey(given).values if enums else ():
        if isinstance(one, EnumMeta) and one.__qualname__ in names and one not in enums:
            raise InputError(
                f"The policy and the simulator each have their own {one.__name__}, whose members "
                "are never equal. Give both as objects from one import, or both as module:name."
            )
    return given


def _check_order(given: Policy, states: Space, actions: Space) -> None:
    """A table or a network holds positions, which must still stand for the same things."""
    pairs = [(given.action_space.names, actions.names)]
    pairs += zip(_members(given.state_space.form), _members(states.form), strict=False)
    if isinstance(given, NetworkPolicy) and states.form[0] == "dict":
        pairs.append((given.state_space.columns, states.columns))
    for old, new in pairs:
        is_same_kind = set(old) <= set(new) or set(new) <= set(old)
        if is_same_kind and any(map(operator.ne, old, new)):
            raise InputError(
                f"The policy was made for the order {', '.join(old)}, and the source has "
                f"{', '.join(new)}. Put them back in that order, or learn the policy again."
            )


def _members(form: Any) -> list[Any]:
    """List the names in each Enum of a space's form."""
    if not isinstance(form, list | tuple):
        return []
    is_enum = len(form) == 2 and form[0] == "enum"
    return [tuple(form[1])] if is_enum else [names for part in form for names in _members(part)]


def made_policy(given: Any) -> Policy | None:
    """Give the policy that Playout made, if one is given or named, to learn what it was made for.

    This runs no code of the user's, and reads no table's rows, so it needs no source.
    """
    if path := _path(given):
        return saved_policy(path.parent if path.name in (RECORD, POLICY) else path)
    given = _unwrapped(given)
    if isinstance(given, Request):
        return made_policy(given.base)
    return given if isinstance(given, PolicyTable | DirectPolicy) else None


def policy_columns(given: Any) -> Sequence[str]:
    """Give the columns of a table or of a rule from a log, and none for another kind of policy."""
    path = _path(given)
    is_table = path and os.path.isfile(path) and path.name != RECORD and path.suffix != ".py"
    if path and is_table and not saved_model_files(given):
        return open_policy_file(path).header
    if isinstance(made := made_policy(given), PolicyTable | FittedPolicy):
        return made.state_space.columns
    return list(map(str, getattr(given, "columns", ())))


def with_policy_bins(options: Playing) -> Playing:
    """Where no bins were given, take those of the first policy that was learned with some."""
    if options.bins is not None:
        return options
    spaces = (one.state_space for one in map(made_policy, options.all_policies) if one is not None)
    return replace(options, bins=next((space for space in spaces if space.edges), None))


def brings_clock(*policies: Any) -> bool:
    """Say whether any of these policies is a table that has the step's number in its states."""
    return any(
        CLOCK in map(plain_name, policy_columns(given)) if made is None else made.state_space.clock
        for given, made in zip(policies, map(made_policy, policies), strict=True)
    )


def _path(given: Any) -> Path | None:
    """Read text as a file's name, unless it is a built-in policy's word."""
    if isinstance(given, str):
        word = given.strip().lower()
        if word == "random" or word.startswith((stick.PREFIX, ALWAYS, *KINDS)):
            return None
    return Path(os.path.expanduser(given)) if isinstance(given, str | os.PathLike) else None


def _unwrapped(given: Any) -> Any:
    """Give a result's policy, or a built-in policy's word in its one spelling."""
    if not isinstance(given, str):
        return given.policy if isinstance(given, Findings) else given
    kind, colon, argument = given.strip().partition(":")
    word = kind.lower() + colon + argument
    return typed_request(word) if word.startswith(tuple(KINDS)) else word


def _has_clock(table: Any, states: Space) -> bool:
    """Say whether a table has an entry for each time, where the states have a clock."""
    if isinstance(table, PolicyTable):
        return len(table.state_space.columns) >= len(states.columns)
    try:
        if isinstance(table, Mapping):
            return any(len(as_label(state)) >= len(states.columns) for state in table)
        return bool(states.low and _by_position(table, states))
    except ValueError:
        return False


def _policy(
    given: Any, states: Space, actions: Space, options: TaskOptions, on: OpenedSource | None
) -> Policy:
    if actions is ANYTHING:
        given = _for_model(given)
    given = _with_same_enums(located(given, states, actions), on.enums if on else ())
    if on and isinstance(given, PolicyTable | NetworkPolicy):
        _check_order(given, states, actions)
    if isinstance(given, Request):
        return _planner(given, options, on)
    if isinstance(given, str):
        return _built_in(given, states, actions)
    if isinstance(given, PolicyTable) and given.follows_rules and not given.state_space.edges:
        assert given.rules is not None
        given = replace(FittedPolicy.of(given.rules, given.masked), provenance=given.provenance)
    if isinstance(given, FittedPolicy):
        return given.restated(states, actions, on is not None and on.masked)
    if isinstance(given, NetworkPolicy):
        if on is None:  # On a log it is asked about each state, as any function is.
            return FunctionPolicy(states, actions, given)
        return given.restated(states, actions, on.masked)
    if _is_model(given) or (callable(given) and not isinstance(given, PolicyTable)):
        return policy_of(given, states, actions, on.statistics if on else None)
    if not states.discrete or not is_listed(actions):
        raise InputError(
            "A policy table needs discrete states and actions. Give a function, or --bins if only "
            "the states are continuous."
        )
    if states.clock and not _has_clock(given, states):
        return IgnoringClock(states, actions, _as_table(given, without_clock(states), actions))
    return _as_table(given, states, actions)


def _is_model(given: Any) -> bool:
    return isinstance(given, Trained) or has_predict(given)


def _planner(request: Request, options: TaskOptions, on: OpenedSource | None) -> Policy:
    from playout.control.tree_search.policy import SearchPolicy  # It loads the compiler.

    if on is None or on.model is None:
        raise InputError(
            "A planner plays on from the current state, which needs a playout.Simulator or Game, "
            "or a single Gymnasium environment. Write the task as one, or use `learn`."
        )
    states, actions = on.spaces
    if not is_listed(actions):
        raise InputError(
            "A planner tries each action in turn, so it needs a count or list of them."
        )
    base = _policy(request.base, states, actions, options, on)
    returns = options if isinstance(options, ResultOptions) else ResultOptions(options.source)
    task = on.horizon, returns.discount, returns.average
    policy = SearchPolicy(
        states,
        actions,
        request.playouts,
        isinstance(request, TreeRequest),
        replace(base, name=policy_name(request.base)),
        on.model(),
        *task,
        request=request,
        legal=on.legal,
        masked=on.masked,
    )
    if policy.obstacle:
        warn(f"Planning as plain Python. {policy.obstacle}.")
    return policy


def _for_model(given: Any) -> Any:
    """Give the function, or the object with `predict`, that is to act in a model."""
    if isinstance(given, FittedPolicy) or not policy_columns(given):
        given = located(given, ANYTHING, ANYTHING)
        if isinstance(given, str) and given.startswith(ALWAYS):
            action = literal(given.removeprefix(ALWAYS).strip())
            return lambda observation: action
        if isinstance(given, FittedPolicy):
            return lambda observation: given(observation)
        if callable(given) or _is_model(given):
            return given
    raise InputError(
        "A Model does not list its actions or states, so it cannot take `random`, a planner or "
        "a table. Give a function of the observation, or of that and `rng`."
    )


def _built_in(word: str, states: Space, actions: Space) -> Policy:
    if word.startswith(stick.PREFIX):
        return stick.StickPolicy.of(word, states, actions)
    if word == "random":
        return FixedPolicy(states, actions)
    return FixedPolicy.always(states, actions, word.removeprefix(ALWAYS).strip())


def _find(text: str, path: Path, states: Space, actions: Space) -> Any:
    if files := saved_model_files(text):
        return load_model(*files)
    if text and os.path.isdir(path):
        return read_folder(path)["policy"]
    if path.suffix.lower() == ".py":
        raise InputError(f"Name the function in that file, as in {text}:policy.")
    if text and os.path.exists(path):
        if path.name == RECORD:
            return read_folder(path.parent)["policy"]
        return read_policy_file(path, states, actions)
    where, _, name = text.rpartition(":")
    if not where or not name.replace(".", "").isidentifier():
        raise InputError(f"There is no policy or file called {text!r}. Give {POLICY_FORMS}.")
    return attribute(load_module(where), where, name)


def _as_table(given: Any, states: Space, actions: Space) -> PolicyTable:
    if isinstance(given, PolicyTable):
        return _restated(given, states, actions)
    if isinstance(given, Mapping):
        entries = {_label(state, states): entry for state, entry in given.items()}
    elif isinstance(given, list | tuple | np.ndarray) and states.low:
        entries = _by_position(given, states)
    else:
        raise InputError(
            f"{given!r:.60} is not a policy. Give a function, a mapping or {POLICY_FORMS}."
        )
    rows = [read_answer(entry, state, actions) for state, entry in entries.items()]
    return PolicyTable(states, actions, list(entries), np.array(rows).reshape(-1, actions.size))


def _by_position(given: Any, states: Space) -> dict[Label, Any]:
    """Read nested lists or an array, with an axis for each part of the state."""
    shape = tuple(high - low + 1 for low, high in zip(states.low, states.high, strict=True))
    entries = [given.tolist() if isinstance(given, np.ndarray) else given]
    for size in shape:
        if not all(isinstance(entry, list | tuple) and len(entry) == size for entry in entries):
            raise InputError(
                f"A policy given as an array needs an entry for every state: the shape {shape}, "
                "with one more axis for probabilities."
            )
        entries = [inner for entry in entries for inner in entry]
    return dict(zip(states.members, entries, strict=True))


def _restated(policy: PolicyTable, states: Space, actions: Space) -> PolicyTable:
    """Restate a policy in a source's spaces."""
    if policy.state_space.edges != states.edges and policy.state_space.edges:
        raise InputError("The policy was made with other bins. Leave --bins out to use its own.")
    table = np.zeros((len(policy), actions.size))
    for column, code in enumerate(action_codes(policy.action_space, actions)):
        table[:, code] += policy.table[:, column]
    theirs, ours = ([plain_name(n) for n in s.columns] for s in (policy.state_space, states))
    labels = policy.labels
    if theirs != ours and sorted(theirs) == sorted(ours):
        labels = [tuple(label[theirs.index(name)] for name in ours) for label in labels]
    wider = states
    if states.clock and states.high:  # The policy may have been made for a longer horizon.
        wider = replace(states, high=(*states.high[:-1], math.inf))
    labels = [_label(label, wider) for label in labels]
    kept: dict[str, Any] = {"rules": policy.rules, "provenance": policy.provenance}
    return PolicyTable(states, actions, labels, table, policy.visits, policy.elsewhere, **kept)


def _label(state: Any, states: Space) -> Label:
    try:
        return states.label(state)
    except ValueError:
        shown = spell(state) if isinstance(state, tuple) else repr(state)
        raise InputError(
            f"The policy lists the state {shown}, and this source's states are {states}. "
            "Give a policy that was made for it."
        ) from None
