"""Writing a first deck: a shipped example, or one made for a nuclide from libraries."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bmcfit.errors import InputError, suggestion
from bmcfit.formats.files import check_writable, make_folder, write_atomically
from bmcfit.workflow.study import open_deck, read_study

if TYPE_CHECKING:
    from bmcfit.workflow.starter.deck import StarterOptions

_PACKAGE = Path(__file__).resolve().parent.parent


def examples() -> dict[str, Path]:
    """The shipped decks by name. A wheel has them in the package, and a checkout beside it."""
    folder = _PACKAGE / "decks" if (_PACKAGE / "decks").is_dir() else _PACKAGE.parent / "decks"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def write_example(name: str, output: Path | None) -> list[str]:
    """Copy an example and the files that it reads, and say what was written."""
    name = name.lower().removesuffix(".yaml")
    if name not in examples():
        raise InputError(f"there is no example '{name}'{suggestion(name, examples())}")
    source = examples()[name]
    deck, path = open_deck(source), _deck_path(output, source.name)
    files = {path.parent / name: content for name, content in read_study(deck.root).inputs.items()}
    files |= {path.parent / base.name: base.read_bytes() for base in deck.bases}
    return _write({**files, path: source.read_bytes()})


def write_starter(options: "StarterOptions", output: Path | None) -> list[str]:
    """Write a deck for a nuclide, once it is known to be valid, and describe it."""
    from bmcfit.workflow.starter.deck import GivenTapes, Starter, is_resolved
    from bmcfit.workflow.starter.resolved.deck import ResolvedStarter

    tapes = GivenTapes(options)
    starter = (ResolvedStarter if is_resolved(options, tapes) else Starter)(options, tapes)
    path = _deck_path(output, starter.name.lower().replace("-", "") + ".yaml")
    text, notes = starter.deck(path.parent)
    return notes + _write({path: text.encode()})


def _deck_path(output: Path | None, name: str) -> Path:
    if output is not None and output.suffix.lower() in (".yaml", ".yml") and not output.is_dir():
        return output
    return (output or Path()) / name


def _write(files: Mapping[Path, bytes]) -> list[str]:
    """Write all or none, the deck last. No file that holds anything else is replaced."""
    for path, content in files.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise InputError(f"will not replace {path}: move it, or choose another place with -o")
    for path in files:
        make_folder(path.parent)
        check_writable(path)
    for path, content in files.items():
        write_atomically(path, content)
    return [f"Wrote {path}" for path in files]
