"""From what the user named to one deck: a YAML file, a stored result, and what either extends."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from bmcfit.deck import document, editing
from bmcfit.deck.node import Node, Origin
from bmcfit.deck.sources import Source, locate, path_from_deck
from bmcfit.errors import InputError, Position
from bmcfit.formats.hdf5 import BEGINNINGS

SECTIONS = (
    "title",
    "extends",
    "model",
    "parameters",
    "correlations",
    "nuisance",
    "unrecognized",
    "experiments",
    "predict",
    "solver",
    "output",
)
MAX_EXTENSIONS = 20

ResultReader: TypeAlias = Callable[[Path], tuple[str, Mapping[str, bytes]]]
"""Gives the deck and the inputs that a result file holds."""


class Deck(NamedTuple):
    """A deck with its bases merged in and its overrides applied, and not yet checked."""

    root: Node
    path: Path | None
    """None if it came from no file."""
    from_result: bool = False
    bases: tuple[Path, ...] = ()
    """The files that it extends."""


def load_deck(source: Path | Source, overrides: Sequence[str], read_result: ResultReader) -> Deck:
    """The deck in a file or result, or in this text, with each `KEY=VALUE` applied."""
    if isinstance(source, Source):
        path, origin = None, Origin()
        root = _parse(source.content, source.name, origin)
    else:
        path, origin = source, Origin(source.parent)
        root = _open(source, origin, read_result)
    from_result = root.origin.stored is not None
    # A base is chosen before it is merged in, and any other key is changed after that.
    early = [text for text in overrides if text.startswith("extends=")]
    for text in early:
        editing.override(root, text, origin)
    root, bases = _with_bases(root, (path,) if path else (), read_result)
    for text in overrides:
        if text not in early:
            editing.override(root, text, origin)
    return Deck(root.mapping(SECTIONS), path, from_result, bases)


def stored_deck(text: str, inputs: Mapping[str, bytes], name: str) -> Node:
    """The deck that a result holds, whose files are all among its inputs."""
    return document.parse(text, f"{name}:/deck", Origin(stored=inputs)).mapping(SECTIONS)


def _with_bases(
    root: Node, chain: tuple[Path, ...], read_result: ResultReader
) -> tuple[Node, tuple[Path, ...]]:
    reference = root.entries().pop("extends", None)
    if reference is None:
        return root, ()
    path = locate(reference)
    if os.path.realpath(path) in map(os.path.realpath, chain):
        raise reference.error(f"{path} would extend itself")
    if len(chain) > MAX_EXTENSIONS:
        raise reference.error(f"decks extend each other past the limit of {MAX_EXTENSIONS} deep")
    if not os.path.isfile(path):  # noqa: PTH113 - Path's raises where it may not look
        raise reference.error(f"no such file: {path}")
    origin = Origin(path.parent, prefix=str(Path(path_from_deck(reference)).parent))
    base = _open(path, origin, read_result)
    base, earlier = _with_bases(base, (*chain, path), read_result)
    return editing.extend(base, root), (path, *earlier)


def _open(path: Path, origin: Origin, read_result: ResultReader) -> Node:
    try:
        with path.open("rb") as file:
            content = file.read(document.MAX_DECK_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Position(str(path))) from None
    if content.startswith(BEGINNINGS) or path.suffix == ".h5":
        return stored_deck(*read_result(path), str(path))
    return _parse(content, str(path), origin)


def _parse(content: bytes, name: str, origin: Origin) -> Node:
    if len(content) > document.MAX_DECK_BYTES:
        limit = f"{document.MAX_DECK_BYTES:,} bytes"
        raise InputError(
            f"larger than a deck's limit of {limit}: put data in files", Position(name)
        )
    root = document.parse(content, name, origin)
    if root.value is None:
        raise root.error("the deck is empty")
    if not root.is_mapping:
        raise root.error("not a deck, which has keys such as model, parameters and experiments")
    return root.mapping(SECTIONS)
