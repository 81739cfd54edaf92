"""Sums of reactions, ratios of averages and natural samples, from the deck to their values."""

import re

import numpy as np
import pytest
import yaml
from analytic_model import AWR, AnalyticModel, cross_section, design_of, integral, mean, table
from discrepant import run
from exfor_entries import entry, simple, subentry
from urr_decks import urr

from bmcfit.errors import InputError
from bmcfit.experiments.energy.stages import exact_stage
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import abundances, look_up

OUTSIDE = {"energies": [0.1, 1e7], "values": [300, 0.03], "interpolation": "log"}
RANGE = [3e3, 1e5]
SPECTRUM = {"energies": [1e3, 2e4, 1.5e5], "values": [0, 3, 0]}


def calculated(design):
    stage = exact_stage(design.model, [design.experiments[0].calculated])
    return stage(design.prior.mean[stage.rows, None])[:, 0]


def sigma(nuclide, *reactions):
    return lambda energy: sum(cross_section(nuclide, each, energy, 1, 1) for each in reactions)


def spliced(inside, weight, top):
    def outside(energy):
        return 300 * np.sqrt(0.1 / energy)

    pieces = (outside, 0.1, RANGE[0]), (inside, *RANGE), (outside, RANGE[1], top)
    return sum(integral(lambda e, f=f: f(e) * weight(e), *ends, (1e3, 2e4)) for f, *ends in pieces)


def average(kind, nuclide, *reactions):
    if kind == "spectrum":
        whole = 3 * (1.5e5 - 1e3) / 2
        flux = lambda e: np.interp(e, *SPECTRUM.values()) / whole  # noqa: E731
        return spliced(sigma(nuclide, *reactions), flux, 1.5e5)
    kt = 25e3 * (AWR[nuclide] + 1) / AWR[nuclide]
    flux = lambda e: 2 / np.sqrt(np.pi) * e * np.exp(-e / kt) / kt**2  # noqa: E731
    return spliced(sigma(nuclide, *reactions), flux, 2e6)


def averaged(kind, unit, **keys):
    keys |= {"spectrum": SPECTRUM} if kind == "spectrum" else {}
    data = table([25e3], None, 1.0, 0.1, unit)
    return {"x": {"observable": kind, "model_range": RANGE, "data": data} | keys}


@pytest.mark.parametrize(
    ("name", "parts"),
    [("absorption", ["capture", "fission"]), ("Nonelastic", ["capture", "fission", "inelastic"])],
)
def test_a_sum_over_a_bin_and_in_a_ratio(name, parts):
    exact = mean(sigma("heavy", *parts), 3e4, 7e4)
    design = design_of({"x": {"observable": name, "data": table([3e4], [7e4], 1.0, 0.1)}})
    assert calculated(design) == pytest.approx([exact], rel=1e-6)
    assert design.experiments[0].observable.label == name.lower()
    ratio = {"observable": "ratio", "numerator": "capture", "denominator": name}
    design = design_of({"x": ratio | {"data": table([3e4], [7e4], 1.0, 0.1, "")}})
    assert calculated(design) == pytest.approx([mean(sigma("heavy", "capture"), 3e4, 7e4) / exact])


def test_a_model_that_lacks_a_part_cannot_give_the_sum():
    with pytest.raises(InputError, match=r"scattering is elastic \+ inelastic: .* has no elastic"):
        design_of({"x": {"observable": "scattering", "data": table([3e4], None, 1.0, 0.1)}})


@pytest.mark.parametrize("kind", ["maxwellian", "spectrum"])
def test_the_average_of_a_sum_counts_its_table_once(kind):
    design = design_of(averaged(kind, "b", reaction="absorption", outside=OUTSIDE))
    exact = average(kind, "heavy", "capture", "fission")
    assert calculated(design) == pytest.approx([exact], rel=1e-5)


@pytest.mark.parametrize("kind", ["maxwellian", "spectrum"])
def test_a_ratio_of_averages(kind):
    above = {"reaction": "capture", "nuclide": "light", "outside": OUTSIDE}
    below = {"reaction": "fission", "nuclide": "heavy", "outside": OUTSIDE}
    model = AnalyticModel(("heavy", "light"))
    design = design_of(averaged(kind, "", numerator=above, denominator=below), model)
    exact = average(kind, "light", "capture") / average(kind, "heavy", "fission")
    assert calculated(design) == pytest.approx([exact], rel=1e-5)
    with pytest.raises(InputError, match="has its own 'outside'"):
        design_of(averaged(kind, "", numerator=above, denominator=below, outside=OUTSIDE), model)
    with pytest.raises(InputError, match="where neither 'model_range' nor"):
        design_of(averaged(kind, "", nuclide="heavy", numerator=above, denominator="total"), model)


def test_sums_follow_their_parts_in_the_defect_the_scatter_and_the_predictions():
    fission = [{"spin_parity": each, "width": "0.2 eV", "dof": 2} for each in ("3-", "4-")]
    model = {"type": "urr", "target": "U-235", "max_l": 1, "levels": [["13 keV", "3/2+"]]}
    model |= {"fission": fission, "resonance_scatter": True, "defect": "2%"}
    parameters = {"S0": {"value": 1e-4, "uncertainty": "10%"}, "S1": 1.8e-4, "Rinf0": -0.1}
    parameters |= {"Gg0": {"value": 0.038, "uncertainty": "10%"}, "D0": 0.45}
    columns = ["energy_low_keV", "energy_high_keV", "absorption_b", "uncertainty_b"]
    data = {"columns": columns, "rows": [[6, 8, 4.4, 0.1], [15, 20, 3.1, 0.1]]}
    names = ["total", "capture", "fission", "absorption", "scattering", "nonelastic", "elastic"]
    deck = {"model": model, "parameters": parameters, "solver": {"method": "gls"}}
    deck["experiments"] = {"x": {"observable": "absorption", "data": data}}
    deck["predict"] = {"reactions": names, "groups": [15e3, 20e3]}
    result = run(deck)
    groups = result.multigroup
    assert groups.reactions == tuple(names)
    rules = np.array([[0, 1, 1, -1, 0, 0, 0], [1, 0, 0, -1, -1, 0, 0], [1, 0, 0, 0, 0, -1, -1]])
    assert rules @ groups.mean == pytest.approx(0, abs=1e-8)
    for matrix in (groups.covariance, groups.scatter_covariance):
        assert matrix[3, 3] > 0
        assert rules @ matrix == pytest.approx(0, abs=1e-6 * matrix.max())
    assert result.experiments["x"].scatter[1] ** 2 == pytest.approx(
        groups.scatter_covariance[3, 3], rel=0.05
    )


def test_abundances_give_the_standard_atomic_weights():
    weights = {"Fe": 55.845, "Zr": 91.224, "Ag": 107.8682, "Ta": 180.94788, "W": 183.84}
    for element, weight in (weights | {"U": 238.02891}).items():
        shares = abundances(element)
        assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
        found = sum(share * look_up(name).awr for name, share in shares.items()) * 1.00866492
        assert found == pytest.approx(weight, abs=0.005)
    assert abundances("Pu") == {}


def natural_design(folder, nuclides, code="(74-W-0(N,TOT),,SIG)", unit="B", **keys):
    (folder / "f").write_text(entry(simple(reaction=code, value_unit=unit)))
    model = urr(yaml.safe_dump({"nuclides": {name: {"max_l": 0} for name in nuclides}}))
    experiment = {"observable": "total", "data": {"exfor": "f"}, "energy_range": [1e3, 1e4]} | keys
    values = {f"{name}.S0": {"value": 2e-4, "uncertainty": 1e-5} for name in nuclides}
    values |= {f"{name}.Rinf0": 0.1 for name in nuclides}
    predict = {"energies": [1e3]}
    return design_of({"x": experiment}, model, folder, parameters=values, predict=predict)


TUNGSTEN = {"W-182": 0.265, "W-183": 0.1431, "W-184": 0.3064, "W-186": 0.2843}


@pytest.mark.parametrize("keys", [{}, {"sample": "natural W"}, {"sample": "Natural  w"}])
def test_a_natural_target_takes_its_abundances(tmp_path, keys):
    mixture = (
        natural_design(tmp_path, [*TUNGSTEN, "Ta-181"], **keys).experiments[0].observable.mixture
    )
    assert mixture == pytest.approx({Reaction(n, "total"): f / 0.9988 for n, f in TUNGSTEN.items()})


def test_each_side_of_a_ratio_may_be_natural(tmp_path):
    keys = {"observable": "ratio", "numerator": {"reaction": "total", "nuclide": "Ta-181"}}
    code = "((73-TA-181(N,TOT),,SIG)/(74-W-0(N,TOT),,SIG))"
    design = natural_design(
        tmp_path, [*TUNGSTEN, "Ta-181"], code, "NO-DIM", denominator="total", **keys
    )
    assert [each.nuclide for each in design.experiments[0].observable.reactions] == [
        "Ta-181",
        *TUNGSTEN,
    ]


@pytest.mark.parametrize(
    ("nuclides", "element", "keys", "message"),
    [
        (["W-182", "W-184"], "74-W", {}, "14.3% of W-183"),
        (TUNGSTEN, "74-W", {"nuclide": "W-184"}, "26.5% of W-182"),
        (["U-238"], "92-U", {}, "0.72% of U-235"),
        (["La-139"], "57-LA", {}, "% of La-138"),
    ],
)
def test_a_missing_isotope_is_named_with_a_line_that_works(
    tmp_path, nuclides, element, keys, message
):
    code = f"({element}-0(N,TOT),,SIG)"
    with pytest.raises(InputError, match=message) as caught:
        natural_design(tmp_path, nuclides, code, **keys)
    line = yaml.safe_load(re.search("`(sample: .*)`", str(caught.value))[1])
    assert natural_design(tmp_path, nuclides, code, **line).experiments


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "natural W is W-180, .* made of Ta-181, U-238"),
        ({"sample": "natural"}, "write `sample: natural Ta`"),
        ({"sample": "natural Ta"}, "but the experiment measures"),
        ({"sample": "natural Xx"}, "no element"),
        ({"sample": "enriched"}, "expected `natural`"),
    ],
)
def test_another_element_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        natural_design(tmp_path, ["Ta-181", "U-238"], **keys)


def test_a_ratio_of_averages_does_not_take_the_uncertainty_of_its_denominator(tmp_path):
    above, below = (f"({z}(N,G),,SIG,,MXW)" for z in ("4-BE-9", "92-U-238"))
    bib = [f"REACTION  1({above}/", f"           {below})", f"          2{above}"]
    headings = ["KT", "DATA/1", "ERR-S/1", "DATA/2", "MONIT-ERR"]
    units = ["KEV", "NO-DIM", "PER-CENT", "B", "PER-CENT"]
    (tmp_path / "f").write_text(entry(subentry(2, bib, (headings, units, [[25, 0.5, 1, 0.3, 5]]))))
    sides = {
        key: {"reaction": "capture", "nuclide": nuclide, "outside": OUTSIDE}
        for key, nuclide in (("numerator", "light"), ("denominator", "heavy"))
    }
    model = AnalyticModel(("heavy", "light"))
    experiments = averaged("maxwellian", "", data={"exfor": "f", "pointer": "1"}, **sides)
    measurement = design_of(experiments, model, tmp_path).experiments[0].measurement
    assert (measurement.energy_low[0], measurement.value[0]) == (25e3, 0.5)
    assert measurement.components == ()
    experiments["x"]["data"]["pointer"] = "2"
    with pytest.raises(InputError, match="measures the maxwellian ratio of"):
        design_of(experiments, model, tmp_path)
