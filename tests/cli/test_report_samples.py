"""What a report draws of binned channels, standards and thick samples."""

import numpy as np
import pytest

import bmcfit
from bmcfit.workflow import report

pytest.importorskip("matplotlib")

from bmcfit.results.report import data_figures, shielding_figure

DECK = """\
model: {type: urr, target: U-238, max_l: 2}
parameters: {S0: {value: 1e-4, uncertainty: 10%}, S1: 2e-4, S2: 1e-4, Rinf0: -0.1}
solver: {method: gls, accept_misfit: true}
experiments:
  raw:
    data: raw.csv
    uncertainty: 1
    exclude: [[4 keV, 18 keV]]
    bins: [3 keV, 20 keV, 40 keV]
"""
RATIO = """\
    observable: ratio
    numerator: total
    denominator: {energies: [1 keV, 50 keV], values: [15, 12], uncertainty: 2%}
    energy_scale: 1.1
"""


def entry_of(folder, keys, heading, value):
    rows = (f"{energy},{value}\n" for energy in range(3050, 40_000, 100))
    (folder / "raw.csv").write_text(f"E_eV,{heading}\n" + "".join(rows))
    (folder / "d.yaml").write_text(DECK + keys)
    return report.make_entry("d", bmcfit.run(folder / "d.yaml"))


def markers(axes, marker):
    return [line for line in axes.lines if line.get_marker() == marker]


def test_bins_are_drawn_over_their_channels_and_against_what_those_cover(tmp_path):
    entry = entry_of(tmp_path, "    observable: total\n", "xs_b", 13)
    (plot,) = data_figures.data_plots([entry])
    top, bottom = plot.figure.axes
    (channels,), (excluded,) = markers(top, "."), markers(top, "x")
    assert (len(channels.get_xdata()), len(excluded.get_xdata())) == (230, 140)
    assert "raw are means over their bins" in plot.caption
    data = entry.result.experiments["raw"]
    deviation = 100 * (data.measured / data.calculated - 1)
    np.testing.assert_allclose(markers(bottom, "s")[0].get_ydata(), deviation, atol=0.05)


def test_the_band_of_a_binned_ratio_to_a_standard_is_what_was_calculated(tmp_path):
    entry = entry_of(tmp_path, RATIO, "ratio", 1)
    (panel,) = entry.panels.values()
    calculated = entry.result.experiments["raw"].calculated
    np.testing.assert_allclose(panel.band.posterior[1], calculated, rtol=1e-3)


def test_the_factors_that_were_applied_are_drawn(tmp_path):
    entry = entry_of(tmp_path, "    observable: total\n", "xs_b", 13)
    assert not list(shielding_figure.shielding_plots([entry]))
    thick = entry.result.experiments["raw"]._replace(self_shielding=np.array([1.5, 1.1]))
    result = entry.result._replace(experiments={f"sample {k}": thick for k in range(9)})
    first, second = shielding_figure.shielding_plots([entry._replace(result=result)])
    assert (first.name, second.name) == ("self-shielding-1", "self-shielding-2")
    (points,) = markers(second.figure.axes[0], "o")
    assert dict(points.get_xydata().tolist()) == {11.5e3: 1.5, 30e3: 1.1}


def test_many_experiments_are_divided_among_figures_before_any_sample(tmp_path):
    def table(energy, value, heading):
        return (
            f"data: {{columns: [E_keV, {heading}], rows: [[{energy}, {value}]]}}, uncertainty: 2%"
        )

    sample = "observable: transmission, thickness: 0.05, self_shielding: corrected, "
    sample += table(20, 0.5, "value")
    sets = [
        f"  s{n}: {{observable: total, {table(10 + n, 14 - n / 20, 'xs_b')}}}\n" for n in range(25)
    ]
    (tmp_path / "d.yaml").write_text(
        DECK.split("  raw:")[0] + f"  thin: {{{sample}}}\n" + "".join(sets)
    )
    *parts, last = data_figures.data_plots(
        [report.make_entry("d", bmcfit.run(tmp_path / "d.yaml"))]
    )
    assert [plot.name for plot in parts] == ["data-total-1", "data-total-2", "data-total-3"]
    assert "thin" in last.name
    keys = [key.get_text() for plot in parts for key in plot.figure.legends[0].get_texts()[2:]]
    assert keys == [f"s{n}" for n in range(25)]
    assert len({plot.figure.axes[1].get_xlim() for plot in parts}) == 1
