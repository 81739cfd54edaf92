"""Yields and self-indication over resolved resonances."""

from typing import NamedTuple

import numpy as np
import pytest
from analogue_disc import GasNuclide, scattered_yield
from resolved_cases import Case, calculated, points_at, sensitivities, study_of_deck
from thick_decks import deck_of, unweighted

import bmcfit
from bmcfit.errors import InputError
from bmcfit.experiments.assemble import assemble
from bmcfit.experiments.resonances.scattering import reference
from bmcfit.models.base import Reaction
from bmcfit.workflow.run import run_study

# Made up to resemble these nuclides: the radius in fm, and rows of E, J, Gn, Gg and Gf in eV.
LEVELS = {
    "Au-197": (9.8, [[4.9, 2, 0.015, 0.122, 0], [60.2, 2, 0.073, 0.11, 0]]),
    "Co-59": (6.7, [[132, 4, 5.2, 0.47, 0]]),
    "U-238": (9.4, [[6.67, 0.5, 0.0015, 0.023, 0], [36.7, 0.5, 0.034, 0.023, 0]]),
    "O-16": (5.5, [[-3e6, 0.5, 1, 1, 0]]),
    "Fe-56": (5.4, [[1150, 0.5, 0.06, 0.57, 0], [27800, 0.5, 1400, 1, 0]]),
    "Li-7": (2.9, [[250e3, 2, 30e3, 0.5, 0]]),
    "Pu-239": (9.4, [[7.8, 1, 0.0008, 0.04, -0.047], [10.9, 1, 0.0018, 0.04, 0.15]]),
    "H-1": (12.0, [[1e6, 1, 1, 1, 0]]),
}


class Foil(NamedTuple):
    """Radii are in depths."""

    sample: dict
    thickness: float
    radius: float
    beam_radius: float
    energies: list
    reaction: str = "capture"
    kelvin: float = 300.0
    moving: bool = True

    def deck(self, folder, parameters=None, **keys):
        nuclides = {}
        for name in self.sample:
            radius, rows = LEVELS[name]
            lines = ["l,E_eV,J,Gn_eV,Gg_eV,Gf_eV", *(",".join(map(str, [0, *r])) for r in rows)]
            (folder / f"{name}.csv").write_text("\n".join(lines))
            table = str(folder / f"{name}.csv")
            nuclides[name] = {
                "target": name,
                "resonances": table,
                "scattering_radius": f"{radius} fm",
            }
        sizes = {"radius": self.radius, "depth": 1, "beam_radius": self.beam_radius}
        experiment = {
            "observable": f"{self.reaction}_yield",
            "data": points_at(list(self.energies), ""),
            "sample": self.sample,
            "thickness": self.thickness,
            "disc": {key: f"{size} mm" for key, size in sizes.items()},
            "temperature": f"{self.kelvin} K",
            "resolution": "none",
            **({} if self.moving else {"target_motion": False}),
            **keys,
        }
        background = {f"{next(iter(nuclides))}.elastic_background": prior(0, 0.1, "b")}
        return {
            "model": {"type": "resolved", "nuclides": nuclides},
            "parameters": parameters or background,
            "experiments": {"foil": {k: v for k, v in experiment.items() if v is not None}},
        }

    def design(self, folder, parameters=None, **keys):
        return study_of_deck(self.deck(folder, parameters, **keys)).design

    def gas(self, design, slowest, points=20_000):
        """Its nuclides, from that share of the lowest energy on."""
        speeds = np.linspace(
            np.sqrt(slowest * min(self.energies)), np.sqrt(max(self.energies)) + 0.4, points
        )
        model, found = design.model.model, []
        for name, share in self.sample.items():
            wanted = {
                Reaction(name, each): speeds**2 for each in ("total", self.reaction, "elastic")
            }
            at_zero = model.stage(wanted, {}, {})(np.empty((0, 1))).reshape(3, -1)
            depth = share * self.thickness
            found.append(GasNuclide(model.masses[name], depth, self.kelvin, at_zero, speeds))
        return found


def prior(value, uncertainty, unit=""):
    return {"value": f"{value} {unit}".strip(), "uncertainty": f"{uncertainty} {unit}".strip()}


def first_collisions(gas, energies):
    total, counted, _ = sum(each.at(each.depths, np.sqrt(energies)) for each in gas)
    return -np.expm1(-total) * counted / total


OXIDE = {"U-238": 1 / 3, "O-16": 2 / 3}
HARD = {
    "strong scatterer": Foil({"Co-59": 1}, 0.009, 20, 15, [120, 130, 133, 137, 145]),
    "rod": Foil({"Au-197": 1}, 0.06, 0.5, 0.2, [50, 59.5, 60.2, 61.5, 65]),
    "oxide": Foil(OXIDE, 0.02, 5, 5, [36.3, 36.7, 37.1, 39, 45]),
    "narrow level": Foil({"U-238": 1}, 0.001, 100, 80, [36.4, 36.6, 36.8, 37.0, 37.3]),
    "fissile": Foil({"Pu-239": 1}, 0.01, 4, 3, [7.7, 7.9, 9, 11, 11.5], "fission"),
    "keV": Foil({"Fe-56": 1}, 0.02, 15, 12, [1150, 1152, 1170, 1192, 1230]),
    "light, at rest": Foil({"Li-7": 0.9, "Au-197": 0.1}, 0.1, 2, 1, [4.9, 6, 8], moving=False),
    "thermal": Foil({"Au-197": 1}, 0.006, 10, 10, [0.02, 0.1, 1]),
    "cold": Foil({"U-238": 1}, 0.001, 50, 50, [36.6, 36.7, 37.0, 37.3], kelvin=0),
}
GOLD = Foil({"Au-197": 1}, 0.002, 10, 8, np.linspace(59.5, 62, 40).tolist())
GOLD_LEVEL = {
    "Au-197.E@60.2": prior(60.2, 0.01, "eV"),
    "Au-197.Gn@60.2": prior(0.073, 0.003, "eV"),
    "Au-197.Gg@60.2": prior(0.11, 0.005, "eV"),
}


def solved_at(design, values):
    """With the whole transport equation solved for these very values."""
    return calculated(assemble(design.with_focus(design.model.focus.at(values))), values)


def differences(function, values, steps):
    moves = zip(np.diag(steps), steps, strict=True)
    return np.transpose([(function(values + m) - function(values - m)) / (2 * h) for m, h in moves])


def norm(array):
    return np.linalg.norm(array, axis=0)


@pytest.mark.parametrize("column", ["target_at_rest", "moving_target"])
@pytest.mark.parametrize("name", ["thin", "thick"])
def test_yields_meet_openmc(reference_data, name, column):
    case = Case(reference_data, f"openmc/gold-{name}")
    table, sizes = case.table(), case.given["disc"]
    disc = {key: f"{sizes[key + '_cm']} cm" for key in ("radius", "beam_radius")}
    disc["depth"] = f"{sizes['thickness_cm']} cm"
    found = case.curve("capture_yield", disc=disc, target_motion=column == "moving_target")
    assert np.abs((found - table[column]) / table[f"{column}_sd"]).max() < 3.5
    assert found == pytest.approx(table[column], rel=0.005)


@pytest.mark.parametrize("name", HARD)
def test_yields_meet_neutrons_that_are_followed_one_by_one(tmp_path, name):
    foil, rng = HARD[name], np.random.default_rng(1)
    design = foil.design(tmp_path)
    gas = foil.gas(design, 0.02 if len(foil.sample) > 1 else 0.3, 100_000)
    sizes, count = (foil.radius, foil.beam_radius), 60_000 if name == "keV" else 20_000
    mean, error = np.transpose(
        [scattered_yield(gas, *sizes, energy, count, rng, foil.moving) for energy in foil.energies]
    )
    scattered = solved_at(design, design.prior.mean) - first_collisions(gas, foil.energies)
    assert np.abs((scattered - mean) / error).max() < 4
    assert (error / mean).min() < 0.02


def test_a_thin_foil_has_the_closed_form_of_one_scattering(tmp_path):
    """A flight from within a slab collides with the chance (3 − 2γ − 2 ln τ) τ/4, as τ → 0."""
    foil = Foil({"U-238": 1}, 2e-5, 1e5, 1e4, [2000.0], moving=False)
    design = foil.design(tmp_path)
    wanted = {Reaction("U-238", each): np.array([2000.0]) for each in ("total", "capture")}
    total, capture = design.model.model.stage(wanted, {}, {})(np.empty((0, 1)))[:, 0] * 2e-5
    bare = foil._replace(radius=1e-4, beam_radius=1e-4)
    found, direct = (solved_at(each.design(tmp_path), np.zeros(1))[0] for each in (foil, bare))
    assert direct == pytest.approx(capture, rel=2e-4)
    # On average the neutron has lost 2/A of its energy, and capture falls as E^(−5/2) out here.
    once = total * capture * (3 - 2 * np.euler_gamma - 2 * np.log(total)) / 4 * (1 + 5 / 236)
    assert found - direct == pytest.approx(once, rel=0.005)


def test_the_motion_of_oxygen_blurs_the_end_of_a_shoulder_without_steps(tmp_path):
    """Oxygen at rest would scatter neutrons into the level at 6.67 eV from up to 8.58 eV."""
    foil = Foil(OXIDE, 0.003, 60, 50, np.linspace(8.5, 9.2, 29).tolist())
    yields = solved_at(foil.design(tmp_path), np.zeros(1))
    assert yields[0] > 1.5 * yields[-1]
    assert np.abs(np.diff(yields, 4)).max() < 3e-4 * yields[0]


def test_a_needle_has_only_first_collisions(tmp_path):
    foil = GOLD._replace(radius=1e-6, beam_radius=1e-6)
    design = foil.design(tmp_path)
    direct = first_collisions(foil.gas(design, 0.9), foil.energies)
    assert calculated(assemble(design)) == pytest.approx(direct, rel=3e-5)
    assert direct.max() > 0.5


def test_derivatives_are_those_of_the_formula(tmp_path):
    design = GOLD._replace(sample={"Au-197": 0.8, "Co-59": 0.2}).design(
        tmp_path,
        GOLD_LEVEL,
        thickness=prior(0.002, 1e-4),
        temperature=prior(300, 10, "K"),
        sample_scale={"Co-59": prior(1, 0.1)},
        resolution={"flight_path": "30 m", "path_width": prior(3, 0.3, "cm")},
    )
    assembly, values = assemble(design), design.prior.mean + 0.7 * design.prior.std
    expected = differences(lambda at: calculated(assembly, at), values, 1e-3 * design.prior.std)
    assert len(values) == 7
    assert (norm(sensitivities(assembly, values) - expected) < 2e-4 * norm(expected)).all()


@pytest.mark.parametrize(
    ("foil", "level"),
    [
        (GOLD, GOLD_LEVEL),
        (
            HARD["narrow level"]._replace(energies=np.linspace(36, 38, 40).tolist()),
            {"U-238.E@36.7": prior(36.7, 0.005, "eV"), "U-238.Gn@36.7": prior(0.034, 0.002, "eV")},
        ),
    ],
)
def test_derivatives_are_close_to_those_of_the_whole_equation(tmp_path, foil, level):
    """That holds the change of the nuclei that a level selects, and of their thermal motion."""
    design = foil.design(tmp_path, level, temperature=prior(300, 20, "K"))
    values, assembly = design.prior.mean, assemble(design)
    assert calculated(assembly) == pytest.approx(solved_at(design, values), rel=1e-4)
    expected = differences(lambda at: solved_at(design, at), values, design.prior.std)
    errors = norm(sensitivities(assembly, values) - expected) / norm(expected)
    assert errors[:-1].max() < 0.005
    assert errors[-1] < 0.02


def test_many_sets_at_once_give_what_each_gives_alone(tmp_path):
    design = GOLD.design(tmp_path, GOLD_LEVEL, thickness=prior(0.002, 1e-4))
    assembly, draws = assemble(design), design.prior.draw(70, 0)
    problem = assembly.problem
    outputs, jacobian = problem.model.linearise(draws[problem.model_rows])
    together = problem.terms[0].calculated(outputs, draws)
    gradients = problem.terms[0].expand(outputs, jacobian, draws).gradient
    measured = design.experiments[0].measurement
    for index in (0, 69):
        alone = calculated(assembly, draws[:, index])
        assert together[:, index] == pytest.approx(alone, rel=1e-10)
        pulls = (measured.value - alone) / measured.uncertainty**2
        gradient = (pulls @ sensitivities(assembly, draws[:, index]))[problem.terms[0].rows]
        assert gradients[:, index] == pytest.approx(gradient, rel=1e-8)


def test_the_check_at_the_answer_sees_a_focus_that_is_far_off(tmp_path):
    design = GOLD.design(tmp_path, GOLD_LEVEL)
    assembly, mean = assemble(design), design.prior.mean
    assert 0 < assembly.interpolation_error(mean) < 0.01
    assert assembly.interpolation_error(mean + 5 * design.prior.std) > 0.03


def test_bins_average_the_yield(tmp_path):
    energies = np.linspace(59.5, 61.5, 401)
    foil = GOLD._replace(energies=energies.tolist())
    curve = solved_at(foil.design(tmp_path), np.zeros(1))
    columns = ["energy_low_eV", "energy_high_eV", "yield", "uncertainty"]
    data = {"columns": columns, "rows": [[59.5, 60.5, 0.5, 0.01], [60.5, 61.5, 0.2, 0.01]]}
    halves = curve[:201], curve[200:]
    expected = [(each.sum() - (each[0] + each[-1]) / 2) / 200 for each in halves]
    assert calculated(assemble(foil.design(tmp_path, data=data))) == pytest.approx(expected, 1e-4)


def test_the_data_may_give_the_thickness(tmp_path):
    columns = ["energy_eV", "yield", "uncertainty", "thickness_atoms/b"]
    data = {"columns": columns, "rows": [[60, 0.5, 0.01, 0.002], [61, 0.2, 0.01, 0.002]]}
    foil = GOLD._replace(energies=[60, 61])
    designs = foil.design(tmp_path, data=data, thickness=None), foil.design(tmp_path)
    found, expected = (solved_at(each, np.zeros(1)) for each in designs)
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("indicator", [0, 0.001])
def test_self_indication_weighs_the_transmission_by_the_indicators_yield(tmp_path, indicator):
    columns = ["energy_low_eV", "energy_high_eV", "value", "uncertainty"]
    data = {"columns": columns, "rows": [[59, 60, 0.5, 0.01], [60, 62, 0.2, 0.01]]}
    keys = {"observable": "self_indication", "indicator_thickness": indicator, "disc": None}
    design = GOLD.design(tmp_path, data=data, **keys)
    (gold,), expected = GOLD.gas(design, 0.9), []
    for low, high, *_ in data["rows"]:
        total, capture, _ = gold.at(gold.depths, np.sqrt(np.linspace(low, high, 4001)[1::2]))
        counts = -np.expm1(-total * indicator / 0.002) * capture / total if indicator else capture
        expected.append(counts @ np.exp(-total) / counts.sum())
    assert calculated(assemble(design)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_a_fit_recovers_a_level_from_a_table_of_yields(tmp_path, method):
    foil = Foil({"Au-197": 1}, 2e-4, 100, 80, np.linspace(4, 6, 200).tolist())
    level = {
        "Au-197.E@4.9": prior(4.9, 0.03, "eV"),
        "Au-197.Gn@4.9": prior(0.015, 0.002, "eV"),
        "Au-197.Gg@4.9": prior(0.122, 0.02, "eV"),
    }
    truth = np.array([4.93, 0.0135, 0.14])
    yields = solved_at(foil.design(tmp_path, level), truth)
    errors = 0.005 * np.sqrt(yields)
    noisy = yields + errors * np.random.default_rng(2).normal(size=len(yields))
    rows = np.column_stack([foil.energies, noisy, errors])
    header = "energy_eV,yield,sd_statistical"
    np.savetxt(tmp_path / "y.csv", rows, delimiter=",", header=header, comments="")
    deck = foil.deck(tmp_path, level, data=str(tmp_path / "y.csv"))
    result = bmcfit.run({**deck, "solver": {"method": method, "precision": 0.03}})
    assert result.converged
    assert np.abs((result.posterior.mean - truth) / result.posterior.std).max() < 3
    assert (result.posterior.std / truth).max() < 0.01


def test_the_yield_of_gold_at_ntof_gives_gelinas_widths(tmp_path, reference_data):
    case = Case(reference_data, "openmc/gold-thin")
    starts = (4.906, 0.02), (0.0152, 0.0015), (0.1225, 0.012)
    level = {case.name_at([0, 1, 1, k]): prior(*start, "eV") for k, start in enumerate(starts)}
    experiment = {
        **case.conditions(),
        "observable": "capture_yield",
        "data": str(case.folder.parent / "data" / "au197-ntof-yield.csv"),
        "energy_range": ["3.5 eV", "6.5 eV"],
        "thickness": 7.3e-4,
        "disc": {"radius": "0.5 cm", "depth": "0.0122 cm", "beam_radius": "0.5 cm"},
        "temperature": "300 K",
        "normalization": prior(1, 0.01),
        "background": prior(0, 0.001),
    }
    solver = {"method": "gls", "nuisance": "fit", "accept_misfit": True}
    result = run_study(case.study({"ntof": experiment}, level, solver=solver))
    assert result.converged
    published, std = np.array([0.01496, 0.1214]), np.array([2e-5, 3e-4])
    combined = np.hypot(result.posterior.std[1:], std)
    assert (np.abs(result.posterior.mean[1:] - published) < 2 * combined).all()
    assert (combined < 0.015 * published).all()


@pytest.mark.parametrize(
    ("foil", "keys", "cause"),
    [
        (GOLD._replace(sample={"Au-197": 0.5, "H-1": 0.5}), {}, "H-1 is too light"),
        (GOLD, {"disc": None}, "its shape counts"),
        (GOLD, {"target_motion": "gas"}, "true or false"),
        (GOLD, {"self_shielding": "computed"}, "leave out `self_shielding`"),
        (GOLD, {"thickness": 20}, "past the limit of 5"),
        (GOLD._replace(reaction="fission"), {}, "no fission widths"),
        (GOLD._replace(radius=1e9), {}, "times its depth"),
    ],
)
def test_a_bad_deck_is_refused(tmp_path, foil, keys, cause):
    with pytest.raises(InputError, match=cause) as caught:
        foil.design(tmp_path, **keys)
    assert caught.value.position is not None


@pytest.mark.parametrize(
    ("limit", "cause"), [("MOST_COUPLINGS", "energy_range"), ("MOST_SCATTERINGS", "thickness")]
)
def test_a_yield_past_a_limit_is_refused(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(reference, limit, 3)
    with pytest.raises(InputError, match=cause) as caught:
        assemble(GOLD.design(tmp_path))
    assert caught.value.position is not None


def test_unresolved_yields_have_no_target_motion():
    disc = {"radius": "4 cm", "depth": "0.5 mm", "beam_radius": "3 cm"}
    keys = {"thickness": 0.01, "temperature": "300 K", "disc": disc, "target_motion": False}
    with pytest.raises(InputError, match="only for resolved resonances"):
        bmcfit.run(deck_of({"a": unweighted("capture_yield", [1e4, 2e4], **keys)}), write=False)
