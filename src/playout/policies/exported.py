"""A policy from Playout, which needs only NumPy. Call `policy(observation)`."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from playout.core.bins import bin_numbers
from playout.core.spaces import in_order, member_named, nested, numbers_in

POLICY: dict[str, Any] = {}
"""The policy's data, which the end of an exported file fills in."""


def policy(observation: Any, rng: Any = None, mask: Any = None, default: Any = None) -> Any:
    """Give the action for an observation.

    `rng` is a NumPy generator, for a policy that chooses at random. `mask` has a 1 for each legal
    action and a 0 for each other. `default` is the action in a state that a table does not list.
    """
    if mask is None and POLICY["needs_mask"]:
        raise ValueError("Some actions may be illegal. Pass mask=, with 1 for each legal one.")
    legal = None if mask is None else np.asarray(mask, bool)
    parts = numbers_in(select(in_order(observation, POLICY["state_form"])))
    if len(parts) != len(POLICY["columns"]):
        raise ValueError(f"The policy takes {POLICY['columns']}, and was shown {observation!r}.")
    parts = bin_numbers(POLICY["edges"], parts) if POLICY["edges"] else parts
    choose = {"table": from_table, "network": from_network, "rules": from_rules}[POLICY["kind"]]
    action = choose(parts, legal, rng)
    if action is not None:
        form = POLICY["action_form"]
        if form[0] == "int" and len(form) > 1:
            return member_named(form[1], POLICY["action_names"], action[0])
        return nested(form, iter(action))
    if default is None:
        raise KeyError(f"The table does not list {observation!r}. Pass default= with an action.")
    return default


def select(observation: Any) -> Any:
    """Take the keys that the policy looks at, if the observation has keys."""
    if not hasattr(observation, "keys"):
        return observation
    cells = {str(key).lower(): cell for key, cell in observation.items()}
    keys = [str(key).lower() for key in POLICY["keys"]]
    return [cells[key] for key in keys] if set(keys) <= set(cells) else observation


def draw(probabilities: Any, rng: Any) -> Any:
    code = int(np.argmax(probabilities))
    if np.count_nonzero(probabilities) > 1:
        rng = rng or np.random.default_rng()
        code = int(rng.choice(len(probabilities), p=probabilities / probabilities.sum()))
    return POLICY["actions"][code]


@functools.cache
def table_rows() -> dict[tuple[Any, ...], Any]:
    return {tuple(state): row for state, row in POLICY["table"]}


def from_table(parts: tuple[Any, ...], legal: Any, rng: Any) -> Any:
    row = table_rows().get(parts)
    if row is None:
        return None
    probabilities = np.zeros(len(POLICY["actions"]))
    for code, probability in row:
        probabilities[code] = probability
    if legal is not None:
        probabilities = probabilities * legal if probabilities[legal].any() else legal / legal.sum()
    return draw(probabilities, rng)


@functools.cache
def arrays() -> list[Any]:
    return list(map(np.array, POLICY["layers"]))


def network_outputs(seen: Any) -> Any:
    """A small network has one hidden layer, which its inputs also skip. A deep one has two."""
    inputs, layers = np.nan_to_num((seen - POLICY["centre"]) / POLICY["scale"]), arrays()
    if len(layers) == 2:
        first, second = layers
        sums = first[0] + np.clip(inputs, -1e6, 1e6) @ first[1:]
        hidden, outputs = sums[: len(second)], sums[len(second) :]
        return outputs + hidden / (1 + np.abs(hidden)) @ second
    units = np.clip(inputs, -10, 10)
    for number, knots in zip(np.nan_to_num(seen, nan=-np.inf), POLICY["knots"], strict=True):
        place = np.interp(number, knots, range(len(knots))) if knots else 0
        units = np.append(units, np.maximum(1 - np.abs(place - np.arange(len(knots))), 0))
    for layer in layers[:-1]:
        units = np.maximum(layer[0] + units @ layer[1:], 0)
    return layers[-1][0] + units @ layers[-1][1:]


def from_network(parts: tuple[Any, ...], legal: Any, rng: Any) -> Any:
    outputs = network_outputs(np.array(parts, float))
    if POLICY["actions"]:  # Each has a score.
        scores = outputs if legal is None else np.where(legal, outputs, -np.inf)
        if POLICY["noise"]:
            return draw(np.exp((scores - scores.max()) / POLICY["noise"]), rng)
        return POLICY["actions"][int(scores.argmax())]
    low, high, middle, half, whole = np.array(POLICY["ranges"]).T
    amounts = middle + half * outputs
    if legal is not None:
        allowed = low + np.flatnonzero(legal)
        amounts = allowed[np.abs(allowed - amounts).argmin()][None]
    amounts = np.clip(np.where(whole, np.floor(amounts + 0.5), amounts), low, high)
    return [int(x) if is_whole else x for x, is_whole in zip(amounts.tolist(), whole, strict=True)]


def from_rules(parts: tuple[Any, ...], legal: Any, rng: Any) -> Any:
    """Follow the tree or the regression of the state's stage. Equal actions are equally likely."""
    values = np.array(list(map(as_number, parts, POLICY["categories"])))
    stage, stages = 0, POLICY["stages"]
    if stages:
        stage = stages["stages"][np.searchsorted(stages["values"][:-1], values[stages["column"]])]
    prices = POLICY["prices"]
    rules = POLICY["rules"] if prices else [POLICY["rules"][stage]]
    scores = np.dot(prices or [1], [scores_of(rule, values) for rule in rules])
    scores = scores if legal is None else np.where(legal, scores, -np.inf)
    gaps = scores.max() - scores
    return draw(np.maximum(1 - gaps, 0) if prices else 1.0 * (gaps == 0), rng)


def scores_of(rule: Mapping[str, Any], values: Any) -> Any:
    while "question" in rule:
        asked = rule["question"]
        value = values[asked["column"]]
        yes = value in asked["among"] if asked["at_most"] is None else value <= asked["at_most"]
        rule = rule["yes" if yes or (asked["missing"] and math.isnan(value)) else "no"]
    return np.array(rule["scores"]) if "scores" in rule else regression(rule, values)


def as_number(part: Any, names: list[Any]) -> float:
    """Give a name its place among its column's. A missing cell is NaN."""
    if part is None or type(part).__name__ == "NAType" or part != part:
        return math.nan
    if not names:
        return float(part)
    if part in names:
        return names.index(part)
    plain = [str(name).casefold() for name in names]
    return [*plain, str(part).strip().casefold()].index(str(part).strip().casefold())


def regression(model: Mapping[str, Any], values: Any) -> Any:
    """Give each action's score: products of standardised features, plus boosted trees."""
    names = "columns", "kinds", "centres", "scales", "units"
    columns, kinds, centres, scales, units = (np.array(model["features"][name]) for name in names)
    cells = values[columns.astype(int)]
    cells = np.where(kinds == -1, cells, np.where(kinds == -2, np.isnan(cells), cells == kinds))
    cells = np.where(units > 0, np.arcsinh(cells / np.where(units > 0, units, 1)), cells)
    features = np.append(1, np.clip(np.nan_to_num((cells - centres) / scales), -6, 6))
    scores = []
    for output in model["outputs"]:
        score = features[output["terms"]].prod(axis=1) @ output["coefficients"]
        trees = (output["trees"][part] for part in ("features", "cuts", "leaves"))
        for asked, cuts, leaves in zip(*trees, strict=True):
            node = 0
            while node < len(asked):
                node = 2 * node + 1 + int(features[asked[node]] > cuts[node])
            score += leaves[node - len(asked)]
        score = (1 + math.tanh(score / 2)) / 2 if model["logistic"] else score
        scores.append(min(max(score, output["low"]), output["high"]))
    return np.array([model["logistic"] - scores[0], scores[0]] if model["mirrored"] else scores)
