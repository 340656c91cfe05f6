"""`report.html`: one page that needs no other file and makes no request."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from playout.files.digests import BLANK, with_own_digest
from playout.results.findings import Findings
from playout.results.folder import MAKER
from playout.show import wording
from playout.show.advice import advice
from playout.show.command import command
from playout.show.conduct import conduct
from playout.show.names import printable
from playout.show.pictures import curves, intervals
from playout.show.pictures.catalogue import pictures
from playout.show.pictures.style import titled, to_png
from playout.show.report_table import SHOWN, table_of
from playout.show.rules import rule_lines
from playout.show.summary import Summary
from playout.show.tables import close_settings, detail_tables, main_tables, sample_table
from playout.show.vocabulary import in_own_words

_MEANINGS = {
    "ok": "The data support this answer.",
    "weak": "Take this answer with care.",
    "unanswerable": "This data cannot tell.",
}
_TECHNICAL = "convergence", "estimators", "weights", "coverage"
"""These pictures go with the details."""


class Shown(NamedTuple):
    """A run on the page."""

    name: str
    findings: Findings
    pngs: Mapping[str, bytes]
    folder: str
    """Where the run is saved, for a command that carries it on."""

    @classmethod
    def of(cls, name: str, findings: Findings, folder: Path | None) -> "Shown":
        kinds = pictures(findings).items()
        pngs = {kind: to_png(one.titled(findings)) for kind, one in kinds}
        return cls(name, findings, pngs, str(folder or "FOLDER"))


def page(runs: Sequence[Shown]) -> bytes:
    text = _template("report.html").render(
        maker=MAKER,
        digest=BLANK,
        runs=list(map(_described, runs)),
        together=[image for group in _by_task(runs) for image in _together(group)],
        table=table_of([run.findings for run in runs], [run.name for run in runs]),
        shown=SHOWN,
    )
    return with_own_digest(text.encode(errors="replace"))


def _by_task(runs: Sequence[Shown]) -> list[list[Shown]]:
    """Group the runs whose values are of the same thing, and so can share an axis."""
    groups = defaultdict(list)
    for run in runs:
        one = run.findings
        asked = [one.settings.get(key) for key in ("average", "start", "opponent", "columns")]
        groups[repr([one.source, one.options, one.discount, one.horizon, *asked])].append(run)
    return [group for group in groups.values() if len(group) > 1]


def _together(runs: Sequence[Shown]) -> Iterator[dict[str, str]]:
    caption = f"Each run's value on {runs[0].findings.source}."
    drawn = intervals.runs([run.name for run in runs], [run.findings for run in runs])
    yield _image(to_png(titled(drawn, caption.removesuffix("."))), caption)
    learners = [(run.name, run.findings) for run in runs if "learning" in run.pngs]
    if len(learners) > 1:
        yield _image(to_png(curves.learning_together(learners)), "The learning curves.")


def inline(run: Shown) -> str:
    """Give the answer and its pictures as a fragment for a notebook."""
    return _template("inline.html").render(run=_described(run))


def _described(run: Shown) -> dict[str, Any]:
    findings, kinds = run.findings, pictures(run.findings)
    own = partial(in_own_words, findings=findings)
    advised = partial(advice, findings=findings, folder=run.folder)
    said, (line, made_up) = Summary.of(findings), command(findings)
    images = {kind: _image(png, own(kinds[kind].caption)) for kind, png in run.pngs.items()}
    technical = {kind: images.pop(kind) for kind in _TECHNICAL if kind in images}
    return {
        "name": run.name,
        "subject": wording.subject(findings),
        "said": said,
        "meaning": _MEANINGS[findings.verdict],
        "cause": advised(said.cause),
        "next_step": advised(said.next_step),
        "remarks": advised(" ".join(said.remarks)),
        "details": [advised(own(detail)) for detail in said.details],
        "conduct": printable(own(conduct(findings))),
        "rule": list(map(printable, rule_lines(findings))),
        "tables": main_tables(findings),
        "long_tables": close_settings(findings, wording.MOST_ROWS) | sample_table(findings),
        "detail_tables": detail_tables(findings),
        "images": list(images.values()),
        "technical": list(technical.values()),
        "command": line,
        "made_up": made_up,
        "versions": ", ".join(f"{name} {number}" for name, number in findings.versions.items()),
    }


def _image(png: bytes, caption: str) -> dict[str, str]:
    return {"data": base64.b64encode(png).decode(), "caption": caption}


@cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("playout.show"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)
