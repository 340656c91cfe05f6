"""`python -m playout`."""

from playout.cli.commands import app

app(prog_name="playout")
