"""What the figures have in common: size, type, colours and axes."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import matplotlib as mpl
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bmcfit.results import text

SIGNATURE = "bmcfit report"
"""In every file that a report writes, so that a later one may replace it."""

# A journal's page and column, in inches.
WIDE = 7.0
NARROW = 3.5

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9", "#8C6D31")
MARKERS = "os^Dv<>"
GREY = "#DDDDDD"
_DASHES = ("-", (0, (5, 2.5)), (0, (1.2, 2)), (0, (6, 2, 1, 2)))

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "figure.constrained_layout.use": True,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0.6,
    "pdf.fonttype": 42,
    "svg.hashsalt": SIGNATURE,
    "text.parse_math": False,  # a name may hold a dollar sign
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"Creator": SIGNATURE, "CreationDate": None},
    "svg": {"Creator": SIGNATURE, "Date": None},
    "png": {"Software": SIGNATURE},
}


Handle: TypeAlias = Artist | tuple[Artist, ...]


class Plot(NamedTuple):
    """A figure, with the stem of its file's name."""

    name: str
    figure: Figure
    caption: str


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are made and saved within this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def fixed_figure(width: float, height: float) -> Figure:
    """One whose margins are given, since fitting them to many axes takes longer than drawing."""
    with mpl.rc_context({"figure.constrained_layout.use": False}):
        return Figure((width, height))


def encode(figure: Figure, form: str, for_page: bool = False) -> bytes:
    """A figure's file. On a page its text stays text, which is smaller and has every script."""
    buffer = io.BytesIO()
    # A PDF would hold a whole figure's pixels for each panel of dots: gigabytes in a corner plot.
    dots = [each for axes in figure.axes for each in axes.lines if each.get_rasterized()]
    for each in dots:
        each.set_rasterized(form != "pdf")
    with mpl.rc_context({"svg.fonttype": "none" if for_page else "path"}):
        figure.savefig(buffer, format=form, dpi=150 if for_page else 300, metadata=_METADATA[form])
    for each in dots:
        each.set_rasterized(True)
    # The layout is now fitted, and fitting it again would double the cost of another format.
    figure.set_layout_engine("none")
    return buffer.getvalue()


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line(index: int) -> dict[str, Any]:
    """The line of one of several results, through which those before it still show."""
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}


def dot(index: int, size: float = 2.5) -> dict[str, Any]:
    """The marker of one of several results, through which those before it still show."""
    hollow = {"mfc": "none", "ms": size + 2} if index else {"ms": size}
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)], "ls": "", **hollow}


def short(name: str, length: int = 28) -> str:
    """A user's name on one line, cut in the middle if it would crowd out the figure."""
    name = text.printable(name)
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"


def add_key(figure: Figure, handles: Mapping[str, Handle], **placement: Any) -> None:
    # Labels go in afterwards, since matplotlib hides one that starts with an underscore.
    artists: list[Any] = list(handles.values())
    key = figure.legend(artists, ["-"] * len(handles), **placement)
    for artist, label in zip(key.get_texts(), handles, strict=True):
        artist.set_text(short(label, 40))


def legend(figure: Figure, handles: Mapping[str, Handle]) -> None:
    """A key above the axes, where it hides nothing."""
    longest = min(max(map(len, handles)), 40)
    width = 0.5 + 0.058 * longest  # inches, for a sample and so many 7-point letters
    rows = math.ceil(len(handles) / max(1, int(figure.get_figwidth() / width)))
    figure.set_figheight(figure.get_figheight() + 0.15 * rows)
    place = "outside upper center" if figure.get_constrained_layout() else "upper center"
    add_key(figure, handles, loc=place, ncols=math.ceil(len(handles) / rows))


def energy_axis(axes: Axes, low: float, high: float, label: str = "Energy") -> None:
    """Make the x axis one of energies, which are plotted in eV."""
    scale, unit = (1e6, "MeV") if high > 3e6 else (1e3, "keV") if high > 3e3 else (1.0, "eV")
    margin = 1.04 if high == low else (high / low) ** 0.02
    if high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlim(low / margin, high * margin)
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        axes.set_xlim(low - high * (margin - 1), high * margin)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda energy, _: f"{energy / scale:.9g}"))
    axes.set_xlabel(f"{label} ({unit})")


def logarithmic_y(axes: Axes) -> None:
    """Make the y axis logarithmic, with plain numbers. Its data must have been drawn."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    subs = (1,) if high > 300 * low else (1, 2, 5) if high > 20 * low else (1, 2, 3, 5, 7)
    even = MaxNLocator(6, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_locator(LogLocator(subs=subs) if high > 4 * low else even)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def name_rows(axes: Axes, names: Sequence[str], length: int = 28) -> None:
    """Label rows 0, 1, ... from the top down."""
    axes.set_yticks(range(len(names)), [short(name, length) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def row_offsets(count: int) -> list[float]:
    """Where each of several results lies within one row."""
    return [(index - (count - 1) / 2) * 0.7 / count for index in range(count)]
