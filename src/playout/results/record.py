"""`result.json`: the fields of the findings, and what it takes to rebuild the rest of them."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from playout.core.arrays import Floats
from playout.core.spaces import Space, numbers_in
from playout.files.digests import BLANK, with_own_digest
from playout.policies.base import Policy, Provenance
from playout.policies.fitted import FittedPolicy, Rules
from playout.policies.named import NamedPolicy, Reference
from playout.policies.network import Architecture, Deep, Network, NetworkPolicy, Valued
from playout.policies.network_kernel import GROUP
from playout.policies.table import PolicyTable
from playout.policies.tree import Tree
from playout.results.answer import Level
from playout.results.as_json import fields_from_json, from_json, jsonable
from playout.results.distribution import Distribution
from playout.results.findings import Findings
from playout.results.values import Estimate, figures_of
from playout.stats.quantiles import Sample
from playout.stats.sketch import Bins

FORMAT = 1
VALUE_TABLES = {"states": "values.csv", "action_values": "action_values.csv"}


@dataclass
class SampleRecord:
    """All that it takes, besides the bins, to make a distribution again."""

    std: float | None
    exact: bool
    has_intervals: bool
    confidence: float
    stretch: float | None
    least: float | None
    unfinished: int

    @classmethod
    def of(cls, one: Distribution) -> "SampleRecord":
        sample = one.sample
        stretch = sample.stretch if sample.stretch < math.inf else None
        of_sample = sample.confidence, stretch, sample.least, sample.unfinished
        return cls(one.std, one.exact, one.has_intervals, *of_sample)

    def with_bins(self, bins: Bins) -> Distribution:
        stretch = self.stretch or math.inf
        sample = Sample(bins, self.confidence, stretch, self.least, self.unfinished)
        return Distribution(sample, self.std, self.exact, self.has_intervals)


@dataclass
class NetworkRecord:
    centre: Floats
    scale: Floats
    first: Floats
    second: Floats
    scores: bool

    last: Floats | None = None
    knots: Floats | None = None
    """A deep network has these too."""

    @classmethod
    def of(cls, network: Network) -> "NetworkRecord":
        shape = network.architecture
        first, second, *last = shape.layers(network.weights)
        deep = (last[0], shape.knots) if isinstance(shape, Deep) else (None, None)
        return cls(shape.centre, shape.scale, first, second, shape.scores, *deep)

    def network(self, inputs: int, outputs: int) -> Network:
        """Check the arrays, since the kernels do not check their indices."""
        shape = Architecture(self.centre, self.scale, len(self.second), outputs, self.scores)
        weights, fits = np.append(self.first, self.second), len(self.second) % GROUP == 0
        if self.last is not None:
            knots = np.asarray(self.knots, float)
            shape = Deep(self.centre, self.scale, len(self.last) - 1, outputs, self.scores, knots)
            weights = np.append(weights, self.last).astype(np.float32)
            fits = shape.hidden > 0 and knots.shape[:-1] == (inputs,) and knots.shape[1] != 1
        fits &= self.centre.shape == self.scale.shape == (inputs,) and len(weights) == shape.size
        if not (fits and np.isfinite(weights).all() and (self.scale > 0).all()):
            raise ValueError("the network's arrays do not fit together")
        return Network(shape, weights)


@dataclass
class PolicyRecord:
    states: int
    """The number of states in `policy.csv`."""
    elsewhere: Literal["random", "nearest", "rules"] | None
    rules: dict[str, Any] | None = None
    provenance: Provenance | None = None
    network: NetworkRecord | None = None
    value_network: NetworkRecord | None = None
    value_terms: tuple[float, ...] = ()
    """The discount and the usual reward that the value network was trained with."""
    noise: float = 0.0
    reference: Reference | None = None
    observations: Space | None = None
    actions: Space | None = None
    """The spaces of a network or of a user's rule, which may be continuous."""


@dataclass
class Record:
    """The keys that the findings do not hold as they stand. Older files lack the optional ones."""

    policy: PolicyRecord
    state_space: Space
    action_space: Space
    rows: dict[str, int]
    masked: bool | None = None
    distribution: dict[str, Any] | None = None
    distributions: list[dict[str, Any]] = field(default_factory=list)
    samples: list[SampleRecord] = field(default_factory=list)
    digest: str = BLANK
    digests: dict[str, str] = field(default_factory=dict)


def record_text(findings: Findings, digests: Mapping[str, str]) -> bytes:
    """Give the content of `result.json`. `digests` are those of the tables, by file name."""
    record: dict[str, Any] = {"format": FORMAT, "digest": BLANK}
    record |= {"verb": findings.verb, "source": findings.source, "verdict": findings.verdict}
    names = (one.name for one in fields(Findings) if one.name not in VALUE_TABLES)
    record |= {name: getattr(findings, name) for name in names}
    record |= {
        "parameters": jsonable(findings.parameters),
        "policy": _policy_record(findings.policy, findings.table),
        "state_space": findings.table.state_space,
        "action_space": findings.table.action_space,
        "rows": {name: len(getattr(findings, key)) for key, name in VALUE_TABLES.items()},
        "masked": findings.policy.masked,
        "samples": list(map(SampleRecord.of, findings.all_distributions)),
        "digests": digests,
    }
    text = json.dumps(record, indent=2, allow_nan=False, default=_written)
    return with_own_digest(f"{text}\n".encode())


def _written(thing: Any) -> Any:
    """Put one of Playout's own objects in terms that JSON can hold."""
    if isinstance(thing, Estimate):
        return figures_of(thing)
    if isinstance(thing, Level):
        return vars(thing)
    if isinstance(thing, Distribution):
        return {"std": thing.std, "quantiles": thing.quantiles, "cvar": thing.cvars}
    if isinstance(thing, Space):
        record = {one.name: getattr(thing, one.name) for one in fields(Space) if one.compare}
        for key in ("low", "high"):
            record[key] = [end if math.isfinite(end) else None for end in record[key]]
        return record
    return jsonable(asdict(thing))


def _policy_record(policy: Policy, table: PolicyTable) -> dict[str, Any]:
    record: dict[str, Any] = {"states": len(table), "elsewhere": table.elsewhere}
    spaces = {"observations": policy.state_space, "actions": policy.action_space}
    if isinstance(policy, NetworkPolicy):
        record["network"] = NetworkRecord.of(policy.network)
        if isinstance(policy.network, Valued):
            record["value_network"] = NetworkRecord.of(policy.network.value)
            record["value_terms"] = policy.network.discount, policy.network.usual
        return record | spaces | {"noise": policy.noise}
    if isinstance(policy, NamedPolicy):
        # A choice such as a function or a tuple does not come back from JSON as it was.
        lost = policy.reference.lost or repr(jsonable(policy.values)) != repr(policy.values)
        reference = Reference(policy.reference.name, lost=True) if lost else policy.reference
        return record | {"reference": reference} | spaces
    if isinstance(policy, FittedPolicy | PolicyTable) and policy.rules:
        record["rules"] = policy.rules
    if policy.provenance:
        record["provenance"] = policy.provenance
    return record


def read_json(path: Path) -> dict[str, Any]:
    """Like the other readers here, raise ValueError, LookupError or TypeError at any damage."""
    found: dict[str, Any] = from_json(json.loads(path.read_text("utf-8-sig")), dict[str, Any])
    from_json(found.get("format"), int, "format")
    return found


def read_fields(found: dict[str, Any]) -> dict[str, Any]:
    """Give the fields of the findings that need no other file."""
    if found["engine"] != "log" and found["verb"] != "solve":
        found = {"budget": found["episodes"]} | found  # The first files had no key for it.
    elsewhere = [*VALUE_TABLES, *(one.name for one in fields(Record))]
    return fields_from_json(found, Findings, without=elsewhere)


def read_policy(found: dict[str, Any]) -> Policy:
    """Give the result's policy. A table comes without its rows, which are in `policy.csv`."""
    record: Record = from_json(found, Record)
    own, masked = record.policy, record.masked is True
    states = _checked(own.observations or record.state_space)
    actions = _checked(own.actions or record.action_space)
    if own.network:
        inputs = len(states.columns)
        network = own.network.network(
            inputs, actions.size if own.network.scores else len(actions.low)
        )
        if own.value_network:
            value = own.value_network.network(inputs + 1, 1)
            network = Valued(network.architecture, network.weights, value, *own.value_terms)
        return NetworkPolicy(states, actions, network, own.noise, masked=masked)
    if own.reference:
        return NamedPolicy(states, actions, own.reference, found["parameters"])
    rules = None if own.rules is None else _read_rules(own.rules)
    if rules and not own.states:
        return replace(FittedPolicy.of(rules, masked), provenance=own.provenance)
    if record.masked is None:
        # In the first files a Simulator's `legal` left no trace, but for actions never tried.
        untried = record.rows[VALUE_TABLES["action_values"]] < own.states * actions.size
        is_simulator = found["engine"] in ("compiled", "interpreted")
        masked = untried if is_simulator else bool(found["settings"].get("action_mask"))
    if own.elsewhere == "rules" and not rules:
        raise ValueError("it has no key `rules`")
    table = replace(PolicyTable.empty(states, actions), elsewhere=own.elsewhere, rules=rules)
    return replace(table, masked=masked, provenance=own.provenance)


def _checked(space: Space) -> Space:
    """Restore the infinite ends, which are written as null."""
    low = tuple(-math.inf if end is None else from_json(end, float) for end in space.low)
    high = tuple(math.inf if end is None else from_json(end, float) for end in space.high)
    if len(low) != len(high) or (
        low and len(numbers_in(space.rebuild((0,) * len(low)))) != len(low)
    ):
        raise ValueError("a space's `form` does not fit its parts")
    return replace(space, low=low, high=high)


def _read_rules(record: dict[str, Any]) -> Rules:
    each = [
        _regression(one) if "outputs" in one else from_json(one, Tree) for one in record["rules"]
    ]
    rules = Rules(**fields_from_json(record, Rules, without=["rules"]), rules=each)
    stages = max(rules.stages.stages) + 1 if rules.stages else len(rules.prices) or 1
    if len(rules.columns) != len(rules.categories) or len(each) != stages:
        raise ValueError("the policy's rules do not fit together")
    rules.probabilities(np.zeros((1, len(rules.columns))), None)
    return rules


def _regression(record: dict[str, Any]) -> Any:
    from playout.stats.regression import Regression  # It loads the compiler.

    regression = from_json(record, Regression)
    for output in regression.outputs:
        output.trees.check(1 + len(regression.features.columns))
    return regression
