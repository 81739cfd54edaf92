"""The interface of an observable: what an ideal experiment would measure."""

from collections.abc import Collection, Hashable

import numpy as np

from bmcfit.arrays import IntArray
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import Mixture, Scope
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.shielding.sample import Sample
from bmcfit.models.base import Reaction


class Observable:
    """A subclass gives `expression`, and overrides what differs from the defaults here."""

    unit = ""
    """Of its values: b, or empty for a pure number."""
    axis = "Energy"
    """What a point's energy is: the neutron's "Energy", a spectrum's "kT", or "" if it has none."""
    mixture: Mixture | None = None
    """If it is a plain cross section: which. Experiments on the same one are drawn together."""

    def __init__(self, label: str, reactions: Collection[Reaction]) -> None:
        self.label = label
        """What summaries and figures call it, such as "capture" or "transmission"."""
        self.reactions = tuple(reactions)
        """All that `expression` asks of the model."""

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        """Its value at each of the measurement's points or bins, written in `scope`'s terms."""
        raise NotImplementedError

    def factor(self, measurement: Measurement, scope: Scope) -> Expression | None:
        """What multiplies each point's dilute value, if it is a thick sample's."""
        return None

    def samples(self, measurement: Measurement) -> tuple[list[Sample], IntArray]:
        """The thick samples whose self-shielding is computed, and which one each point is of."""
        return [], np.empty(0, np.intp)

    def signature(self) -> Hashable:
        """What tells a copy of this experiment from another with the same values, if need be."""
        return None
