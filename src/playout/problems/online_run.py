"""Carrying out a verb's work on a source: workers, checkpoints and the account of the run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from playout.core.catalog import limit_pairs, masks_of
from playout.core.episodes import Limit
from playout.evaluation.collectors.measures import OUTSIDE
from playout.options.shared import EstimateOptions
from playout.options.verbs import LearnOptions, TuneOptions
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.direct import DirectPolicy
from playout.policies.named import NamedPolicy
from playout.policies.network import NetworkPolicy
from playout.policies.table import PolicyTable
from playout.problems.attempts import Attempt
from playout.problems.clipping import with_clipping_notes
from playout.problems.playing import running
from playout.problems.policies import policy_name
from playout.problems.portraits import choices_of, sample_of
from playout.problems.resuming import finished
from playout.problems.setup import Setup
from playout.results.answer import Answer
from playout.results.as_json import typed
from playout.results.findings import INTERRUPTED, Findings
from playout.results.folder import set_aside
from playout.results.formats import CHECKPOINT
from playout.run.checkpoint import Checkpointer
from playout.run.choosing import make_executor
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.sources.base import OpenedSource, Play, Source
from playout.sources.choosing import acting_source
from playout.user_code.digests import fingerprint, weights_in
from playout.user_code.loading import file_digest

Work = Callable[[Runner, ProgressBar], tuple[Answer, Policy]]


@dataclass(frozen=True)
class OnlineRun:
    options: EstimateOptions
    opened: OpenedSource
    attempt: Attempt
    policies: list[Policy]
    """One for each of the options' `all_policies`."""
    source: Source

    @property
    def limit(self) -> Limit:
        cap = self.source.engine.safety_cap
        return Limit.of(self.opened.own_horizon, self.options.discount, cap)

    @property
    def acts(self) -> bool:
        return self.source is not self.opened.source

    def coded(self, policy: Policy) -> CodedPolicy:
        return CodedPolicy.asking(policy, self.source, acts=self.acts)

    def carry_out(self, method: str, work: Work, most_pairs: int) -> Findings:
        """Do the work on the workers, from a checkpoint if there is one, and keep new ones."""
        options, source, attempt = self.options, self.source, self.attempt
        setup = self._setup(method)
        if earlier := finished(setup, attempt):
            return earlier
        limit_pairs(source.labels, source.action_space.size, most_pairs)
        checkpointer = None
        if options.out is not None:
            set_aside(options.out, [CHECKPOINT])
            identity = setup.identity | {"inputs": setup.inputs}
            checkpointer = Checkpointer(options.out, identity, source.labels, attempt.checkpoint)
        learns = isinstance(options, LearnOptions | TuneOptions)
        if attempt.timer:
            attempt.timer.is_strict = learns
        executor = make_executor(source, options.workers, options.cluster)
        with running(executor, attempt, options.progress, checkpointer) as (runner, bar):
            if (rewards := self.opened.rewards) and not options.average:
                runner.return_range = rewards.return_range(self.opened.horizon, options.discount)
            answer, policy = work(runner, bar)
            if OUTSIDE in answer.diagnostics:
                scored = list(map(self.coded, [_as_played(policy)] if learns else self.policies))
                answer = with_clipping_notes(answer, source, scored, self.limit)
            if answer.diagnostics.get("stopped") != INTERRUPTED:
                answer = answer.adding([], self._portrait(answer, policy, learns))
        if isinstance(policy, PolicyTable):
            policy = replace(policy, masked=masks_of(source.labels) is not None)
        elif isinstance(policy, DirectPolicy):
            policy = replace(policy, legal=self.opened.legal)
        account = {"plan": self.opened.plan}
        if attempt.timer and attempt.timer.is_strict == learns and not attempt.checkpoint:
            account["time"] = str(attempt.timer)
        return setup.findings(answer.adding([], account), policy)

    def _portrait(self, answer: Answer, kept: Policy, learns: bool) -> dict[str, Any]:
        """Give the diagnostics that show what the policies do, unless the result's table does."""
        options, opened, source = self.options, self.opened, self.source
        policies = [_as_played(kept)] if learns else self.policies[: len(options.policies)]
        has_table = isinstance(kept, PolicyTable) and len(kept) and len(policies) == 1
        if has_table or answer.head_to_head or getattr(options, "sizes", None):
            return {}
        if not self.acts and (not learns or policies[0].tabular):
            return choices_of([self.coded(one).table(source) for one in policies], answer.states)
        shown = next((one for one in policies if one.name == answer.best), policies[0])
        source = source if self.acts else acting_source(opened, [shown], False)
        how = Play(stream(self.attempt.seed, 13), self.limit)
        is_network = shown.batched or isinstance(shown, NetworkPolicy)
        episodes = answer.episodes // 10 + 1  # They add little to the time of a slow policy.
        return sample_of(opened, source, shown, how, episodes, learns or is_network)

    def _setup(self, method: str) -> Setup:
        options, opened, attempt, policies = self.options, self.opened, self.attempt, self.policies
        marks = {"source": file_digest(typed(options.source)) or opened.fingerprint}
        if policies:
            marks["policy"] = ",".join(
                file_digest(name) or fingerprint(*policy.content or [name])
                for name, policy in zip(
                    map(policy_name, options.all_policies), policies, strict=True
                )
            )
        if opponent := opened.opponent:
            marks["opponent"] = file_digest(opponent.name) or fingerprint(*opponent.content)
        code = [
            one.content for one in policies if one.reads_observations and (self.acts or one.batched)
        ]
        if weights := weights_in(*code):
            marks["weights"] = fingerprint(weights)
        # With --average the source has no horizon, and one that was given bounds the runs.
        horizon = opened.horizon
        if options.average and isinstance(options.horizon, int):
            horizon = options.horizon
        return Setup(
            options,
            method,
            opened.name,
            self.source.engine.name,
            horizon,
            [*opened.notes, *attempt.notes],
            attempt.seed,
            opened.start,
            opened.scene,
            marks,
            attempt.difference,
            attempt.by_state,
        )


def _as_played(policy: Policy) -> Policy:
    return policy.known[1] if isinstance(policy, NamedPolicy) and policy.known else policy
