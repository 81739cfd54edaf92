"""A library's group cross sections in its resolved range, from its own resonances."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from bmcfit.deck import document
from bmcfit.deck.node import Origin
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError
from bmcfit.experiments.design import Groups
from bmcfit.experiments.energy.scope import BoundModel, Mixture
from bmcfit.experiments.energy.stages import exact_stage, in_groups
from bmcfit.experiments.resonances.focus import Focus
from bmcfit.models.base import Model, Reaction
from bmcfit.models.types import read_model
from bmcfit.results.report.comparison import GroupValues

_NO_STD = "the covariances of resolved resonances are not propagated"


def with_resonances(
    others: GroupValues, tape: str, nuclide: str, mixture: Mixture, groups: Groups, kelvin: float
) -> GroupValues:
    """The tape's `others`, with the groups that lie wholly in its resolved range filled in."""
    mixture = {Reaction(nuclide, each.name): share for each, share in mixture.items()}
    try:
        model = _model(Path(tape).read_bytes(), nuclide)
        model.quantities(mixture, ())
    except InputError:
        return others  # These say where the tape's resonances are not reconstructed.
    (low, high), bounds = model.span(nuclide), groups.bounds
    (inside,) = ((bounds[:-1] >= low) & (bounds[1:] <= high)).nonzero()
    if not len(inside):
        return others
    own = groups._replace(bounds=bounds[inside[0] : inside[-1] + 2])
    bound = BoundModel(model, {}, {}, (), focus=Focus(*np.empty((4, 0))))
    mean, std, causes = others.mean.copy(), others.std.copy(), np.array(others.causes, object)
    mean[inside] = exact_stage(bound, [in_groups(mixture, own, kelvin)])(np.empty((0, 1)))[:, 0]
    std[inside], causes[inside] = np.nan, _NO_STD
    return GroupValues(mean, std, causes.tolist())


@lru_cache(maxsize=2)
def _model(content: bytes, nuclide: str) -> Model:
    section = f"{{type: resolved, endf: tape, target: {nuclide}}}"
    return read_model(document.parse(section, "", Origin(stored={"tape": content})), Sources())
