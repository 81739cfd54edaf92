"""Takes relative uncertainties of calculated values, by iteratively reweighted least squares.

If a point's uncertainty is a fraction p of its measured value, those that fell low weigh most, and
their mean is low by about 2p². With u = p t, for the calculated values t of the best fit, the
weights no longer depend on the noise. They are then held, so every solver has the same likelihood.
The terms that a deck adds to its stated uncertainties are found in the same rounds.
"""

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import SolverError
from bmcfit.experiments.assemble import Assembly, Reference
from bmcfit.experiments.discrepancy.unstated import Unstated, linearise, unstated_at
from bmcfit.inference.discrepancy.sizes import SIZE_TOLERANCE, learn
from bmcfit.inference.least_squares.displacement import displacement, joint_mode, least_squares

MAX_BIAS = 1 / 3
"""Statistical uncertainties stay as stated unless that moves an answer by this many std."""
TOLERANCE = 1e-4
"""The relative change in any point's uncertainty at which the iteration ends."""
UNSTATED_TOLERANCE = 1e-3
"""The same for the calculated values, where the likelihood has terms that are not stated."""
MAX_ITERATIONS, _PATIENT_ROUNDS = 100, 10
_SWEEPS = 6
"""Over the sizes, in one round. Tuned on the reference cases: the next fit moves them anyway."""
_FIRST_STEPS = 40
"""Of the fit with the stated errors alone, which is only a start, and creeps if data disagree."""


def reweighted(assembly: Assembly, start: Array, treatment: str) -> Assembly:
    """The assembly with uncertainties that suit its own best fit, sought from `start` (d,).

    It is the very same assembly if they already do.
    """
    statistics = assembly.reference.statistics
    is_settled = assembly.reference.unstated is not None and start is assembly.reference.values
    if (statistics or assembly.design.needs_best_fit) and not is_settled:
        assembly, start = _iterate(assembly, start, statistics)
    if not statistics and any(each.has_relative_statistics for each in assembly.design.experiments):
        unbiased = assembly.referred_to(_reference(assembly, start, statistics=True))
        if _bias(assembly, unbiased, start, treatment) >= MAX_BIAS:
            assembly, _ = _iterate(assembly, start, statistics=True)
    return assembly


def _iterate(assembly: Assembly, values: Array, statistics: bool) -> tuple[Assembly, Array]:
    """Weigh and fit in turn, with θ fitted too, until the weights stay. Also the last fit (d,)."""
    has_unstated = assembly.design.has_unstated
    # Sizes that were learned at these values are a better start than the fit without any.
    if has_unstated and assembly.reference.guess is None:
        values = joint_mode(assembly.problem, values, _FIRST_STEPS)
    for count in range(MAX_ITERATIONS):
        reference = _reference(assembly, values, statistics)
        if has_unstated:
            try:
                reference = reference._replace(unstated=_learned(assembly, values))
            except np.linalg.LinAlgError:
                break  # The fit has run away to where the model has no finite values.
        if _has_settled(assembly.reference, reference, count):
            return assembly, values
        assembly = assembly.referred_to(reference)
        if has_unstated:
            # Those terms need cross sections at the fit, so it must keep within the bounds.
            fitted = joint_mode(assembly.problem, values)
        else:
            fitted = least_squares(assembly.problem, "fit", values).mean
        # Weights that swing to and fro settle under half steps.
        values = fitted if count < _PATIENT_ROUNDS else (values + fitted) / 2
    if has_unstated:
        raise SolverError(
            "the best fit does not settle, since the resonance scatter or the other unstated terms "
            "move with it. That happens where the data contradict the deck: free the parameters "
            "that are fixed, add `unrecognized: auto` if the deck lacks it, or leave out the "
            "lowest energies, where a bin holds fewest resonances"
        )
    raise SolverError(
        "the uncertainties that are percentages of calculated values do not settle, as happens "
        "where the model is near zero: give those experiments absolute uncertainties"
    )


def _reference(assembly: Assembly, values: Array, statistics: bool) -> Reference:
    """The calculated values at `values` (d,), of the experiments that need them."""
    problem, column = assembly.problem, values[:, None]
    with np.errstate(all="ignore"):
        outputs = problem.model(column[problem.model_rows])
    calculated = {
        each.name: term.calculated(outputs, column)[:, 0]
        for each, term in zip(assembly.design.experiments, problem.terms, strict=True)
        if each.has_relative_extra or (statistics and each.has_relative_statistics)
    }
    return Reference(calculated, statistics, values, assembly.reference.unstated)


@np.errstate(all="ignore")
def _learned(assembly: Assembly, values: Array) -> Unstated:
    """The unstated terms at `values` (d,), with their sizes some way nearer to the end."""
    problem, experiments, last = assembly.problem, assembly.experiments, assembly.reference.unstated
    scatter = last.scatter if last else assembly.reference.scatter
    defect = assembly.design.defect
    unstated = unstated_at(problem, assembly.scope, experiments, defect, values, scatter)
    if all(effect.size is not None for effect in unstated.sizes.effects):
        return unstated
    data = linearise(problem, experiments, unstated)
    start = last.sizes if last else assembly.reference.guess
    if start is None or len(start.values) != len(unstated.sizes.values):
        start = unstated.sizes
    return unstated._replace(
        sizes=learn(data, start._replace(effects=unstated.sizes.effects), _SWEEPS)
    )


def _has_settled(old: Reference, new: Reference, rounds: int) -> bool:
    if not (old.unstated if new.unstated else old.calculated) or old.statistics != new.statistics:
        return False
    if old.unstated and new.unstated:
        # Sizes can creep or alternate by amounts that move no answer, so patience runs out.
        slack = np.clip(rounds / _PATIENT_ROUNDS, 1, 3) ** 2
        pairs = zip(new.unstated.calculated, old.unstated.calculated, strict=True)
        has_stayed = all(np.allclose(*pair, slack * UNSTATED_TOLERANCE, 0) for pair in pairs)
        sizes = new.unstated.sizes
        change = max(sizes.change_from(old.unstated.sizes), sizes.last_change)
        return has_stayed and change < 2 * slack * SIZE_TOLERANCE
    return all(
        np.allclose(values, old.calculated[name], TOLERANCE, 0, equal_nan=True)
        for name, values in new.calculated.items()
    )


def _bias(stated: Assembly, unbiased: Assembly, start: Array, treatment: str) -> float:
    """The largest gap between their answers, in the std of a parameter or a cross section."""
    problem, rows = stated.problem, stated.problem.model_rows
    answer = least_squares(problem, treatment, start)
    with np.errstate(all="ignore"):
        jacobian = problem.model.linearise(answer.mean[rows, None])[1][:, :, 0]
    pulls = answer.pulls(displacement(answer, unbiased.problem), problem.n, rows, jacobian)
    return float(np.abs(pulls).max(initial=0))


def remarks(assembly: Assembly) -> tuple[str, ...]:
    """What the summary says if the statistical uncertainties are not the stated ones."""
    if not assembly.reference.statistics:
        return ()
    names = ", ".join(
        each.name for each in assembly.design.experiments if each.has_relative_statistics
    )
    return (
        f"the statistical uncertainties of {names} would weigh the points by their own noise, and "
        "so bias the answer: they were scaled to the calculated values",
    )
