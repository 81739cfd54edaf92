"""Doppler and resolution broadening, against plain sums over very many energies."""

from itertools import pairwise

import numpy as np
import pytest
from made_up_resonances import level_table
from resolved_cases import calculated, points_at, sensitivities, study_of_deck
from scipy import stats
from scipy.interpolate import CubicSpline

from bmcfit.errors import InputError
from bmcfit.experiments.assemble import assemble
from bmcfit.experiments.energy.stages import exact_stage
from bmcfit.experiments.resonances import free_operators
from bmcfit.models.base import Reaction
from bmcfit.results.predictions import requested_formulas

# A level that is wider than the Doppler kernel, a black one, and one that is 100 times narrower.
LEVELS = [(-3.0, 2, 2e-3, 0.1), (4.9, 2, 0.015, 0.12), (58.0, 1, 0.07, 0.1), (60.3, 2, 2e-5, 2e-3)]
AWR, KAPPA, THICKNESS = 195.274, 72.298252, 0.01
AT = np.array([4.0, 4.8, 4.95, 57.0, 57.6, 58.9, 60.2, 60.35])
PATH = {"flight_path": "20 m"}


def prior(value, uncertainty):
    return {"value": value, "uncertainty": uncertainty}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    levels = level_table(tmp_path_factory.mktemp("levels") / "levels.csv", LEVELS)

    def of(energies=AT, vary=None, predict=None, **keys):
        model = {
            "type": "resolved",
            "target": {"name": "Au-197", "awr": AWR},
            "resonances": levels,
            "scattering_radius": 9,
            "vary": vary or {"energy_range": [1, 70], "energy": 0.02, "neutron": "5%"},
        }
        foil = {"observable": "transmission", "temperature": "300 K", "resolution": "none"} | keys
        if is_transmission := foil["observable"] == "transmission":
            foil.setdefault("thickness", THICKNESS)
        foil.setdefault("data", points_at(energies.tolist(), "" if is_transmission else "b"))
        deck = {"model": model, "experiments": {"foil": {k: v for k, v in foil.items() if v}}}
        return study_of_deck(deck | ({"predict": predict} if predict else {}))

    return of


def curve(study):
    return calculated(assemble(study.design))


def cold(study, reaction, energies):
    bound = study.design.model
    stage = bound.model.stage(
        {Reaction("Au-197", reaction): energies}, bound.fixed | bound.free, {}
    )
    return stage(np.empty((0, 1)))[:, 0]


def warm(study, reaction, energies, kelvin=300.0):
    """The free gas by the trapezoidal rule, in steps of a quarter of the narrowest half width."""
    u = np.sqrt(8.617333262e-5 * kelvin / AWR)
    step, roots = 1.5e-5, np.sqrt(energies)
    w = np.arange(step, roots.max() + 7 * u, step)
    w = w[roots.searchsorted(w - 7 * u) < roots.searchsorted(w + 7 * u)]
    weighted, found = w * w * cold(study, reaction, w * w), []
    for v in roots:
        near = slice(*w.searchsorted([v - 6 * u, v + 6 * u]))
        kernel = np.exp(-(((v - w[near]) / u) ** 2)) - np.exp(-(((v + w[near]) / u) ** 2))
        found.append(weighted[near] @ kernel * step / (np.sqrt(np.pi) * u * v * v))
    return np.array(found)


@pytest.fixture(scope="module")
def transmission(study):
    """Before the resolution, at any energies near AT."""
    fine = np.append(np.linspace(3.6, 5.4, 900), np.linspace(55, 64, 1500))
    logarithm = CubicSpline(fine, np.log(warm(study(), "total", fine)))
    return lambda energies: np.exp(-THICKNESS * np.exp(logarithm(energies)))


@pytest.mark.parametrize("kelvin", [5.0, 300.0, 3000.0])
@pytest.mark.parametrize("reaction", ["elastic", "capture"])
def test_doppler_broadening_meets_a_plain_sum(study, reaction, kelvin):
    energies = np.append([1e-5, 1e-3, 0.0253], AT)
    own = study(energies, observable=reaction, temperature=f"{kelvin} K")
    np.testing.assert_allclose(curve(own), warm(own, reaction, energies, kelvin), rtol=1e-5)


def test_many_points_go_through_panels_and_come_out_the_same(study):
    energies = np.linspace(55, 62, 3000)
    expected = np.exp(-THICKNESS * warm(study(), "total", energies[::29]))
    np.testing.assert_allclose(curve(study(energies))[::29], expected, atol=1e-5)


def folded(transmission, density, reach):
    """`density` takes E′ − E, and E."""
    found = []
    for energy, half in zip(AT, reach, strict=True):
        offsets = np.linspace(-half, half, 20_001)
        weights = density(offsets, energy)
        found.append(weights @ transmission(energy + offsets) / weights.sum())
    return found


def test_the_gaussian_adds_the_variances_of_path_pulse_and_channel(study, transmission):
    def std(energy):
        time, channel = KAPPA * 20 / np.sqrt(energy), np.where(energy < 10, 2.0, 0.5)
        of_time = (0.3**2 / (8 * np.log(2)) + channel**2 / 12) / time**2
        return 2 * energy * np.sqrt((0.05 / 20) ** 2 / 12 + of_time)

    widths = PATH | {"path_width": "5 cm", "time_fwhm": "300 ns"}
    listed = widths | {"channel_width": [["10 eV", "2 us"], ["100 eV", "500 ns"]]}
    data = points_at(AT.tolist(), "")
    data["columns"].append("width_ns")
    for row in data["rows"]:
        row.append(2000 if row[0] < 10 else 500)
    expected = folded(transmission, lambda x, e: stats.norm.pdf(x, 0, std(e)), 7 * std(AT))
    np.testing.assert_allclose(curve(study(resolution=listed)), expected, atol=1e-5)
    np.testing.assert_allclose(curve(study(resolution=widths, data=data)), expected, atol=1e-5)


@pytest.mark.parametrize(("fwhm", "tail"), [(0.3, 0.2), (0.5, 0.01), (0.02, 0.25)])
def test_a_tailed_function_has_its_peak_at_the_stated_energy(study, transmission, fwhm, tail):
    std = fwhm / np.sqrt(8 * np.log(2))
    shape, times = stats.exponnorm(tail / std, scale=std), np.linspace(-std, 4 * std, 200_001)
    peak, per_time = times[shape.pdf(times).argmax()], 2 / (KAPPA * 20)
    reach = (7 * std + 18 * tail) * per_time * AT**1.5
    expected = folded(transmission, lambda x, e: shape.pdf(x / (per_time * e**1.5) + peak), reach)
    resolution = PATH | {"time_fwhm": f"{fwhm} us", "time_tail": f"{tail} us"}
    np.testing.assert_allclose(curve(study(resolution=resolution)), expected, atol=1e-5)


def triangle(x, top):
    return np.interp(x, [-0.2 * top, 0, top], [0, 1, 0])


@pytest.mark.parametrize("kind", ["distance", "time", "energies"])
def test_a_tabulated_function(study, transmission, tmp_path, kind):
    def of_distance(offsets, energy, top=0.1):
        true = energy + offsets
        return triangle(20 * (np.sqrt(true / energy) - 1), top) / top / np.sqrt(true)

    def of_time(offsets, energy):
        true = energy + offsets
        return triangle(KAPPA * 20 * (energy**-0.5 - true**-0.5), 0.8) / true**1.5

    def mixed(offsets, energy):
        share = np.log(energy) / np.log(100)
        return (1 - share) * of_distance(offsets, energy) + share * of_distance(
            offsets, energy, 0.2
        )

    # 10 cm take 7.2298 µs at 1 eV, and 20 cm take 1.446 µs at 100 eV.
    rows = [
        (e, share * t, int(not share))
        for e, t in ((1, 0.1 * KAPPA), (100, 0.02 * KAPPA))
        for share in (-0.2, 0, 1)
    ]
    text, density = {
        "distance": ("distance_cm,density\n-2,0\n0,5\n10,0", of_distance),
        "time": ("Time (ns);Density\n800;0\n0;1\n-160;0", of_time),
        "energies": (
            "energy_eV,time_us,density\n" + "\n".join(",".join(map(str, r)) for r in rows),
            mixed,
        ),
    }[kind]
    (tmp_path / "function.csv").write_text(text)
    found = curve(study(resolution=PATH | {"table": str(tmp_path / "function.csv")}))
    np.testing.assert_allclose(found, folded(transmission, density, 0.025 * AT), atol=2e-5)


def test_time_zero_and_the_energy_scale_move_the_energies(study, transmission):
    time = KAPPA * 20 / np.sqrt(AT) - 0.4
    own = study(resolution=PATH | {"time_zero": "400 ns"}, energy_scale=1.002)
    expected = transmission(1.002 * (KAPPA * 20 / time) ** 2)
    np.testing.assert_allclose(curve(own), expected, atol=1e-5)


def test_a_bin_averages_the_transmission_and_not_the_cross_section(study, transmission):
    bins = [(3.8, 5.3), (56.0, 57.0), (57.0, 63.0), (63.0, 63.01)]
    rows = [[low, high, 0.5 + low / 1e3, 0.01] for low, high in bins]
    data = {"columns": ["energy_low_eV", "energy_high_eV", "value", "uncertainty"], "rows": rows}
    middles = (np.arange(20_000) + 0.5) / 20_000
    expected = [transmission(low + (high - low) * middles).mean() for low, high in bins]
    np.testing.assert_allclose(curve(study(data=data)), expected, atol=1e-5)


@pytest.mark.parametrize("kelvin", [0, 300])
def test_group_cross_sections(study, kelvin):
    bounds = [3.0, 4.9, 59.0, 60.301, 70.0]
    own = study(predict={"reactions": ["capture"], "groups": bounds, "temperature": f"{kelvin} K"})
    design = own.design
    stage = exact_stage(design.model, requested_formulas(design.request))
    count, expected = 3000 if kelvin else 200_000, []
    for low, high in pairwise(bounds):
        nodes, weights = np.polynomial.legendre.leggauss(10)
        shares = np.add.outer(np.arange(count // 10), (nodes + 1) / 2).ravel() / (count // 10)
        values = (warm if kelvin else cold)(own, "capture", low * (high / low) ** shares)
        expected.append((values.reshape(-1, 10) @ weights).mean() / 2)
    np.testing.assert_allclose(
        stage(design.prior.mean[stage.rows, None])[:, 0], expected, rtol=1e-5
    )


FREE = {
    "temperature": prior("300 K", "20 K"),
    "thickness": prior(THICKNESS, "2%"),
    "energy_scale": prior(1, 3e-4),
    "sample_scale": {"Au-197": prior(1, 0.01)},
    "resolution": {
        "flight_path": prior("20 m", "5 mm"),
        "time_zero": prior("0 ns", "50 ns"),
        "path_width": prior("4 cm", "4 mm"),
        "time_fwhm": prior("200 ns", "20 ns"),
        "time_tail": prior("100 ns", "10 ns"),
    },
}


def test_free_conditions_give_what_fixed_ones_do(study):
    assembly = assemble(study(**FREE).design)
    values = assembly.problem.prior.mean.copy()
    changes = {"temperature": 370, "resolution.flight_path": 2001.5, "resolution.time_tail": 0.13}
    for name, value in changes.items():
        values[assembly.problem.names.index(f"foil.{name}")] = value
    fixed = PATH | {"path_width": "4 cm", "time_fwhm": "200 ns", "time_tail": "130 ns"}
    fixed["flight_path"] = "20.015 m"
    # The stated energies come from 20 m.
    expected = curve(study(AT * (20.015 / 20) ** 2, temperature="370 K", resolution=fixed))
    np.testing.assert_allclose(calculated(assembly, values), expected, atol=1e-5)


@pytest.mark.parametrize(("spread", "is_polynomial"), [("2 mm", True), ("10 cm", False)])
def test_a_polynomial_meets_the_resolution_made_anew(study, spread, is_polynomial, monkeypatch):
    resolution = {"flight_path": prior("20 m", spread), "time_fwhm": prior("200 ns", "20 ns")}
    design = study(resolution=resolution).design
    problem, values = assemble(design).problem, design.prior.draw(8, 0)
    values[-1, 0] += 8 * design.prior.std[-1]
    outputs, jacobian = problem.model.linearise(values[problem.model_rows])
    found = problem.terms[0].calculated(outputs, values)
    monkeypatch.setattr(free_operators, "_DEGREES", ())
    (exact,) = assemble(design).problem.terms
    errors = np.abs(found - exact.calculated(outputs, values)).max(0)
    assert errors[0] < 1e-12
    assert (errors.max() > 1e-12) == is_polynomial
    assert errors.max() < 1e-5
    inside = outputs[:, 1:], jacobian[..., 1:], values[:, 1:]
    gradient, expected = (term.expand(*inside).gradient for term in (problem.terms[0], exact))
    assert (np.abs(gradient - expected) <= 1e-3 * np.abs(expected).max(1, keepdims=True)).all()


def test_derivatives_by_every_variable_meet_finite_differences(study):
    assembly = assemble(study(np.linspace(56, 61, 60), **FREE).design)
    mean, std = assembly.problem.prior.mean, assembly.problem.prior.std
    point = mean + std * np.random.default_rng(1).standard_normal(len(mean))
    moves = np.diag(1e-3 * std)
    differences = [calculated(assembly, point + m) - calculated(assembly, point - m) for m in moves]
    slopes = sensitivities(assembly, point) * std
    np.testing.assert_allclose(slopes, np.transpose(differences) / 2e-3, atol=1e-6)
    assert (np.abs(slopes).max(0) > 1e-5).sum() == len(mean) - 1


@pytest.mark.parametrize(
    "shape", [None, {"type": "log", "amplitude": prior(0, 0.1), "reference": 9}]
)
@pytest.mark.parametrize("resolution", ["none", PATH | {"time_fwhm": "1 us"}])
def test_the_short_residuals_give_the_chi_square_of_all_points(study, shape, resolution):
    keys = {
        "normalization": prior(1, 0.01),
        "background": prior(0, 0.01),
        "normalization_shape": shape,
    }
    energies = np.append(np.geomspace(3, 8, 3000), np.geomspace(30, 70, 3000))
    assembly = assemble(
        study(energies, temperature=FREE["temperature"], resolution=resolution, **keys).design
    )
    problem, (term,) = assembly.problem, assembly.terms
    values, points = problem.prior.draw(3, 0), term.experiment.measurement
    assert term.width < term.points / 1.5
    outputs, jacobian = problem.model.linearise(values[problem.model_rows])
    found = term.expand(outputs, jacobian, values)
    for index, column in enumerate(values.T):
        own = outputs[:, [index]], jacobian[..., [index]], column[:, None]
        residuals = (term.calculated(*own[::2])[:, 0] - points.value) / points.uncertainty
        slopes = term.sensitivities(*own).T / points.uncertainty[:, None]
        scale = np.linalg.norm(slopes, axis=0)
        assert term.chi2(outputs, values)[index] == pytest.approx(residuals @ residuals, rel=1e-10)
        gaps = (found.information[..., index] - slopes.T @ slopes) / np.outer(scale, scale)
        np.testing.assert_allclose(gaps, 0, atol=1e-9)
        np.testing.assert_allclose(found.gradient[:, index], -residuals @ slopes, rtol=1e-7)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"temperature": None}, "give no temperature"),
        ({"temperature": 300}, "needs its unit"),
        ({"temperature": prior("300 K", "200 K")}, "almost 0 K"),
        ({"resolution": None}, "resolution: none"),
        ({"resolution": {"flight_path": 20}}, "needs its unit"),
        ({"resolution": {"time_fwhm": "2 ns"}}, "flight_path"),
        ({"resolution": PATH | {"time_fwhm": 2}}, "needs its unit"),
        ({"resolution": PATH | {"time_fwhm": "2 ms"}}, "check the unit"),
        ({"resolution": PATH | {"path_width": "3.7 m"}}, "check the unit"),
        ({"resolution": PATH | {"time_tail": "-2 ns"}}, "cannot be negative"),
        ({"resolution": PATH | {"channel_width": [[10, "1 us"]]}}, "below some of the data"),
        ({"resolution": PATH | {"table": "a.csv", "time_tail": "1 ns"}}, "the whole function"),
        ({"self_shielding": 1.1}, "shield themselves"),
        ({"sample_scale": {"Au-198": 1}}, "Au-197"),
    ],
)
def test_wrong_conditions_are_refused(study, keys, cause):
    with pytest.raises(InputError, match=cause):
        study(**keys)
