"""What `bmcfit validate` finds, in words and as plain data."""

from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative, standard_deviations
from bmcfit.inference.misfit import REFUTED
from bmcfit.inference.posterior import Moments, PosteriorEstimate
from bmcfit.results import text
from bmcfit.results.digest import left_out, pick, trends
from bmcfit.results.record import Result


class WithoutOne(NamedTuple):
    """The answer without one experiment. If there is none, the arrays are None."""

    mean: Array | None
    """Of the parameters, and then of the predictions."""
    std: Array | None
    faults: tuple[str, ...]


def without_one(posterior: PosteriorEstimate, n: int, predicted: Moments | None) -> WithoutOne:
    moments = posterior.moments
    mean, std = moments.mean[:n], standard_deviations(moments.covariance)[:n]
    if predicted is not None:
        mean = np.append(mean, predicted.mean)
        std = np.append(std, standard_deviations(predicted.covariance))
    return WithoutOne(mean, std, posterior.faults)


class CrossValidation(NamedTuple):
    result: Result
    """With all the experiments."""
    without: tuple[WithoutOne, ...]

    @property
    def faults(self) -> list[str]:
        """Of the fits that failed."""
        pairs = zip(self.result.experiments, self.without, strict=True)
        own = [f"without {name}, {fault}" for name, each in pairs for fault in each.faults]
        return [*self.result.faults, *own]

    def shifts(self, index: int) -> Array | None:
        """How far each quantity moves without that experiment, in its std with all of them."""
        records, mean = (
            [self.result.posterior, *text.predicted(self.result)[1]],
            self.without[index].mean,
        )
        if mean is None:
            return None
        whole, std = (np.concatenate([getattr(r, f) for r in records]) for f in ("mean", "std"))
        return relative(mean - whole, std)

    def digest(self) -> dict[str, Any]:
        result = self.result
        return {
            **pick(result, "title", "method", "seed", "bmcfit_version"),
            "nuisance": result.treatment,
            "faults": self.faults,
            "warnings": result.other_warnings,
            "misfit": pick(result.misfit, "chi2", "points", "p_value") | trends(result.validation),
            "experiments": {
                name: self._experiment(index) | {"points": len(each.measured)}
                for index, (name, each) in enumerate(result.experiments.items())
            },
        }

    def _experiment(self, index: int) -> dict[str, Any]:
        assert self.result.validation is not None
        (mean, std, faults), shifts = self.without[index], self.shifts(index)
        found: dict[str, Any] = {**left_out(self.result.validation, index), "faults": faults}
        if mean is None or std is None or shifts is None:
            return found | {"parameters": None, "predictions": None}
        moves = [
            {"mean": m, "std": s, "shift": z} for m, s, z in zip(mean, std, shifts, strict=True)
        ]
        names, labels = self.result.parameters.names, text.predicted(self.result)[0]
        found["parameters"] = dict(zip(names, moves, strict=False))
        found["predictions"] = dict(zip(labels, moves[len(names) :], strict=True))
        return found

    def summary(self) -> str:
        heading = (
            "Each experiment is compared with what all the others and the priors predict for it. "
            "Its level is its offset in standard deviations, and p is for the whole set."
        )
        return text.page(
            [
                text.paragraphs([self.result.title, heading]),
                self._agreement(),
                self._moves(),
                text.paragraphs(f"Fault: {fault}" for fault in self.faults),
                text.paragraphs(f"Warning: {each}" for each in self.result.other_warnings),
            ]
        )

    def _agreement(self) -> list[str]:
        found, rows = self.result.validation, []
        assert found is not None
        for i, (name, each) in enumerate(self.result.experiments.items()):
            least = min(found.level_p_value[i], found.p_value[i])
            rows.append(
                [
                    name,
                    each.observable,
                    f"{len(each.measured):,}",
                    *text.offset(found.offset[i], found.offset_std[i]),
                    f"{found.level[i]:+z.1f}",
                    f"{found.chi2[i]:.1f}",
                    f"{found.p_value[i]:.2g}",
                    "disagrees" if least < REFUTED / len(found.level) else "",
                ]
            )
        header = [
            "experiment",
            "observable",
            "points",
            "offset",
            "std",
            "level",
            "chi-square",
            "p",
            "",
        ]
        sentence = (
            f"The levels have a root mean square of {np.sqrt(np.mean(found.level**2)):.2f}. All "
            f"the levels and slopes together have a chi-square of {found.trend_chi2:.1f} for "
            f"{found.trend_dof} (p = {found.trend_p_value:.2g})."
        )
        return text.table(header, rows, left=2) + text.paragraphs([sentence])

    def _moves(self) -> list[str]:
        names, labels = self.result.parameters.names, text.predicted(self.result)[0]
        rows = []
        for index, name in enumerate(self.result.experiments):
            row, shifts = [name], self.shifts(index)
            for own, part in ((names, slice(len(names))), (labels, slice(len(names), None))):
                if shifts is None or not own:
                    row.append("")
                    continue
                largest = int(np.abs(shifts[part]).argmax())
                row.append(f"{shifts[part][largest]:+z.2f} {own[largest]}")
            rows.append(row)
        header = ["without", "parameter", "prediction" if labels else ""]
        heading = "The largest moves without each, in standard deviations of the whole fit:"
        return [heading, *text.table(header, rows, left=3)]
