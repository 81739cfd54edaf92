"""The pieces of YAML from which a first deck is written."""

import json
import textwrap
from collections.abc import Iterable, Iterator

MARK = "ASSUMED"
_COMMENT_COLUMN, _WIDTH = 44, 100


def commented(text: str, comment: str) -> str:
    return f"{text:{_COMMENT_COLUMN - 2}}  # {comment}"


def quoted(text: str) -> str:
    """Any text as one YAML scalar."""
    return json.dumps(text, ensure_ascii=False)


def as_energy(energy: float) -> str:
    return f"{energy:.7g} eV" if energy < 1e3 else f"{energy / 1e3:.7g} keV"


def indented(lines: Iterable[str], depth: int = 2) -> Iterator[str]:
    return (" " * depth + line for line in lines)


def remark(text: str) -> list[str]:
    """Any text as comments."""
    return textwrap.wrap(
        " ".join(text.split()), _WIDTH, initial_indent="# ", subsequent_indent="#   "
    )


def paragraphs(parts: Iterable[Iterable[str]]) -> str:
    """The lines of each part, with an empty line between parts."""
    return "\n\n".join(text for part in parts if (text := "\n".join(part))) + "\n"
