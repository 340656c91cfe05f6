"""Speaking of rows, customers or games, where those are what a task's episodes are."""

import re

from playout.results.findings import Findings

_KEPT = r'"[^"]*"|\S*[./_=-]\w\S*'
"""Names in quotes, files and options stay as they are."""


def episode_noun(findings: Findings) -> str:
    settings = findings.settings
    if findings.seats or findings.head_to_head or settings.get("opponent"):
        return "game"
    column = (settings.get("columns") or {}).get("episode")
    if isinstance(column, str) and (named := re.fullmatch(r"([a-z]{3,}?)[_ ]?id", column.lower())):
        return named[1]
    return "row" if settings.get("one_step") else "episode"


def in_own_words(text: str, findings: Findings) -> str:
    """Reword one of Playout's own sentences, which are written about episodes and their player."""
    noun = episode_noun(findings)
    if noun == "episode":
        return text
    words = {"an episode": f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"}
    words |= {"episodes": f"{noun}s", "episode": noun}
    if findings.engine == "log":
        words |= dict.fromkeys(("the logged player", "the player"), "past practice")
    words |= {old.capitalize(): new.capitalize() for old, new in words.items()}
    pattern = rf"{_KEPT}|\b({'|'.join(words)})\b"
    return re.sub(pattern, lambda found: words[found[1]] if found[1] else found[0], text)
