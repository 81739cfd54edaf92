"""The pieces of YAML from which a first deck is written."""

import json

MARK = "ASSUMED"
_COMMENT_COLUMN = 44


def commented(text: str, comment: str) -> str:
    return f"{text:{_COMMENT_COLUMN - 2}}  # {comment}"


def quoted(text: str) -> str:
    """Any text as one YAML scalar."""
    return json.dumps(text, ensure_ascii=False)


def in_kev(energy: float) -> str:
    return f"{energy / 1e3:.7g} keV"
