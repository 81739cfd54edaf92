"""Partial cross sections: σ = (π/k²) Σ g_J Σ T_a T_c W_ac/T, over compound states and channels.

A neutron channel has T = 4x/((1 + x)² + y²), with the x and y of `waves` at the neutron's energy,
and Moldauer's ν = 1.78 + (T^1.212 − 0.78) exp(−0.228 ΣT) degrees of freedom. Derivatives are
passed backwards, from each cross section to its transmission coefficients and on to the
parameters, so that their cost hardly depends on the number of parameters.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.models.hard_sphere import unit_area
from bmcfit.models.urr.channels import FISSION, ChannelLayout, Scheme, statistical_weight
from bmcfit.models.urr.fluctuations import Integral
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.kernels import Part
from bmcfit.models.urr.waves import Waves, WaveState
from bmcfit.models.urr.widths import Fission, capture_widths

CACHED_CHANNELS = 24_000
"""Channels × parameter sets that are worked on at once."""


def partial_parts(inputs: Inputs, rows: Mapping[str, IntArray], energies: Array) -> Iterator[Part]:
    """Kernels for these outputs of each reaction. For elastic they give σ_elastic − σ_total."""
    scheme = Scheme(inputs.nucleus)
    reactions = np.repeat(list(rows), [len(each) for each in rows.values()])
    outputs = np.concatenate(list(rows.values()))
    block = np.cumsum(scheme.open_channels(energies[outputs])) // CACHED_CHANNELS
    for chosen in np.split(np.arange(len(outputs)), np.flatnonzero(np.diff(block)) + 1):
        if len(chosen) == 0:
            continue
        names, points = reactions[chosen].tolist(), energies[outputs[chosen]]
        layout = scheme.lay_out(names, points)
        if len(layout.cell):
            kernel = Partials(inputs, scheme, layout, names, points)
            yield Part(kernel, outputs[chosen], kernel.by_state)


class RowSum:
    """Adds each row of an array to a given row of a new one."""

    def __init__(self, targets: IntArray, size: int) -> None:
        self._order = np.argsort(targets, kind="stable")
        ordered = targets[self._order]
        self._starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        self._targets, self._size = ordered[self._starts], size

    def __call__(self, rows: Array) -> Array:
        sums = np.zeros((self._size, rows.shape[1]))
        sums[self._targets] = np.add.reduceat(rows.take(self._order, axis=0), self._starts)
        return sums


class Partials:
    """K partial cross sections, each of its own reaction at its own energy.

    Transmission coefficients are computed once each, in a table: those of neutrons by l and open
    level, then those of fission. Channels take theirs from it.
    """

    def __init__(
        self,
        inputs: Inputs,
        scheme: Scheme,
        layout: ChannelLayout,
        reactions: Sequence[str],
        energies: Array,
    ) -> None:
        nucleus, size = inputs.nucleus, len(energies)
        self._layout, self._size = layout, size
        self.batch = max(1, CACHED_CHANNELS // len(layout.cell))

        remaining = energies[:, None] - np.array([0, *nucleus.thresholds])
        output, level = np.nonzero(remaining > 0)
        self._waves = Waves(inputs, remaining[output, level])
        self._ground_pairs = np.flatnonzero(level == 0)
        self._neutron_rows = (nucleus.max_l + 1) * len(output)
        self._capture = capture_widths(inputs, scheme.states, energies)
        self._fission = Fission(inputs, energies) if nucleus.fission else None

        owner, is_fission = layout.output[layout.cell], layout.level == FISSION
        neutron_row = layout.wave * len(output) + self._ground_pairs[owner] + layout.level
        fission_row = layout.wave * size + owner
        self._source = np.where(is_fission, self._neutron_rows + fission_row, neutron_row)
        self._to_table = RowSum(self._source, self._neutron_rows + len(nucleus.fission) * size)
        self._fissions = np.flatnonzero(is_fission)
        self._fission_rows = fission_row[is_fission]
        self._capture_rows = layout.state * size + layout.output
        self._by_state_shape = len(scheme.states), size

        sign = np.array([-1 if reaction == "elastic" else 1 for reaction in reactions])
        spin = np.array([statistical_weight(nucleus, state) for state in scheme.states])
        area = sign * unit_area(nucleus.target.awr, energies)
        self._weight = (area[layout.output] * spin[layout.state])[:, None]
        self._channel_weight = self._weight[layout.cell]
        self._to_outputs = RowSum(layout.output, size)

    def evaluate(self, values: Array, jacobian: Array | None = None) -> Array:
        return self._to_outputs(self._cells(self._layout, values, jacobian))

    def by_state(self, values: Array) -> Array:
        """(states, K, B) what each compound state adds to each cross section, to about 1e-6."""
        cells = self._cells(self._layout.in_single_precision(), values)
        return _spread(cells, self._capture_rows, self._by_state_shape)

    @np.errstate(all="ignore")
    def _cells(self, layout: ChannelLayout, values: Array, jacobian: Array | None = None) -> Array:
        """(C, B) what each cell adds, computed in the precision of `layout`."""
        state = self._waves(values)
        capture, table = (each.astype(layout.exits.dtype) for each in self._tables(values, state))
        transmission, power = (each.take(self._source, axis=0) for each in (table, table**0.212))
        total = capture + layout.per_cell(layout.multiplicity * transmission)
        # Moldauer's fit for ν, as in the module's docstring. A fission channel has its own.
        damping = np.exp(-0.228 * total).take(layout.cell, axis=0)
        dof = 1.78 + (transmission * power - 0.78) * damping
        if self._fission:
            dof[self._fissions] = self._fission.dof(values)[layout.wave[self._fissions]]
        integral = Integral(layout, capture, transmission, dof)
        if jacobian is not None:
            by_capture, by_transmission, by_dof = integral.gradient()
            if self._fission:
                by_own = (by_dof * self._channel_weight)[self._fissions]
                shape = (len(self._fission.dof.means), self._size)
                self._fission.dof.accumulate(jacobian, _spread(by_own, self._fission_rows, shape))
                by_dof[self._fissions] = 0
            # ν depends on its own T, and through ΣT on all the others of its cell.
            by_total = -0.228 * layout.per_cell(by_dof * (dof - 1.78))
            by_transmission += 1.212 * power * damping * by_dof
            by_transmission += layout.multiplicity * by_total.take(layout.cell, axis=0)
            self._chain(jacobian, values, state, by_capture + by_total, by_transmission)
        return np.asarray(self._weight * integral.value)

    def _tables(self, values: Array, state: WaveState) -> tuple[Array, Array]:
        """T_γ of each cell (C, B), and the table of the other T."""
        count = values.shape[1]
        table = _rows(neutron_transmission(state), count)
        if self._fission:
            table = np.concatenate([table, _rows(self._fission(values), count)])
        capture = _rows(self._capture(values), count)
        return capture.take(self._capture_rows, axis=0), table

    def _chain(
        self, jacobian: Array, values: Array, state: WaveState, by_capture: Array, by_channel: Array
    ) -> None:
        """Pass each cell's derivatives by its transmission coefficients on to the parameters."""
        count = values.shape[1]
        by_state = _spread(by_capture * self._weight, self._capture_rows, self._by_state_shape)
        self._capture.accumulate(jacobian, values, by_state)
        by_table = self._to_table(by_channel * self._channel_weight)
        if self._fission:
            by_fission = by_table[self._neutron_rows :].reshape(-1, self._size, count)
            self._fission.accumulate(jacobian, values, by_fission)
        # With D = (1 + x)² + y²: ∂T/∂x = 4 (1 − x² + y²)/D², and ∂T/∂y = −8xy/D².
        x, y = state.x, state.y
        u, y_squared = 1 + x, y * y
        scale = 4 * by_table[: self._neutron_rows].reshape(len(x), -1, count)
        scale /= (u * u + y_squared) ** 2
        by_x, by_y = scale * (1 - x * x + y_squared), scale * (-2 * x * y)
        for group, derivatives in self._waves.chain(state, by_x, by_y):
            group.accumulate(jacobian, np.add.reduceat(derivatives, self._ground_pairs, axis=1))


def neutron_transmission(state: WaveState) -> Array:
    """1 − |U|², in a form that keeps its precision where it is small."""
    return 4 * state.x / ((1 + state.x) ** 2 + state.y**2)


def _rows(array: Array, count: int) -> Array:
    """(m n, B) from (m, n, B or 1)."""
    rows = array.reshape(-1, array.shape[2])
    return rows if rows.shape[1] == count else rows.repeat(count, axis=1)


def _spread(rows: Array, targets: IntArray, shape: tuple[int, int]) -> Array:
    """(m, n, B), zero but for `rows` at these distinct places of the first two axes."""
    spread = np.zeros((shape[0] * shape[1], rows.shape[1]))
    spread[targets] = rows
    return spread.reshape(*shape, -1)
