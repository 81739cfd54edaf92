"""The failures that a user can be told about, each with its exit status."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Position(NamedTuple):
    """A place in a user's file. Lines and columns count from 1."""

    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)


class BmcfitError(Exception):
    """A failure whose message is all that the user needs."""

    status = 4

    def __init__(self, cause: str, position: Position | None = None) -> None:
        super().__init__(cause, position)
        self.cause = cause
        self.position = position

    def __str__(self) -> str:
        return f"{self.position}: {self.cause}" if self.position else self.cause


class InputError(BmcfitError):
    """Bad usage, deck or data."""

    status = 2


class SolverError(BmcfitError):
    """The solver has no answer to write."""

    status = 3


class ModelError(BmcfitError):
    """The model failed, or returned something that is not a number."""


def spelling_hint(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: its likely spelling, or nothing."""
    import difflib

    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""


def suggestion(word: str, known: Iterable[str]) -> str:
    """`spelling_hint`, or else the choices."""
    choices = list(dict.fromkeys(known))
    if not choices:
        return ""
    return spelling_hint(word, choices) or f"; expected one of {', '.join(choices)}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def explain(error: Exception) -> BmcfitError:
    """Any failure as one to print: a line if it is the system's, and a traceback for a bug."""
    import traceback

    if isinstance(error, BmcfitError):
        return error
    if isinstance(error, MemoryError):
        return BmcfitError("out of memory")
    if isinstance(error, OSError) and error.strerror:
        return BmcfitError(error.strerror, Position(error.filename) if error.filename else None)
    details = "".join(traceback.format_exception(error))
    return BmcfitError(f"a bug in bmcfit; please report it.\n{details}")
