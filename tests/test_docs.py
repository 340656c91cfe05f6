"""The manual's commands and snippets run, in order, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import playout
from playout.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(block):
    for line in block.splitlines():
        words = shlex.split(line.removeprefix("python3 bootstrap.py "), comments=True)
        if words[:1] == ["playout"]:
            yield words[1:]


def wording(text):
    """Drop the figures, whose last digits may differ between processors."""
    return " ".join(re.sub(r"[-+]?\d[\d.,]*", "#", text).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_a_page_works(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    text, printed = page.read_text("utf-8"), ""
    for gap, language, block in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "text" and not gap.strip():
            assert wording(block.split("\n\n")[0]) in wording(printed)
        if language == "python" and (name := re.match(r"# (\w+\.py)\n", block)):
            Path(name[1]).write_text(block, "utf-8")
        elif language == "python":
            exec(compile(block, page.name, "exec"), {"__name__": "__main__"})
            printed = capsys.readouterr().out
        for words in commands_in(block) if language == "sh" else ():
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, (words, done.stderr)
            printed = done.stdout
        for verb, *words in commands_in(block) if language == "console" else ():
            typer.main.get_command(app).commands[verb].make_context(verb, words)

    for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_every_option():
    commands = typer.main.get_command(app).commands
    flags = {flag for one in commands.values() for option in one.params for flag in option.opts}
    named = set(re.findall(r"--[a-z-]+[a-z]", (ROOT / "docs" / "reference.md").read_text("utf-8")))
    assert {flag for flag in flags if flag.startswith("--")} == named


def test_the_reference_names_all_that_the_package_exports():
    code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "reference.md").read_text("utf-8")))
    assert set(playout.__all__) <= set(re.findall(r"\w+", code))
