"""`report.html`: one page that needs no other file and makes no request."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2

from playout.files.digests import BLANK, with_own_digest
from playout.results.findings import Findings
from playout.results.folder import MAKER
from playout.show import wording
from playout.show.command import command
from playout.show.names import printable
from playout.show.pictures import curves, intervals
from playout.show.pictures.catalogue import pictures
from playout.show.pictures.style import to_png
from playout.show.report_table import SHOWN, table_of
from playout.show.rules import rule_lines
from playout.show.summary import Summary
from playout.show.tables import detail_tables, main_tables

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

    @classmethod
    def of(cls, name: str, findings: Findings) -> "Shown":
        kinds = pictures(findings).items()
        return cls(name, findings, {kind: to_png(one.titled(findings)) for kind, one in kinds})


def page(runs: Sequence[Shown]) -> bytes:
    names, findings = [run.name for run in runs], [run.findings for run in runs]
    together = []
    if len(runs) > 1:
        drawn = intervals.runs(names, findings)
        together.append(_image(to_png(drawn), "Each run's value."))
    learners = [(run.name, run.findings) for run in runs if "learning" in run.pngs]
    if len(learners) > 1:
        together.append(_image(to_png(curves.learning_together(learners)), "The learning curves."))
    text = _template("report.html").render(
        maker=MAKER,
        digest=BLANK,
        runs=list(map(_described, runs)),
        together=together,
        table=table_of(findings, names),
        shown=SHOWN,
    )
    return with_own_digest(text.encode(errors="replace"))


def inline(run: Shown) -> str:
    """Give the answer and its pictures as a fragment for a notebook."""
    return _template("inline.html").render(run=_described(run))


def _described(run: Shown) -> dict[str, Any]:
    findings, kinds = run.findings, pictures(run.findings)
    line, made_up = command(findings)
    images = {kind: _image(png, kinds[kind].caption) for kind, png in run.pngs.items()}
    technical = {kind: images.pop(kind) for kind in _TECHNICAL if kind in images}
    return {
        "name": run.name,
        "subject": wording.subject(findings),
        "said": Summary.of(findings).for_page(),
        "meaning": _MEANINGS[findings.verdict],
        "rule": list(map(printable, rule_lines(findings))),
        "tables": main_tables(findings).values(),
        "detail_tables": detail_tables(findings).values(),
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
