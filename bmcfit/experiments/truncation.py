"""What a model loses by ending its series or lacking structure, as `urr` may waves and levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.assemble import Assembly
from bmcfit.experiments.energy.stages import Formula, exact_stage
from bmcfit.inference.least_squares.displacement import displacement, least_squares
from bmcfit.models.base import Model, NextTerm, Reaction

ENERGIES = 24
"""At which a range is tried."""
NOTABLE_SHIFT = 0.5
"""In standard deviations."""
_MOST_NAMED = 4


class Omission(NamedTuple):
    """A reaction that something omitted changes by more than is allowed."""

    change: float
    """In barn, at the highest such energy."""
    finding: str
    remedy: str
    limit: float
    is_accepted: bool

    def error(self) -> InputError:
        return InputError(f"{self.finding}, past the limit of {self.limit:.0%}: {self.remedy}")


def omissions(
    model: Model,
    reactions: Sequence[Reaction],
    low: float,
    high: float,
    values: Mapping[str, float],
) -> dict[Reaction, Omission]:
    """Those of the reactions that the model cannot give from `low` to `high`, each at its worst."""
    energies = np.geomspace(low, high, ENERGIES if high > low else 1)
    found: list[tuple[Reaction, Omission]] = []
    for nuclide in dict.fromkeys(each.nuclide for each in reactions if each.name != "total"):
        own = [each for each in reactions if each.nuclide == nuclide and each.name != "total"]
        for other in model.with_other_structure(nuclide, high):
            found += _changes(model, other, own, energies, values)
    if longer := model.with_next_term({reaction.nuclide for reaction in reactions}):
        found += _changes(model, longer, reactions, energies, values)
    worst = sorted(found, key=lambda pair: (not pair[1].is_accepted, pair[1].change))
    return dict(found) | dict(worst)


def _changes(
    model: Model,
    longer: NextTerm,
    reactions: Sequence[Reaction],
    energies: Array,
    values: Mapping[str, float],
) -> Iterator[tuple[Reaction, Omission]]:
    names = {each: longer.counterparts.get(each.name, each.name) for each in reactions}
    pairs = {each: each._replace(name=name) for each, name in names.items() if name}
    if not pairs:
        return
    short, long = (
        each.stage(dict.fromkeys(own, energies), values, {})(np.empty((0, 1))).reshape(len(own), -1)
        for each, own in ((model, pairs.keys()), (longer.model, pairs.values()))
    )
    for reaction, kept, whole in zip(pairs, short, long, strict=True):
        # Just above a threshold, a cross section is judged by what it grows to within the range.
        size = np.maximum.accumulate(kept[::-1])[::-1]
        if (beyond := np.abs(whole - kept) > longer.limit * size).any():
            first, last = np.flatnonzero(beyond)[[0, -1]]
            has_room = first and kept[first - 1]
            holds = (
                f"keep below {float(format(energies[first - 1] / 1e3, '.3g')):g} keV"
                if has_room
                else "leave it out"
            )
            # Lines to paste end a message.
            ends = any("\n" in remedy for remedy in longer.remedies)
            finding = (
                f"{longer.term} would change {reaction.nuclide}'s {reaction.name} at "
                f"{energies[last] / 1e3:.4g} keV from {kept[last]:.3g} b to {whole[last]:.3g} b"
            )
            remedy = ", or ".join(longer.remedies if ends else [*longer.remedies, holds])
            change = abs(whole[last] - kept[last])
            yield reaction, Omission(change, finding, remedy, longer.limit, longer.is_accepted)


def check_truncation(
    model: Model, reaction: Reaction, low: float, high: float, values: Mapping[str, float]
) -> None:
    """Raise InputError if something omitted changes the reaction much from `low` to `high`."""
    for omission in omissions(model, [reaction], low, high, values).values():
        if not omission.is_accepted:
            raise omission.error()


def truncation_warnings(
    assembly: Assembly,
    start: Array,
    treatment: str,
    predictions: Sequence[Formula],
    labels: Sequence[str],
) -> tuple[str, ...]:
    """Name the parameters and predictions that the first omitted term would move notably.

    `start` (d,) is near the least-squares minimum, and `labels` name the predicted values.
    """
    bound, problem = assembly.scope.bound, assembly.problem
    longer = bound.model.with_next_term(bound.model.nuclides)
    if longer is None:
        return ()
    extended = bound._replace(model=longer.model)
    answer = least_squares(problem, treatment, start)
    shift = displacement(answer, problem._replace(model=extended.stage(assembly.scope.grids)))
    rows, slopes, direct = np.empty(0, np.intp), np.empty((0, 0)), np.empty(0)
    if predictions:
        own, other = exact_stage(bound, predictions), exact_stage(extended, predictions)
        rows = own.rows
        values, slopes = (each[..., 0] for each in own.linearise(answer.mean[rows, None]))
        direct = other(answer.mean[rows, None])[:, 0] - values
    pulls = answer.pulls(shift, problem.n, rows, slopes, direct)
    notable = np.flatnonzero(np.abs(pulls) >= NOTABLE_SHIFT)
    if not notable.size:
        return ()
    # Every such parameter is named, and the predictions that move most.
    predicted = sorted(notable[notable >= problem.n], key=lambda row: -abs(pulls[row]))
    names = [*problem.names[: problem.n], *labels]
    moved = ", ".join(
        f"{names[row]} by {pulls[row]:+.1f}"
        for row in (*notable[notable < problem.n], *predicted[:_MOST_NAMED])
    )
    advice = "".join(f": {remedy}" for remedy in longer.remedies)
    return (f"{longer.term} would move {moved} standard deviations{advice}",)
