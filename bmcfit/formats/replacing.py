"""The rule for replacing files: only an empty one, or one of the same kind that bmcfit wrote.

Such a file is known by its writer's name, in the place that its format has for that.
"""

import re
from pathlib import Path

from bmcfit.errors import InputError
from bmcfit.formats import checksum, files, hdf5

_BEGINNINGS = {
    "result": re.escape(checksum.HEADING),
    "tape": rb"Written by bmcfit {49}[ \d]{4} 0  0",
    "html": rb'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
    rb'<meta name="generator" content="bmcfit report">\n',
    "csv": rb'(\xef\xbb\xbf)?"result","converged","nuclide","reaction","library","tape",',
    "svg": rb"<\?xml [^>]*>\s*<!DOCTYPE svg [^>]*>\s*<svg [^>]*>\s*<metadata>"
    rb"(\s*<[^>]*>|image/svg\+xml)*?\s*<cc:Agent>\s*<dc:title>bmcfit report</dc:title>",
    "png": rb"\x89PNG\r\n\x1a\n.{4}IHDR.{21}tEXtSoftware\0bmcfit report",
    "pdf": rb"%PDF-.*\n<< /Creator \(bmcfit report\)",
}
"""How each kind begins. Only a PDF names its writer far into the file."""
_HEAD_BYTES = 2048


def check_replaceable(path: Path, kind: str) -> None:
    """Raise InputError unless a file of this kind may be written at `path`. Nothing is changed."""
    files.check_writable(path)
    _check_kind(path, kind)


def replace(path: Path, kind: str, content: bytes) -> None:
    """Write the file, unless another has taken its place since the work began."""
    _check_kind(path, kind)
    files.write_atomically(path, content)


def is_own(content: bytes, kind: str) -> bool:
    return re.match(_BEGINNINGS[kind], content, re.DOTALL) is not None


def _check_kind(path: Path, kind: str) -> None:
    if path.exists() and not (path.is_file() and _is_empty_or_own(path, kind)):
        what = kind if kind in ("result", "tape") else f"report's {kind.upper()} file"
        raise InputError(
            f"will not replace {path}, which is not a {what} that bmcfit wrote: remove it, or "
            "choose another name"
        )


def _is_empty_or_own(path: Path, kind: str) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(-1 if kind == "pdf" else _HEAD_BYTES)
        if kind == "result" and head.startswith(hdf5.SIGNATURE):
            # Format 1 has no user block.
            with hdf5.opened(path) as result:
                return bool(result.attribute("format") == "bmcfit-result")
    except (InputError, OSError):
        return False
    return not head or is_own(head, kind)
