"""The self-shielding factors that were applied to thick samples."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from bmcfit.results.report import style
from bmcfit.results.report.data_figures import MOST_POINTS, Points
from bmcfit.results.report.entry import ReportedResult, naming
from bmcfit.results.report.style import Handle, Plot

CURVES_PER_FIGURE = len(style.COLOURS)
MOST_CURVES = 64
_CAPTION = (
    "The factor by which resonance structure multiplies each point's infinitely dilute value, at "
    "the posterior mean: F for a transmission, F R for a self-indication ratio, and Fc for a yield."
)


def shielding_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot | str]:
    curves = [
        (naming(name, entry, entries), data.energy_low, data.energy_high, data.self_shielding)
        for entry in entries
        for name, data in entry.result.experiments.items()
        if data.self_shielding is not None and (data.self_shielding != 1).any()
    ]
    if len(curves) > MOST_CURVES:
        yield f"<p>These are the first {MOST_CURVES} of {len(curves):,} thick samples.</p>"
    for start in range(0, min(len(curves), MOST_CURVES), CURVES_PER_FIGURE):
        names, lows, highs, factors = zip(*curves[start : start + CURVES_PER_FIGURE], strict=True)
        figure = Figure((style.WIDE, 2.8))
        axes = figure.subplots()
        handles: dict[str, Handle] = {}
        for index, (name, low, high, factor) in enumerate(
            zip(names, lows, highs, factors, strict=True)
        ):
            # Neighbours may be of different thicknesses, and so are neither joined nor averaged.
            few = np.random.default_rng(0).permutation(len(factor))[: 2 * MOST_POINTS]
            points = Points(low[few], high[few], factor[few], np.zeros(len(few)))
            handles[name] = points.draw(
                axes, style.colour(index), style.MARKERS[index % len(style.MARKERS)]
            )
        axes.axhline(1, color="black", linewidth=0.5, zorder=1)
        values = np.concatenate([*factors, [1.0]])
        if values.max() > 4 * values.min():
            style.logarithmic_y(axes)
        axes.set_ylabel("Self-shielding factor")
        style.energy_axis(axes, min(map(np.min, lows)), max(map(np.max, highs)))
        style.legend(figure, handles)
        page = f"-{start // CURVES_PER_FIGURE + 1}" if len(curves) > CURVES_PER_FIGURE else ""
        yield Plot(f"self-shielding{page}", figure, _CAPTION)
