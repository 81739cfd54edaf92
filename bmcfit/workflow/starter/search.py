"""Finding a nuclide's data sets in EXFOR files, and in folders of them.

A folder's files are searched as bytes for the nuclide's code, and only those that hold it are
parsed. That takes seconds for all of EXFOR, so there is no index that could go out of date.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from bmcfit.errors import InputError, Position
from bmcfit.formats.exfor.entry import Subentry, read_subentries
from bmcfit.formats.exfor.sets import data_sets
from bmcfit.formats.text import MAX_FILE_BYTES, unpack
from bmcfit.models.nuclides import look_up
from bmcfit.workflow.starter.candidates import Candidate


class Entries:
    """The EXFOR files at `paths` that concern `nuclides` or their elements.

    Files are named as a deck in `folder` would name them.
    """

    def __init__(self, paths: Sequence[Path], nuclides: Collection[str], folder: Path) -> None:
        self.contents: dict[str, bytes] = {}
        """Of each file that has been parsed."""
        self.warnings: list[str] = []
        self.subentries: dict[str, Subentry] = {}
        """By number. Of two copies, that of a file which was named counts, or else the newer."""
        self.named_files = {path_from(p, folder): p for p in paths if not p.is_dir()}
        self._files: dict[str, str] = {}
        self._sets_of, self._mentions = cache(data_sets), cache(Subentry.mentions)
        self._unread: dict[str, list[tuple[str, Path]]] = {_code(n): [] for n in nuclides}
        for name, path in self.named_files.items():
            self._parse(name, path)
        for path in filter(Path.is_dir, paths):
            self._search(path, folder)

    def sets(self, nuclide: str) -> list[Candidate]:
        """Every set on the nuclide's element with incident neutrons, by subentry number."""
        code = _code(nuclide)
        for name, path in self._unread.pop(code, ()):
            try:
                self._parse(name, path)
            except InputError as error:
                self.warnings.append(f"cannot read {error}")
        found = self.all_sets(code)
        return [each for each in found if each.data.reaction.lstrip("(").startswith(code)]

    def all_sets(self, code: str = "") -> Iterator[Candidate]:
        """Of the files that have been parsed. Of those that were found, only with this `code`."""
        for number, subentry in sorted(self.subentries.items()):
            if not (self._files[number] in self.named_files or self._mentions(subentry, code)):
                continue
            try:
                yield from (
                    Candidate(self._files[number], data) for data in self._sets_of(subentry)
                )
            except InputError as error:
                if self._files[number] in self.named_files:
                    raise
                del self.subentries[number]
                self.warnings.append(f"cannot read {error}")

    def _search(self, top: Path, folder: Path) -> None:
        count = 0
        for path in _files_in(top):
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    cause = f"past the limit of {MAX_FILE_BYTES:,} bytes"
                    raise InputError(cause, Position(str(path)))
                content = unpack(path.read_bytes(), str(path))
            except (InputError, OSError) as error:
                self.warnings.append(f"cannot search {error}")
                continue
            if b"SUBENT  " not in content:
                continue
            count += 1
            for code, found in self._unread.items():
                if f"({code}".encode() in content:
                    found.append((path_from(path, folder), path))
        if not count:
            raise InputError("this folder holds no EXFOR file", Position(str(top)))

    def _parse(self, name: str, path: Path) -> None:
        if name in self.contents:
            return
        content = path.read_bytes()
        for subentry in read_subentries(content, str(path)):
            number = subentry.number
            if number not in self.subentries or (
                self._files[number] not in self.named_files
                and subentry.date > self.subentries[number].date
            ):
                self.subentries[number], self._files[number] = subentry, name
        self.contents[name] = content


def _code(nuclide: str) -> str:
    """How a REACTION code starts for any isotope of its element, such as `47-AG-`."""
    return f"{look_up(nuclide).charge}-{nuclide.partition('-')[0].upper()}-"


def _files_in(top: Path) -> Iterator[Path]:
    """At any depth, in a fixed order. Hidden folders, such as git's, are passed over."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def path_from(file: Path, folder: Path) -> str:
    """The path by which a deck in `folder` names the file."""
    if file.is_absolute():
        return str(file)
    return os.path.relpath(file.parent.resolve() / file.name, folder.resolve())
