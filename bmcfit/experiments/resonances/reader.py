"""An experiment's `temperature`, `resolution` and `sample_scale`, for a model that has levels."""

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import HOTTEST, Broadening, Value
from bmcfit.experiments.entry import Entry
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.observables.thick import read_temperature, says
from bmcfit.experiments.resonances.doppler import COLDEST
from bmcfit.experiments.resonances.resolution import TIME_OF_FLIGHT, ChannelWidths, Resolution

_WIDTHS = {"path_width": "cm", "time_fwhm": "µs", "time_tail": "µs"}
_UNLIKELY = 3.5
"""In standard deviations of a unit normal."""
_WIDEST = 0.1
"""A width's largest share of the flight path, or of the shortest time of flight."""


def read_broadening(entry: Entry, observable: Observable, measurement: Measurement) -> Broadening:
    node = entry.node
    if measurement.temperature is not None and np.ptp(measurement.temperature):
        raise node["data"].error("the data hold several temperatures: make one experiment of each")
    temperature = read_kelvin(entry, measurement)
    resolution = None
    if observable.axis == "Energy":
        resolution = _read_resolution(entry, measurement)
    elif "resolution" in node:
        raise node["resolution"].key_error("an average over a spectrum has no resolution")
    nuclides = list(dict.fromkeys(reaction.nuclide for reaction in observable.reactions))
    scales = node["sample_scale"].mapping(nuclides).entries() if "sample_scale" in node else {}
    return Broadening(
        temperature,
        resolution,
        {name: entry.value(each, "", positive=True) for name, each in scales.items()},
    )


def read_kelvin(entry: Entry, measurement: Measurement) -> Value:
    given = entry.node.get("temperature")
    if given is not None and given.is_quantity and not given.quantity("K"):
        return 0.0
    temperature, _ = read_temperature(entry, measurement)
    if _typical(entry, temperature) > HOTTEST:
        raise (given or entry.node["data"]).error(f"past the limit of {HOTTEST:g} K")
    if given is not None and isinstance(temperature, str):
        prior = entry.variables.marginal(temperature)
        if prior.map(np.array([-_UNLIKELY])).value[0] < COLDEST * prior.mean:
            raise given.error(
                f"this prior reaches down to almost 0 K: narrow it, or give it a `min` of over "
                f"{COLDEST * prior.mean:.0f} K"
            )
    return temperature


def _typical(entry: Entry, value: Value) -> float:
    return entry.variables.marginal(value).mean if isinstance(value, str) else value


def _read_resolution(entry: Entry, measurement: Measurement) -> Resolution | None:
    if "resolution" not in entry.node:
        raise entry.node.key_error(
            f"{entry.node.path}: the widths of resonances depend on the resolution. Add it, as in "
            "`resolution: {flight_path: 50 m, path_width: 3.7 cm, time_fwhm: 2 ns}`, or write "
            "`resolution: none` if it is negligible"
        )
    node = entry.node["resolution"]
    if says(node, "none"):
        return None
    node.mapping(("flight_path", "time_zero", *_WIDTHS, "channel_width", "table"))
    path = entry.value(node["flight_path"], "cm", positive=True)
    stated = _typical(entry, path)
    shortest = TIME_OF_FLIGHT * stated / float(np.sqrt(measurement.energy_high.max()))
    values = {"flight_path": path}
    for key, unit in {"time_zero": "µs", **_WIDTHS}.items():
        values[key] = _read_size(entry, node[key], unit, stated, shortest) if key in node else 0.0
    if "table" not in node:
        return Resolution(
            stated, values, _read_channels(node.get("channel_width"), entry, measurement)
        )
    for key in (*_WIDTHS, "channel_width"):
        if key in node:
            raise node[key].key_error(f"the table is the whole function, so leave out '{key}'")
    from bmcfit.experiments.resonances.tabulated import read_resolution_table

    return Resolution(stated, values, table=read_resolution_table(node["table"], entry.sources))


def _read_size(entry: Entry, node: Node, unit: str, path: float, time: float) -> Value:
    """A width or an offset, which must be small beside the `path` or the shortest `time`."""
    is_width = not node.path.endswith("time_zero")
    value = entry.value(node, unit, positive=is_width and not node.is_quantity)
    size, whole = _typical(entry, value), path if unit == "cm" else time
    if is_width and size < 0:
        raise node.error("a width cannot be negative")
    if abs(size) > _WIDEST * whole:
        what = "flight path" if unit == "cm" else "shortest time of flight"
        raise node.error(
            f"this is over {_WIDEST:.0%} of the {what}, {whole:g} {unit}: check the unit"
        )
    return value


def _read_channels(
    node: Node | None, entry: Entry, measurement: Measurement
) -> ChannelWidths | None:
    """The deck's one width or its rows of [highest energy, width], or else the data's column."""
    if node is None:
        if (widths := measurement.channel_width) is None:
            return None
        if not (widths >= 0).all():
            raise entry.node["data"].error("a channel's width cannot be negative or missing")
        energies = measurement.energy_low
        return ChannelWidths(np.append((energies[1:] + energies[:-1]) / 2, np.inf), widths)
    rows = [row.sequence(2) for row in node.sequence()] if node.is_list else []
    tops = [top.quantity("eV", positive=True) for top, _ in rows] or [np.inf]
    given = np.array([each.quantity("µs") for each in [width for _, width in rows] or [node]])
    if (np.diff(tops) <= 0).any() or (given < 0).any():
        raise node.error("give rows of [highest energy, width] by ascending energy, none negative")
    if tops[-1] < measurement.energy_low.max():
        raise node.error(f"this ends at {tops[-1]:g} eV, below some of the data")
    return ChannelWidths(np.array(tops), given)
