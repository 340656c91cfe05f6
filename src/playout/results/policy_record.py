"""The policies that `result.json` holds, as plain numbers and text, since they are no tables."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from playout.core.spaces import Space
from playout.policies.base import Policy, Provenance
from playout.policies.fitted import FittedPolicy
from playout.policies.named import NamedPolicy, Reference
from playout.policies.network import Architecture, NetworkPolicy
from playout.policies.network_kernel import GROUP
from playout.policies.table import PolicyTable
from playout.results.as_json import jsonable
from playout.results.rules_record import read_rules, rules_record
from playout.results.schema import check_types

_NETWORK_TYPES = {
    **dict.fromkeys(("centre", "scale"), list[float]),
    **dict.fromkeys(("first", "second"), list[list[float]]),
    "scores": bool,
}
_SPACE_TYPES = {
    **dict.fromkeys(("columns", "names"), list[str]),
    **dict.fromkeys(("low", "high"), list[float | None]),
    "form": list[Any],
    "clock": bool,
}


def policy_record(policy: Policy) -> dict[str, Any]:
    """Give the further keys of the result's `policy`, if it needs any."""
    if isinstance(policy, FittedPolicy | PolicyTable):
        kept: dict[str, Any] = {"rules": policy.rules and rules_record(policy.rules)}
        kept["provenance"] = policy.provenance and asdict(policy.provenance)
        return {key: value for key, value in kept.items() if value}
    if isinstance(policy, NetworkPolicy):
        shape = policy.architecture
        first, second = shape.layers(policy.weights)
        arrays = {"centre": shape.centre, "scale": shape.scale, "first": first, "second": second}
        record = {"network": jsonable(arrays | {"scores": shape.scores})}
    elif isinstance(policy, NamedPolicy):
        # A choice such as a function or a tuple does not come back from JSON as it was.
        lost = policy.reference.lost or repr(jsonable(policy.values)) != repr(policy.values)
        reference = Reference(policy.reference.name, lost=True) if lost else policy.reference
        record = {"reference": asdict(reference)}
    else:
        return {}
    spaces = {"observations": policy.state_space, "actions": policy.action_space}
    return record | {name: _space_record(space) for name, space in spaces.items()}


def read_policy_record(result: Mapping[str, Any]) -> Policy | None:
    """Give the policy in a result's record, unless that is a table. Raises ValueError."""
    record, masked = result["policy"], result.get("masked") is True
    if "rules" in record and not record["states"]:
        policy = FittedPolicy.of(read_rules(record["rules"]), masked)
        return replace(policy, provenance=read_provenance(record))
    if "observations" not in record:
        return None
    states, actions = _space(record["observations"]), _space(record["actions"])
    if "reference" in record:
        check_types(record, {"reference": Reference})
        return NamedPolicy(states, actions, Reference(**record["reference"]), result["parameters"])
    network = record["network"]
    check_types(network, _NETWORK_TYPES)
    centre, scale, first, second = (
        np.array(network[key], float) for key in ("centre", "scale", "first", "second")
    )
    outputs = actions.size if network["scores"] else len(actions.low)
    shape = Architecture(centre, scale, len(second), outputs, network["scores"])
    weights = np.append(first, second)
    fits = len(weights) == shape.size and len(centre) == len(scale) == len(states.columns)
    if shape.hidden % GROUP or not (fits and np.isfinite(weights).all() and (scale > 0).all()):
        raise ValueError("the network's arrays do not fit together")
    return NetworkPolicy(states, actions, shape, weights, masked=masked)


def read_provenance(record: Mapping[str, Any]) -> Provenance | None:
    if "provenance" not in record:
        return None
    check_types(record, {"provenance": Provenance})
    return Provenance(**record["provenance"])


def _space_record(space: Space) -> dict[str, Any]:
    """An end that is infinite is null."""
    record = {key: getattr(space, key) for key in _SPACE_TYPES}
    for key in ("low", "high"):
        record[key] = [end if math.isfinite(end) else None for end in record[key]]
    return record


def _space(record: Mapping[str, Any]) -> Space:
    check_types(record, _SPACE_TYPES)
    low = tuple(-math.inf if end is None else end for end in record["low"])
    high = tuple(math.inf if end is None else end for end in record["high"])
    columns, names = tuple(record["columns"]), tuple(record["names"])
    if not 0 < len(low) == len(high):
        raise ValueError("a space's ends do not fit together")
    return Space(columns, low, high, record["form"], names, clock=record["clock"])
