"""A result as a report shows it."""

from collections.abc import Mapping, Sequence, Sized
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import BoolArray
from bmcfit.inference.misfit import REFUTED
from bmcfit.results import text
from bmcfit.results.record import FittedExperiment, Gaussian, Result
from bmcfit.results.report.bands import Panel
from bmcfit.results.report.comparison import LibraryComparison

FAR_LEVEL = 3
"""Standard deviations of an offset, beyond which it is marked."""


class ReportedResult(NamedTuple):
    """One of the results that are overlaid."""

    label: str
    result: Result
    panels: Mapping[str, Panel]
    gls: Gaussian
    """The GLS answer to set beside its samples."""
    gls_treatment: str
    """Which is the result's own, unless GLS could not be run again."""
    remark: str = ""
    """Why the model was not run, if it was not."""
    comparisons: Sequence[LibraryComparison] = ()
    """With other evaluations."""

    @property
    def resonance_experiments(self) -> list[str]:
        """Those that show single resonances, and are in none of the `panels`."""
        shared = {name for panel in self.panels.values() for name in panel.experiments}
        return [name for name in self.result.experiments if name not in shared]

    def experiment(self, name: str) -> FittedExperiment:
        """With a `scatter` that holds the unrecognized scatter as well as the resonances'."""
        data, errors = self.result.experiments[name], self.result.unrecognized
        if errors is None or not (size := errors.scatter[[*self.result.experiments].index(name)]):
            return data
        of_resonances = 0.0 if data.scatter is None else data.scatter
        return data._replace(scatter=np.hypot(of_resonances, size * data.calculated))


def parameter_labels(entries: Sequence[ReportedResult]) -> dict[str, str]:
    """Every parameter that any result has, with its unit."""
    labels: dict[str, str] = {}
    for names, units, _ in (entry.result.parameters for entry in entries):
        labels.update(zip(names, text.with_units(names, units), strict=True))
    return labels


def stands_out(result: Result) -> BoolArray:
    """For each experiment, whether its level or the whole set is far from what the rest predict."""
    if (found := result.validation) is None:
        return np.zeros(len(result.experiments), bool)
    return np.asarray((abs(found.level) > FAR_LEVEL) | (found.p_value < REFUTED))


def naming(what: str, entry: ReportedResult, entries: Sized, link: str = ", ") -> str:
    """`what`, followed by the result's label if there are several to tell apart."""
    return f"{what}{link}{entry.label}" if len(entries) > 1 else what
