"""One spin group's cross sections, a *window* of energies at a time.

Only the few levels in or beside a window are summed at each energy. The sum over all others is
smooth there, and is interpolated from a few energies. Those that do not vary are summed once.

On panels, the outputs are the least-squares polynomials of the cross section σ:

    σ̂_k = ∫ σ ℓ_k dw / ∫ ℓ_k dw

for the Lagrange polynomial ℓ_k of node k. They have the same integral as σ with any function that
is a polynomial on the panels, such as the Doppler kernel. The integral follows each level to
wherever it has moved, so the panels need not resolve levels that are narrower than that kernel.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, ComplexArray, IntArray, blocks, gauss_legendre
from bmcfit.models.panels import NODES, Panels, lagrange, series_tails
from bmcfit.models.resolved.formalism import Levels, ResonanceFormulas, Response
from bmcfit.models.resolved.free_levels import FIXED, FreeLevels

# Derived: a pole that is 2 half widths from the centre leaves 16 nodes an error of 10⁻⁹.
_NEAR, _FAR_NODES = 2.0, 16
# Derived: at 1.7 half widths, Gauss's rule errs by 10⁻¹⁰. It errs by about the square of a tail.
_POLE_DISTANCE, _LARGEST_TAIL = 1.7, 3e-3
# Tuned on U-238 and Pu-241. They steer only the effort.
_MOST_NEAR, _FEWEST_ENERGIES, _MOST_ENERGIES, _FEW_FREE = 16, 100, 800, 6
_CACHED_VALUES = 102_400  # energies × parameter sets that are worked on at once
# Limits: the width in √eV over which penetrabilities stay smooth, and the rounds of halving.
_WIDEST, _MOST_HALVINGS = 100.0, 12
# Guards: a cross section in barn that counts as zero, and a threshold's width as a share of its w.
_NEGLIGIBLE, _CUSP = 1e-9, 1e-6


def poles_of(levels: Levels) -> ComplexArray:
    """(B, L) about where each level's pole lies in w, by its total width."""
    width = np.abs(levels.capture + levels.widths.sum(1))
    return np.asarray(np.sqrt(levels.energy + 0.5j * width))


def _distinct(poles: ComplexArray) -> ComplexArray:
    """Rounded to about their own widths, so that a whole batch has only a few."""
    poles = poles[np.isfinite(poles)]
    unit = np.exp2(np.floor(np.log2(np.maximum(poles.imag, 1e-12))))
    rounded = np.sort(np.rint(poles.real / unit) * unit + 1j * unit)
    return np.asarray(rounded[np.diff(rounded, prepend=0) != 0])


class _Rule(NamedTuple):
    """The n energies at which a window runs, for its K outputs."""

    energies: Array
    from_far: Array  # (far nodes, n)
    fixed_sums: ComplexArray  # (1, S, n)
    projection: Array | None  # (pieces, NODES, NODES), unless the outputs are at those energies
    owners: Array  # (panels, pieces) 1 where a piece is part of a panel

    def outputs(self, function: Array) -> Array:
        """(..., K) from (..., n)."""
        if self.projection is None:
            return function
        by_piece = (
            function.reshape(-1, len(self.projection), NODES).swapaxes(0, 1) @ self.projection
        )
        sums = self.owners @ by_piece.reshape(len(by_piece), -1)
        by_panel = sums.reshape(len(sums), -1, NODES).swapaxes(0, 1)
        return np.asarray(by_panel.reshape(*function.shape[:-1], -1))


class Window:
    """Its `sites` are points in w, or pieces of the `panels` on which it gives its outputs."""

    def __init__(
        self,
        formulas: ResonanceFormulas,
        fixed: Levels,
        sites: Array | Panels,
        panels: Panels | None = None,
    ) -> None:
        self._formulas, self._sites, self._panels = formulas, sites, panels
        low, high = (
            (sites.left[0], sites.right[-1]) if isinstance(sites, Panels) else sites[[0, -1]]
        )
        self._low, self._width = low, max(high - low, _CUSP * high)
        self._far_energies = (low + self._width * gauss_legendre(_FAR_NODES)[0]) ** 2
        is_near = self._is_near(fixed)
        self._near = fixed.take(np.flatnonzero(is_near))
        self._far_sums = formulas.sums(fixed.take(np.flatnonzero(~is_near)), self._far_energies)
        self._last: tuple[bytes, Panels] | None = None
        self._last_rule: tuple[bytes, _Rule] | None = None

    def _is_near(self, levels: Levels) -> BoolArray:
        """(L,) in any set of the batch."""
        distance = np.abs(np.sqrt(levels.energy + 0j) - self._low - self._width / 2)
        return np.asarray(~(distance >= _NEAR * self._width / 2).all(0))

    def _rule(self, sites: Array | Panels) -> _Rule:
        w = sites.nodes.ravel() if isinstance(sites, Panels) else sites
        if self._last_rule and self._last_rule[0] == w.tobytes():
            return self._last_rule[1]
        from_far = lagrange((w - self._low) / self._width, _FAR_NODES).T
        projection, owners, panels = None, np.empty(0), self._panels
        if isinstance(sites, Panels) and panels and not np.array_equal(sites, panels):
            owner = panels.holding((sites.left + sites.right) / 2)
            projection = panels.basis(owner[:, None], sites.nodes) * sites.weights[..., None]
            projection /= panels.weights[owner, None]
            owners = np.eye(len(panels.left))[:, owner]
        sums = self._formulas.sums(self._near, w * w) + self._far_sums @ from_far
        rule = _Rule(w * w, from_far, sums, projection, owners)
        self._last_rule = w.tobytes(), rule
        return rule

    def _around(self, levels: Levels) -> Array | Panels:
        """The sites, with pieces that are graded towards these levels."""
        if not isinstance(self._sites, Panels) or not levels.energy.size:
            return self._sites
        poles = _distinct(poles_of(levels))
        if self._last is None or self._last[0] != poles.tobytes():
            self._last = poles.tobytes(), self._sites.clear_of(poles, _POLE_DISTANCE)
        return self._last[1]

    def add(
        self, free: FreeLevels, levels: Levels, phase_radii: Array, out: Array, slopes: Array | None
    ) -> None:
        """Add its cross sections to `out` (B, R, K), and their derivatives to (B, p, R, K)."""
        formulas, is_near = self._formulas, self._is_near(levels)
        sites = self._around(levels.take(np.flatnonzero(is_near)))
        is_near |= np.count_nonzero(~is_near) <= _FEW_FREE
        near, far = np.flatnonzero(is_near), np.flatnonzero(~is_near)
        far_sums = formulas.sums(levels.take(far), self._far_energies) if far.size else None
        for _ in range(_MOST_HALVINGS):
            rule = self._rule(sites)
            sums = rule.fixed_sums
            if near.size:
                sums = sums + formulas.sums(levels.take(near), rule.energies)
            if far_sums is not None:
                sums = sums + far_sums @ rule.from_far
            found = formulas.response(
                sums, rule.energies, levels.radii, phase_radii, slopes is not None
            )
            # Interference can make a resonance far narrower than its widths say.
            if (
                not isinstance(sites, Panels)
                or not (is_rough := _rough(found) & sites.can_halve()).any()
            ):
                break
            sites = sites.halved(is_rough)
        out += rule.outputs(found.cross_sections)
        if slopes is not None:
            for inputs, block in self._slopes(rule, found, free, levels, near, far):
                if len(set(inputs.tolist())) == len(inputs):
                    slopes[:, inputs] += block
                else:
                    np.add.at(slopes.swapaxes(0, 1), inputs, block.swapaxes(0, 1))

    def _slopes(
        self,
        rule: _Rule,
        found: Response,
        free: FreeLevels,
        levels: Levels,
        near: IntArray,
        far: IntArray,
    ) -> Iterator[tuple[IntArray, Array]]:
        """Some q inputs, and the derivatives (B, q, R, K) that they add."""
        assert found.by_sums is not None
        assert found.by_radii is not None
        if near.size:
            own = levels.take(near)
            inputs, of_sums = free.take(near).chain(own, self._formulas.slopes(own, rule.energies))
            yield inputs, rule.outputs(np.einsum("brsn,bqsn->bqrn", found.by_sums, of_sums).real)
        if far.size:
            own = levels.take(far)
            inputs, of_sums = free.take(far).chain(
                own, self._formulas.slopes(own, self._far_energies)
            )
            # Re(a b) = Re a Re b − Im a Im b, summed over the sums and the far nodes.
            parts = np.concatenate([found.by_sums.real, -found.by_sums.imag], axis=2)
            by_far = rule.outputs(parts[:, :, :, None] * rule.from_far)
            of_far = np.concatenate([of_sums.real, of_sums.imag], axis=2)
            block = of_far.reshape(len(of_far), 1, len(inputs), -1) @ by_far.reshape(
                *by_far.shape[:2], -1, by_far.shape[-1]
            )
            yield inputs, block.swapaxes(1, 2)
        if (is_free := free.radius_inputs.ravel() != FIXED).any():
            block = rule.outputs(found.by_radii[:, :, is_free]).swapaxes(1, 2)
            yield free.radius_inputs.ravel()[is_free], block


def _rough(found: Response) -> BoolArray:
    """The pieces on which some cross section is not close to a polynomial."""
    sigma = found.cross_sections.reshape(-1, found.cross_sections.shape[-1] // NODES, NODES)
    size = np.abs(sigma @ gauss_legendre(NODES)[1]) + _NEGLIGIBLE
    return np.asarray((series_tails(sigma) > _LARGEST_TAIL * size).any(0))


class GroupWindows:
    """A spin group's K outputs of R reactions, on panels or else at ascending points in w."""

    def __init__(
        self, formulas: ResonanceFormulas, whole: FreeLevels, sites: Panels | Array
    ) -> None:
        # A free channel radius acts on every level.
        varies = (whole.inputs != FIXED).any(0) | (whole.radius_inputs[0] != FIXED).any()
        self.free = whole.take(np.flatnonzero(varies))
        self.is_fixed = not varies.any() and (whole.radius_inputs == FIXED).all()
        held = whole._replace(
            inputs=0 * whole.inputs + FIXED, radius_inputs=0 * whole.radius_inputs + FIXED
        )
        everything = held.levels(np.empty((0, 1)))
        fixed = everything.take(np.flatnonzero(~varies))
        centres = np.sort(np.sqrt(everything.energy[0].clip(0)))
        self._windows: list[tuple[slice, Window]] = []
        if not isinstance(sites, Panels):
            runs = _runs(sites, sites, centres, np.arange(len(sites) + 1))
            self._windows = [(run, Window(formulas, fixed, sites[run])) for run in runs]
            return
        panels = sites
        cusps = np.sqrt([c.threshold for c in formulas.channels if c.threshold]) * (1 + 1j * _CUSP)
        pieces = panels.clear_of(np.append(poles_of(fixed), cusps), _POLE_DISTANCE)
        finest = pieces.clear_of(poles_of(everything)[0], _POLE_DISTANCE)
        counts = NODES * np.append(finest.left.searchsorted(pieces.left), len(finest.left))
        for run in _runs(*pieces, centres, counts):
            own = pieces.take(run)
            first, last = panels.holding((own.left + own.right)[[0, -1]] / 2).tolist()
            window = Window(formulas, fixed, own, panels.take(slice(first, last + 1)))
            self._windows.append((slice(NODES * first, NODES * (last + 1)), window))

    def add(self, values: Array, out: Array, slopes: Array | None = None) -> None:
        """At `values` (p, B), add to the cross sections (B, R, K) and `slopes` (B, p, R, K)."""
        batch = max(_CACHED_VALUES // _MOST_ENERGIES // (1 if slopes is None else 4), 1)
        for sets in blocks(values.shape[1], batch):
            levels, radii = (
                self.free.levels(values[:, sets]),
                self.free.phase_radii(values[:, sets]),
            )
            for outputs, window in self._windows:
                own = None if slopes is None else slopes[sets, ..., outputs]
                window.add(self.free, levels, radii, out[sets, :, outputs], own)


def _runs(left: Array, right: Array, centres: Array, counts: IntArray) -> list[slice]:
    """Windows of pieces, for levels at the `centres` in w. `counts` energies lie before each."""
    runs, pending = [], [slice(0, len(left))] if len(left) else []
    while pending:
        run = pending.pop()
        low, high, count = left[run.start], right[run.stop - 1], run.stop - run.start
        energies = counts[run.stop] - counts[run.start]
        margin = (_NEAR - 1) * (high - low) / 2
        near = np.ptp(centres.searchsorted([low - margin, high + margin]))
        is_crowded = near > _MOST_NEAR and energies > _FEWEST_ENERGIES
        if count > 1 and (is_crowded or energies > _MOST_ENERGIES or high - low > _WIDEST):
            middle = run.start + count // 2
            pending += [slice(middle, run.stop), slice(run.start, middle)]
        else:
            runs.append(run)
    return runs
