"""The cross sections of the resolved model's nuclides, as a `Stage`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.resonances import SpinGroup
from bmcfit.models.panels import NODES, Panels
from bmcfit.models.resolved.formalism import ResonanceFormulas
from bmcfit.models.resolved.nuclide import ELASTIC_BACKGROUND, ResolvedNuclide
from bmcfit.models.resolved.reich_moore import ReichMoore
from bmcfit.models.resolved.windows import GroupWindows

LOWEST_ENERGY = 1.001e-5
"""eV. A range that starts where ENDF-6 does goes on down to zero, as broadening needs."""


def _formulas(group: SpinGroup, reactions: Sequence[str]) -> ResonanceFormulas:
    if group.formalism == "Reich-Moore":
        return ReichMoore(group, reactions)
    from bmcfit.models.resolved.breit_wigner import BreitWigner

    return BreitWigner(group, reactions)


class _RangeGroup(NamedTuple):
    windows: GroupWindows
    outputs: slice


class NuclideStage:
    """R reactions of one nuclide: K outputs of each, on `panels` or else at `energies`."""

    def __init__(
        self,
        nuclide: ResolvedNuclide,
        reactions: Sequence[str],
        sites: Panels | Array,
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> None:
        """Energies ascend. No panel reaches from one of the nuclide's ranges into another."""
        w = sites.nodes.ravel() if isinstance(sites, Panels) else np.sqrt(sites)
        name = nuclide.prefix + ELASTIC_BACKGROUND
        self._scatters = np.array([[each in ("total", "elastic")] for each in reactions], float)
        self._background = list(free).index(name) if name in free else None
        self._fixed = np.array([[nuclide.background(each, w * w) for each in reactions]])
        self._fixed += fixed.get(name, 0.0) * self._scatters
        self._groups: list[_RangeGroup] = []
        starts = [each.low if each.low > LOWEST_ENERGY else 0.0 for each in nuclide.ranges]
        ends = [*w.searchsorted(np.sqrt(starts)).tolist(), len(w)]
        bound = nuclide.bind(fixed, free)
        for each, levels, first, last in zip(nuclide.ranges, bound, ends, ends[1:], strict=False):
            own = (
                sites.take(slice(first // NODES, last // NODES))
                if isinstance(sites, Panels)
                else w[first:last]
            )
            for group, whole in zip(each.groups, levels, strict=True) if first < last else ():
                windows = GroupWindows(_formulas(group, reactions), whole, own)
                if windows.is_fixed:
                    windows.add(np.empty((0, 1)), self._fixed[..., first:last])
                else:
                    self._groups.append(_RangeGroup(windows, slice(first, last)))

    def fill(self, values: Array, out: Array, slopes: Array | None) -> None:
        """`out` is (B, R, K), and `slopes` (B, p, R, K) are zero so far."""
        out[:] = self._fixed
        for windows, outputs in self._groups:
            windows.add(values, out[..., outputs], None if slopes is None else slopes[..., outputs])
        if self._background is not None:
            out += values[self._background, :, None, None] * self._scatters
            if slopes is not None:
                slopes[:, self._background] += self._scatters

    @property
    def shape(self) -> tuple[int, int]:
        return self._fixed.shape[1], self._fixed.shape[2]


class ResolvedStage:
    """The outputs of its `parts` in a row, or those among them that `order` picks."""

    def __init__(self, parts: Sequence[NuclideStage], order: np.ndarray | None = None) -> None:
        self._parts, self._order = parts, slice(None) if order is None else order
        self._ends = np.cumsum([0, *(np.prod(part.shape) for part in parts)]).astype(int).tolist()

    @np.errstate(all="ignore")
    def _run(self, values: Array, slopes: Array | None) -> Array:
        out = np.empty((values.shape[1], self._ends[-1]))
        for part, first, last in zip(self._parts, self._ends, self._ends[1:], strict=False):
            own = (
                None
                if slopes is None
                else slopes[..., first:last].reshape(*slopes.shape[:2], *part.shape)
            )
            part.fill(values, out[:, first:last].reshape(len(out), *part.shape), own)
        return out[:, self._order].T

    def __call__(self, values: Array) -> Array:
        return self._run(values, None)

    def linearise(self, values: Array) -> tuple[Array, Array]:
        slopes = np.zeros((*values.shape[::-1], self._ends[-1]))
        return self._run(values, slopes), slopes[..., self._order].transpose(1, 2, 0)
