"""The resolved model at 0 K, from a table of resonances."""

import numpy as np
import pytest
from resolved_cases import study_of_deck
from scipy import special

from bmcfit.errors import InputError
from bmcfit.models.base import Reaction

REACTIONS = ("total", "elastic", "capture", "fission")
HEADER = "E_eV,l,J,Gn_eV,Gg_eV,Gf1_eV,Gf2_eV"
AWR, SPIN = 236.9986, 0.5
TARGET = {"name": "Pu-239", "awr": AWR}


def ladder(count, seed, waves=(0, 1, 2, 3)):
    """Rows of the table, from below zero up to about 40 keV."""
    rng, rows = np.random.default_rng(seed), []
    for energy in rng.uniform(-4e3, 4e4, count).round(2):
        wave = int(rng.choice(waves))
        neutron = rng.exponential(20.0 * 10.0**-wave)
        fission = rng.normal(0, [3.0, 0.5])
        rows.append([energy, wave, wave + rng.integers(2), neutron, rng.uniform(1, 2), *fission])
    return np.array(rows)


def deck_of(tmp_path, rows, header=HEADER, parameters=None, **keys):
    path = tmp_path / "levels.csv"
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    model = {"type": "resolved", "target": TARGET, "resonances": str(path), "scattering_radius": 9}
    return {
        "model": model | keys,
        "parameters": parameters or {"elastic_background": {"value": 0, "uncertainty": 1}},
        "experiments": {},
        "predict": {"energies": [1.0]},
    }


def stage_of(deck, energies):
    bound = study_of_deck(deck).design.model
    wanted = {Reaction("Pu-239", name): energies for name in REACTIONS}
    return bound.model.stage(wanted, bound.fixed, bound.free), bound.free


def by_level_matrix(rows, energy, radius, channel_radius):
    """Lane and Thomas's level matrix, with P and φ from spherical Bessel functions."""

    def wave_number(e):
        return 2.19680776e-4 * np.sqrt(np.abs(e)) * AWR / (AWR + 1)

    def penetrability(wave, e):
        rho = wave_number(e) * channel_radius
        return (
            1 / rho / (special.spherical_jn(wave, rho) ** 2 + special.spherical_yn(wave, rho) ** 2)
        )

    total = elastic = fission = 0.0
    rho = wave_number(energy) * radius
    for wave in range(4):
        phase = np.arctan(-special.spherical_jn(wave, rho) / special.spherical_yn(wave, rho))
        spins = sorted(set(rows[rows[:, 1] == wave, 2]))
        weights = [(2 * spin + 1) / (4 * SPIN + 2) for spin in spins]
        for spin, g in zip([*spins, None], [*weights, 2 * wave + 1 - sum(weights)], strict=True):
            at, _, _, neutron, capture, *rest = rows[(rows[:, 1] == wave) & (rows[:, 2] == spin)].T
            widths = np.array(
                [neutron * penetrability(wave, energy) / penetrability(wave, at), *rest]
            )
            a = np.sign(widths) * np.sqrt(np.abs(widths))
            inverse = np.diag(at - energy - 0.5j * capture) - 0.5j * a.T @ a
            u = np.eye(3)[0] + 1j * a @ np.linalg.solve(inverse, a[0])
            u_nn = np.exp(-2j * phase) * u[0]
            total += 2 * g * (1 - u_nn.real)
            elastic += g * abs(1 - u_nn) ** 2
            fission += g * (abs(u[1:]) ** 2).sum()
    area = np.pi / wave_number(energy) ** 2 / 100
    return area * np.array([total, elastic, total - elastic - fission, fission])


@pytest.mark.parametrize("count", [12, 300])
def test_reich_moore_meets_the_level_matrix(tmp_path, count):
    rows = ladder(count, count)
    vary = {"energy_range": [5e3, 15e3], "energy": 0.1, "neutron": "10%"}
    deck = deck_of(tmp_path, rows, channel_radius=8, max_l=3, vary=vary)
    energies = np.sort(np.append(np.geomspace(1, 4e4, 3000), rows[rows[:, 0] > 0, 0] + 0.3))
    stage, free = stage_of(deck, energies)
    found = stage(np.array([*free.values()])[:, None]).reshape(4, -1)[:, ::37]
    expected = np.transpose([by_level_matrix(rows, e, 9, 8) for e in energies[::37]])
    np.testing.assert_allclose(found, expected, rtol=2e-7)


@pytest.mark.parametrize("formalism", ["Reich-Moore", "multilevel", "single-level"])
@pytest.mark.parametrize("radius", ["scattering_radius", "channel_radius", "scattering_radius1"])
def test_derivatives_meet_finite_differences(tmp_path, formalism, radius):
    rows = ladder(14, 3, waves=(0, 1, 2))
    if formalism != "Reich-Moore":
        rows[:, 5:] = np.abs(rows[:, 5:]) * [1, 0]
    vary = {
        "energy_range": [-1e4, 1e5],
        "energy": 1,
        "neutron": "9%",
        "capture": "9%",
        "fission": "9%",
    }
    parameters = {radius: {"value": 9, "uncertainty": 0.5}}
    deck = deck_of(tmp_path, rows, parameters=parameters, vary=vary, formalism=formalism)
    energies = np.sort(np.append(np.linspace(10, 4e4, 900), rows[rows[:, 0] > 0, 0] + 0.7))
    stage, free = stage_of(deck, energies)
    point = np.array([*free.values()])[:, None]
    steps = np.array(
        [1e-3 if name[0] == "E" else 1e-4 * abs(value) for name, value in free.items()]
    )
    differences = (stage(point + np.diag(steps)) - stage(point - np.diag(steps))) / 2
    outputs, slopes = stage.linearise(point)
    errors = np.abs(slopes[..., 0].T * steps - differences)
    assert (errors <= 1e-5 * np.abs(differences).max(0) + 1e-11 * np.abs(outputs)).all()


ROWS = [
    [6.674, 0, 1, 1e-3, 0.04, -0.02, 0],
    [6.6741, 1, 1, 1e-6, 0.04, 0.01, 0],
    [20, 0, 0, 0.01, 0.04, 0, 0],
]


def test_vary_names_levels_by_as_many_digits_as_tell_them_apart(tmp_path):
    vary = [
        {"energy_range": [1, 10], "energy": "5 meV", "fission": "10%"},
        {"energy_range": [1, 30], "l": 0, "neutron": "10%"},
    ]
    parameters = {"E@6.6741": "6.7 eV", "Gn@20": {"value": "12 meV", "uncertainty": "1 meV"}}
    design = study_of_deck(deck_of(tmp_path, ROWS, parameters=parameters, vary=vary)).design
    prior = {name: design.prior.marginals[row] for row, name in enumerate(design.names)}
    assert set(prior) == {"E@6.674", "Gf1@6.674", "Gf1@6.6741", "Gn@6.674", "Gn@20"}
    assert design.model.fixed == {"E@6.6741": 6.7}
    assert (prior["Gn@20"].mean, prior["E@6.674"].std) == pytest.approx((0.012, 0.005))
    # The signs of the amplitudes are kept.
    assert (prior["Gf1@6.674"].high, prior["Gf1@6.6741"].low, prior["Gn@20"].low) == (0, 0, 0)


def test_a_table_may_have_other_headings_and_units(tmp_path):
    energies, header = (
        np.array([1.0, 6.7]),
        "Energy (keV),L,AJ,GN [meV],Gamma_g (meV),GFA (eV),GFB (eV)",
    )
    other = np.array(ROWS) * [1e-3, 1, 1, 1e3, 1e3, 1, 1]
    first = stage_of(deck_of(tmp_path, ROWS), energies)[0](np.zeros((1, 1)))
    second = stage_of(deck_of(tmp_path, other[::-1], header), energies)[0](np.zeros((1, 1)))
    np.testing.assert_allclose(first, second, rtol=1e-10)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([30, 0, 2, 1, 1, 0, 0], "cannot give this J"),
        ([30, 1, 1.5, 1, 1, 0, 0], "cannot give this J"),
        ([30, 0.5, 1, 1, 1, 0, 0], "whole number"),
        ([30, 0, -1, 1, 1, 0, 0], "second channel spin"),
        ([0, 0, 1, 1, 1, 0, 0], "exactly 0 eV"),
        ([30, 0, 1, 1, -1, 0, 0], "cannot be negative"),
    ],
)
def test_an_impossible_level_is_refused_at_its_line(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"levels.csv:5: .*{cause}"):
        study_of_deck(deck_of(tmp_path, [*ROWS, row]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": HEADER.replace("Gn_eV", "Gn")}, "has no unit"),
        ({"header": HEADER.replace("Gn_eV", "gGn_eV")}, "no column is headed Gn"),
        ({"header": HEADER.replace("Gf2", "fission2")}, "head it Gf1 or Gf2"),
        ({"scattering_radius": 0.0948}, "expected a radius"),
        ({"formalism": "multilevel"}, "no negative widths"),
        ({"defect": "auto"}, "smooth defect"),
        ({"vary": {"energy_range": [8, 9], "energy": 1}}, "the nearest are @6.674, @6.6741, @20"),
        ({"parameters": {"Gn@6.67": {"value": 1, "uncertainty": 1}}}, "the nearest are"),
        ({"parameters": {"Gf2@20": {"value": 1, "uncertainty": 1}}}, "that level has E@20"),
    ],
)
def test_a_wrong_model_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        study_of_deck(deck_of(tmp_path, ROWS, **changes))
