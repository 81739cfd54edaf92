"""Writing a first deck: a shipped example, or one made from an evaluation and measurements."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError, suggestion
from bmcfit.formats.files import check_writable, make_folder, write_atomically
from bmcfit.workflow.study import open_deck, read_study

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


class StarterOptions(NamedTuple):
    nuclide: str | None
    energy_range: Sequence[float]
    """Its two ends in eV, or nothing."""
    subentries: Sequence[str]
    uncertainties: Mapping[str, Sequence[str]]
    """By an experiment's key, texts such as `23302002=ERR-S`."""


def write_starter(
    tape: Path, entries: Sequence[Path], options: StarterOptions, output: Path | None
) -> list[str]:
    """Write a deck from a tape and EXFOR files, once it is known to be valid, and describe it."""
    from bmcfit.formats.endf.covariances import Span
    from bmcfit.formats.endf.tape import read_materials
    from bmcfit.workflow.starter.draft import draft
    from bmcfit.workflow.starter.evaluation import StartingNuclide, choose_material
    from bmcfit.workflow.starter.layout import Starter
    from bmcfit.workflow.starter.measurements import candidates
    from bmcfit.workflow.starter.text import quoted

    material = choose_material(read_materials(tape.read_bytes(), str(tape)), options.nuclide)
    span = Span(*options.energy_range) if options.energy_range else None
    starter = Starter(StartingNuclide(None, span, material, None), quoted(material.source))
    path = _deck_path(output, starter.target.nucleus.name.lower().replace("-", "") + ".yaml")
    sources = {_path_from(entry, path.parent): entry for entry in entries}
    contents = {name: entry.read_bytes() for name, entry in sources.items()}
    files = [candidates(contents[name], str(entry), name) for name, entry in sources.items()]
    text, notes = draft(starter, files, contents, options.subentries, options.uncertainties)
    return notes + _write({path: text.encode()})


def _deck_path(output: Path | None, name: str) -> Path:
    if output is not None and output.suffix.lower() in (".yaml", ".yml") and not output.is_dir():
        return output
    return (output or Path()) / name


def _path_from(file: Path, folder: Path) -> str:
    """The path by which a deck in `folder` names the file."""
    return str(file) if file.is_absolute() else os.path.relpath(file.resolve(), folder.resolve())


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
