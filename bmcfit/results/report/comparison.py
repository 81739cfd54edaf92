"""A fit beside other evaluations, as numbers: the page's tables, and the same as a CSV file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.results import text
from bmcfit.results.csv_files import as_text

HEADER = (
    *("result", "converged", "nuclide", "reaction", "library", "tape"),
    *("energy_low_eV", "energy_high_eV", "fit_b", "fit_std_b", "library_b", "library_std_b"),
    *("ratio", "ratio_std", "note"),
)
"""Of the CSV file, which `formats.replacing` knows by the first line of these."""
_DASH = "–"


class GroupValues(NamedTuple):
    """(groups,) each, in barn. A value that cannot be had whole is NaN."""

    mean: Array
    std: Array
    causes: Sequence[str] = ()
    """For each group, what about a tape makes a value NaN, or else the empty string."""

    def over(self, reference: Array) -> "GroupValues":
        """As a ratio to this cross section, with none of that one's uncertainty."""
        divisor = np.where(reference > 0, reference, np.nan)
        return self._replace(mean=self.mean / divisor, std=self.std / divisor)


class Grouped(NamedTuple):
    """One cross section in one structure of groups."""

    bounds: Array
    fit: GroupValues
    libraries: Mapping[str, GroupValues]


class LibraryComparison(NamedTuple):
    nuclide: str
    reaction: str
    weight: str
    """What the page calls that of the table's groups."""
    table: Grouped
    curves: Grouped
    """In groups that are narrow enough to draw, if the model could be run."""
    tapes: Mapping[str, str]
    """The file of each library."""
    temperature: float | None = None
    """In K, to which all are broadened if the fit has resolved resonances."""

    @property
    def title(self) -> str:
        return f"{self.nuclide} {self.reaction}"

    def cells(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of the page's table."""
        bounds, fit, libraries = self.table
        ratios = [each.over(fit.mean) for each in libraries.values()]
        rows = []
        for index, (mean, std) in enumerate(zip(fit.mean, fit.std, strict=True)):
            show = text.formatter(mean, std)
            own = f"{show(mean)} ± {text.percent(std, mean) or show(std)}"
            others = (_ratio(each.mean[index], each.std[index]) for each in ratios)
            rows.append([_range(*bounds[index : index + 2]), own, *others])
        return ["group", "fit (b)", *(f"{name} / fit" for name in libraries)], rows

    def gaps(self) -> Iterator[str]:
        """What the figure or the table leaves out, where and why."""
        for name in self.tapes:
            found = {**_gaps(self.table, name), **_gaps(self.curves, name)}
            for cause, place in found.items():
                yield f"{name} has {place}: {cause}."


def _range(low: float, high: float) -> str:
    first, last = (text.energy(float(f"{end:.4g}")) for end in (low, high))
    return f"{first.removesuffix(last[last.index(' ') :])} to {last}"


def _ratio(ratio: float, std: float) -> str:
    if math.isnan(ratio):
        return _DASH
    if not std > 0:
        return f"{ratio:.3f} ± ?" if math.isnan(std) else f"{ratio:.3f}"
    decimals = min(max(1 - math.floor(math.log10(std)), 3), 6)
    return f"{ratio:.{decimals}f} ± {std:.{decimals}f}"


def _gaps(grouped: Grouped, name: str) -> dict[str, str]:
    """By cause, what is missing and in which energies."""
    values, found = grouped.libraries[name], {}
    for cause in dict.fromkeys(filter(None, values.causes)):
        (groups,) = np.nonzero(np.array(values.causes) == cause)
        runs = np.split(groups, np.flatnonzero(np.diff(groups) > 1) + 1)
        where = " and ".join(_range(*grouped.bounds[[run[0], run[-1] + 1]]) for run in runs)
        what = "no value" if np.isnan(values.mean[groups[0]]) else "no uncertainty"
        found[cause] = what if len(groups) == len(values.mean) else f"{what} from {where}"
    return found


def csv_rows(
    label: str, converged: bool, comparisons: Sequence[LibraryComparison]
) -> Iterator[list[str | float]]:
    """A row for each reaction, library and group, under HEADER. What is unknown is empty."""
    for nuclide, reaction, _, (bounds, fit, libraries), _, tapes, _ in comparisons:
        for name, values in libraries.items():
            names = label, "yes" if converged else "NO", nuclide, reaction, name, tapes[name]
            columns = [bounds[:-1], bounds[1:], *fit[:2], *values[:2], *values.over(fit.mean)[:2]]
            for row, cause in zip(np.transpose(columns).tolist(), values.causes, strict=True):
                numbers = ("" if math.isnan(number) else number for number in row)
                yield [*map(as_text, names), *numbers, cause]
