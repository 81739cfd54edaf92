"""Refusing a program whose input or output has too few digits for the posterior.

Rounding makes the model a staircase. Where a step is wide, the emulator learns it faithfully, and
the answer is that of the steps. So each rounding is held against the width that it must resolve.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError, ModelError
from bmcfit.inference.emulation.verification import Predict
from bmcfit.inference.posterior import GoodnessOfFit
from bmcfit.inference.problem import Problem
from bmcfit.models.own.program import Program
from bmcfit.results.record import Result
from bmcfit.workflow.own.runs import RealStage

_STEP = 0.1
"""In standard deviations. A step this wide adds 0.1²/12 of the variance, which is under 0.1%."""
_STEP_FOR_DERIVATIVES = 0.01
"""The same for GLS's inputs, whose differences span about one standard deviation."""
_FINEST = 1e-3
"""No prediction needs more than this fraction of its value to be resolved."""
_PROBES = np.sin(np.arange(64))
"""Trial values, in standard deviations from the centre. Sines avoid every decimal grid."""


class Rounding:
    """Checks at the prior, after each round and at the answer. The early ones only save runs."""

    def __init__(
        self, program: Program, free: Sequence[str], problem: Problem, runs: RealStage, gls: bool
    ) -> None:
        self._program, self._free, self._problem, self._runs = program, free, problem, runs
        self._step = _STEP_FOR_DERIVATIVES if gls else _STEP
        # Of random signs, so that rounding errors do not pass for a normalisation.
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], runs.size)

    def check_prior(self) -> None:
        prior, rows = self._problem.prior, self._problem.model_rows
        self._check_inputs(prior.mean[rows], prior.std[rows])

    def check_round(self, inputs: Array, outputs: Array) -> None:
        """On runs at `inputs` (p, B), which are spread at least as widely as the posterior."""
        self._check_inputs(inputs.mean(1), inputs.std(1))
        values = self._problem.prior.mean[:, None].repeat(inputs.shape[1], axis=1)
        values[self._problem.model_rows] = inputs
        self._check_outputs(values, outputs, self._runs.rounding)

    def check_answer(self, misfit: GoodnessOfFit, mean: Array, outputs: Array) -> None:
        """At the posterior `mean` (d, 1), where the model gives `outputs` (K, 1)."""
        rows = self._problem.model_rows
        # Each input is rounded by itself, so what counts is its width with the others held.
        held = np.diag(np.linalg.inv(misfit.covariance[np.ix_(rows, rows)])) ** -0.5
        self._check_inputs(misfit.mean[rows], held)
        # The latest runs lie around the answer, which may straddle a power of ten.
        self._check_outputs(mean, outputs, lambda _: self._runs.rounding())

    def check_predictions(
        self, predict: Predict, mean: Array, outputs: Array, result: Result
    ) -> Result:
        """The same for the predictions of a result, which is returned as it is."""
        records = [*result.cross_sections.values(), result.multigroup]
        std = np.concatenate([np.empty(0), *(record.std for record in records if record)])
        steps = predict(self._runs.rounding()[:, None], mean)[:, 0]
        allowed = np.maximum(_STEP * std, _FINEST * np.abs(predict(outputs, mean)[:, 0]))
        if (steps > allowed).any():
            worst = (steps - allowed).argmax()
            raise self._coarse(
                f"a prediction is rounded to {steps[worst]:.1g} b, beside a standard deviation of "
                f"{std[worst]:.1g} b"
            )
        return result

    def _check_inputs(self, centres: Array, widths: Array) -> None:
        for name, centre, std in zip(self._free, centres, widths, strict=True):
            # An input that is held fixed has a spread of the arithmetic's own rounding.
            if not std > 1e-12 * abs(centre):
                continue
            for field in (each for each in self._program.fields if each.name == name):
                probes = centre + std * _PROBES
                error = np.abs(field.as_written(probes) - probes).max()
                if 2 * error > self._step * std:
                    raise InputError(
                        f"{field} rounds {name} by up to {error:.1g}, which is too coarse beside "
                        f"a standard deviation of {std:.2g}: {field.advice}",
                        field.position,
                    )

    def _check_outputs(
        self, values: Array, outputs: Array, rounding: Callable[[Array], Array]
    ) -> None:
        """At the best of some runs (d, B), with the `rounding` of that run's outputs.

        Σ (step/uncertainty)² over an experiment's points is (χ²(+steps) + χ²(−steps))/2 − χ².
        """
        if not self._runs.rounding().any():
            return
        for term in self._problem.terms:
            chi2 = np.nan_to_num(term.chi2(outputs, values), nan=np.inf)
            best = int(chi2.argmin())
            steps = (self._signs * rounding(outputs[:, best]))[:, None]
            moved = outputs[:, best, None] + np.hstack([-steps, steps])
            squares = term.chi2(moved, values[:, [best, best]]).mean() - chi2[best]
            # Far from the data, only the distance to them needs to be resolved.
            if _STEP**2 * max(chi2[best], term.points) < squares < np.inf:
                raise self._coarse(
                    f"its rounding is {(squares / term.points) ** 0.5:.1g} times the "
                    f"uncertainties of experiment {term.name}"
                )

    def _coarse(self, finding: str) -> ModelError:
        advice = "have it print six significant digits or more"
        for field in self._program.fields:
            if field.is_energy and field.layout:
                advice += f", and in place of {field} at {field.position} {field.advice}"
        return self._program.failure(f"has too few digits, as {finding}: {advice}")
