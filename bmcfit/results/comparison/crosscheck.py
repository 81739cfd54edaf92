"""The solvers' answers side by side, and whether GLS is adequate."""

from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import largest, relative
from bmcfit.results import text
from bmcfit.results.comparison.quantities import tables
from bmcfit.results.digest import pick
from bmcfit.results.record import Result

GLS, HABERT, MC_MARGI, BMC = "gls", "gls habert", "mc_margi", "bmc"
LIMITS = {"mean": 0.1, "std": 0.05, "correlation": 0.1, "quantile": 0.25}
"""How far from BMC an adequate answer may be: means and quantiles in standard deviations,
standard deviations relatively, and correlations absolutely."""
_NOISE = 2
"""Monte Carlo errors by which a difference must pass its limit to count."""
_MOST_OF_LEVELS = 12
"""Parameters that are listed for a model that has levels, of which there may be hundreds."""
_EVIDENCE = ("log_evidence", "log_evidence_error")


class Answer(NamedTuple):
    """What one solver made of the deck."""

    solver: str
    seconds: float
    result: Result | None
    refusal: str = ""
    """Why there is no result."""

    @property
    def objection(self) -> str:
        """Why the answer cannot be used; empty if it can."""
        return self.refusal if self.result is None else "; ".join(self.result.faults)


class Departure(NamedTuple):
    """The largest difference of one kind from BMC, in the units of LIMITS."""

    quantity: str
    size: float
    error: float

    @property
    def beyond_noise(self) -> float:
        return abs(self.size) - _NOISE * self.error


def differences(result: Result, reference: Result) -> dict[str, Departure]:
    """By kind, where `result` is furthest from `reference` beyond their Monte Carlo errors.

    The quantities are those of `compare`, for the parameters, the predictions and the defect.
    """
    own = tables(result)
    found: dict[str, list[Departure]] = {kind: [] for kind in LIMITS}
    for (part, kind), exact in tables(reference).items():
        if kind in LIMITS and part not in ("nuisance", "cross_covariance", "sizes"):
            sizes = (own[part, kind].value - exact.value) / exact.scale
            errors = np.hypot(own[part, kind].error, exact.error) / exact.scale
            furthest = int((np.abs(sizes) - _NOISE * errors).argmax())
            at = row, column = divmod(furthest, len(exact.columns))
            name = exact.rows[row]
            name = f"{name} and {exact.columns[column]}" if exact.symmetric else name
            found[kind].append(Departure(name, float(sizes[at]), float(errors[at])))
    return {kind: max(each, key=lambda one: one.beyond_noise) for kind, each in found.items()}


_PHRASES = {
    "mean": "the mean of {0} is off by {1:+.2f} standard deviations",
    "std": "the standard deviation of {0} is off by {1:+.0%}",
    "correlation": "the correlation of {0} is off by {1:+.2f}",
    "quantile": "a quantile of {0} is off by {1:+.2f} standard deviations",
}


def _shortcomings(answer: Answer, reference: Result) -> list[str]:
    if answer.result is None or answer.objection:
        return [answer.objection]
    return [
        _PHRASES[kind].format(*difference)
        for kind, difference in differences(answer.result, reference).items()
        if difference.beyond_noise > LIMITS[kind]
    ]


class Crosscheck(NamedTuple):
    """The answers of all solvers, with BMC's last."""

    answers: tuple[Answer, ...]

    @property
    def reference(self) -> Result | None:
        """BMC's result, if it can be trusted."""
        return None if self.answers[-1].objection else self.answers[-1].result

    def adequate(self, answer: Answer) -> bool | None:
        """None where BMC cannot say."""
        return None if self.reference is None else not _shortcomings(answer, self.reference)

    def verdict(self) -> str:
        """Whether GLS will do for this deck, in a sentence."""
        if self.reference is None:
            objection = self.answers[-1].objection
            return f"No verdict, since BMC's answer cannot be trusted: {objection}."
        if shortcomings := _shortcomings(self.answers[0], self.reference):
            return f"GLS is NOT adequate for this deck: {'; '.join(shortcomings)}."
        return (
            f"GLS is adequate for this deck: it is within {LIMITS['mean']} standard deviations of "
            f"BMC's means and {LIMITS['quantile']} of its quantiles, {LIMITS['std']:.0%} of its "
            f"standard deviations and {LIMITS['correlation']} of its correlations."
        )

    def digest(self) -> dict[str, Any]:
        """Everything in `summary`, as plain data."""
        solvers: dict[str, dict[str, Any]] = {}
        for answer in self.answers:
            entry: dict[str, Any] = {
                "seconds": answer.seconds,
                "objection": answer.objection or None,
                "adequate": self.adequate(answer),
            }
            solvers[answer.solver] = entry
            if result := answer.result:
                fields = ("mean", "std", "mean_error", "std_error", "correlation")
                entry |= pick(result.posterior, *fields)
                entry |= {"names": result.parameters.names, "warnings": result.warnings}
                entry |= {key: result.diagnostics[key] for key in _EVIDENCE}
            if result and self.reference:
                found = differences(result, self.reference)
                entry["differences"] = {kind: each._asdict() for kind, each in found.items()}
        adequate = self.adequate(self.answers[0])
        return {"gls_adequate": adequate, "verdict": self.verdict(), "solvers": solvers}

    def _parameter_table(self) -> list[str]:
        solved = [(a.solver, a.result) for a in self.answers if a.result is not None]
        if not solved:
            return []
        last, rows = solved[-1][1], []
        names = last.parameters.names
        most = _MOST_OF_LEVELS if last.has_levels else len(names)
        moves = [np.subtract(each.posterior[:2], last.posterior[:2]) for _, each in solved]
        for i in largest(relative(np.abs(moves).max(axis=(0, 1)), last.posterior.std), most):
            mean, std = last.posterior.mean[i], last.posterior.std[i]
            show = text.formatter(mean, std)
            for index, (solver, result) in enumerate(solved):
                own_mean, own_std = result.posterior.mean[i], result.posterior.std[i]
                row = ["" if index else names[i], solver, show(own_mean), show(own_std)]
                against = [f"{(own_mean - mean) / std:+z.3f}", f"{own_std / std - 1:+z.1%}"]
                rows.append(row + (against if self.reference and solver != BMC else ["", ""]))
        header = ["parameter", "solver", "mean", "std", "(mean - bmc)/std", "std/bmc - 1"]
        rest = text.more(len(names), most, ", on which the solvers differ less.")
        return text.table(header, rows, left=2) + rest

    def _solver_table(self) -> list[str]:
        rows = []
        for answer in self.answers:
            cells = [""] * (len(LIMITS) + 1)
            if answer.result and self.reference and answer.solver != BMC:
                found = differences(answer.result, self.reference)
                cells = [f"{abs(difference.size):.3f}" for difference in found.values()]
                cells.append("yes" if self.adequate(answer) else "no")
            evidence = f"{answer.result.diagnostics['log_evidence']:.2f}" if answer.result else ""
            rows.append([answer.solver, f"{answer.seconds:.3f}", evidence, *cells])
        caption = "Times, and the largest differences from BMC over parameters and predictions:"
        header = ["solver", "seconds", "log evidence", *LIMITS, "adequate"]
        return [caption, *text.table(header, rows)]

    def summary(self) -> str:
        """The tables and the verdict, for a terminal."""
        result = self.answers[-1].result
        heading = [result.title, f"Nuisance parameters: {result.treatment}."] if result else []
        notes = [f"{a.solver}: {a.objection}." for a in self.answers[1:-1] if a.objection]
        notes += [f"Warning: {w}" for w in result.other_warnings] if result else []
        sections = (
            text.paragraphs(heading),
            self._parameter_table(),
            self._solver_table(),
            text.paragraphs(notes),
            text.paragraphs([self.verdict()]),
        )
        return text.page(sections)
