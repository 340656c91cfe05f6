"""A tree in words, as the terminal, the picture and the report all give it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from playout.core.labels import spell
from playout.core.spaces import Space
from playout.notes.numbers import listed
from playout.policies.fitted import Rules
from playout.policies.tree import Branch, Leaf, Question, Tree
from playout.results.findings import Findings


@dataclass(frozen=True)
class Words:
    rules: Rules
    states: Space

    @classmethod
    def of(cls, findings: Findings) -> "Words | None":
        """Give None unless the policy that was learned is made of trees."""
        rules = findings.rules
        return cls(rules, findings.states.state_space) if rules and rules.are_trees else None

    def trees(self) -> Iterator[tuple[str, Tree]]:
        """Give each stage's tree, and when it applies."""
        stages = self.rules.stages
        for stage, tree in enumerate(self.rules.rules):
            assert isinstance(tree, Leaf | Branch)
            if stages is None:
                yield "", tree
                continue
            pairs = zip(stages.values, stages.stages, strict=True)
            names = [self._name(stages.column, value) for value, own in pairs if own == stage]
            yield f"Where {self.rules.columns[stages.column]} is {_either(names)}", tree

    def question(self, asked: Question) -> str:
        column, edges = self.rules.columns[asked.column], self.states.edges
        if asked.at_most is None:
            names = [self._name(asked.column, place) for place in asked.among]
            return f"{column} is {_either([*names, 'missing'] if asked.missing else names)}"
        if edges and edges[asked.column]:
            text = f"{column} < {edges[asked.column][int(asked.at_most) + 1]:z.6g}"
        else:
            text = f"{column} ≤ {asked.at_most:z.10g}"
        return f"{text} or is missing" if asked.missing else text

    def action(self, leaf: Leaf) -> str:
        best = np.flatnonzero(np.array(leaf.scores) == max(leaf.scores))
        return _either([spell(self.rules.actions[code]) for code in best])

    def lines(self) -> list[str]:
        found = []
        for when, tree in self.trees():
            lines = self._lines(tree)
            if isinstance(tree, Leaf):
                lines = [f"always {self.action(tree)}  (no split did clearly better)"]
            found += [f"{when}:", *_indented(lines)] if when else lines
        return found

    def _lines(self, tree: Tree) -> list[str]:
        if isinstance(tree, Leaf):
            return [f"{self.action(tree)}  ({tree.share:.0%} of decisions)"]
        yes, no = (_indented(self._lines(side)) for side in (tree.yes, tree.no))
        return [f"if {self.question(tree.question)}:", *yes, "else:", *no]

    def _name(self, column: int, value: float) -> str:
        names = self.rules.categories[column]
        return str(names[int(value)]) if names else f"{value:z.10g}"


def rule_lines(findings: Findings) -> list[str]:
    """Say what the policy that was learned from a log does, if it is no mere table."""
    if words := Words.of(findings):
        legal = ["Where that is not allowed, it takes the next best."]
        return words.lines() + (legal if findings.policy.masked else [])
    if findings.rules and findings.rules.prices:
        return [
            f"A fitted model of {', '.join(findings.rules.columns)} spends the budget where it "
            "gains most, and draws lots among rows that gain alike."
        ]
    if findings.rules:
        return [
            f"A fitted model of {', '.join(findings.rules.columns)} chooses the action. It did "
            "better than any small tree."
        ]
    return []


def _either(names: list[str]) -> str:
    return listed(names, "or")


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
