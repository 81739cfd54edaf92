"""The scatter of bin averages, against ladders of resonances and the plain formula."""

from itertools import pairwise

import numpy as np
import pytest
from example_study import command
from ladders import broadened_ladders, covariance_with_error, running_averages
from reference_cases import physics_reference
from urr_decks import FISSILE, FISSILE_VALUES, cross_sections, reference_model, urr

from bmcfit.models.base import Bins, Reaction
from bmcfit.models.urr.areas import area_names, resonance_areas
from bmcfit.models.urr.model import bind

PAIR = ["total", "capture"]
PARTS = ["capture", "fission", "inelastic_1", "inelastic_2", "inelastic_3", "inelastic_4"]
ALL = ["total", "elastic", "inelastic", *PARTS]


def scatter_of(model, values, names):
    reactions = [Reaction(model.nuclides[0], name) for name in names]
    return model.scatter(reactions, values), reactions


def covariance(model, values, names, bins):
    """With a reaction's name for each bin."""
    scatter, reactions = scatter_of(model, values, names)
    edges = np.array(bins, float)[..., None]
    return scatter.covariance([Bins(r, *each) for r, each in zip(reactions, edges, strict=True)])


def scaled(matrix, by=None):
    std = np.sqrt(np.diag(matrix if by is None else by))
    std = np.where(std > 0, std, 1)
    return matrix / np.outer(std, std)


@pytest.fixture(params=["U-238", "Au-197"])
def case(request):
    return *reference_model(request.param), physics_reference("resonance-scatter", request.param)


def areas_at(model, values, energies):
    """V (K, p, p), the areas, and the names of the p reactions."""
    inputs = bind(model.nucleus(model.nuclides[0]), ["capture"], values, {})
    areas = resonance_areas(inputs, np.array(energies, float), partials=True)
    return areas.density, areas, area_names(inputs, partials=True)


def plain_formula(model, values, names, bins, one_length=False):
    """V is held at the middle of each overlap, or else of the partial's bin, and M likewise.

    With `one_length`, ε₀ is that at the geometric mean of all the pieces, as in the reference.
    """
    (low, high), size = np.array(bins).T, len(bins)
    middle, edges = (low + high) / 2, np.unique(bins)
    density, areas, known = areas_at(model, values, middle)
    kind, row = np.array([known.index(name) for name in names]), np.arange(size)
    centres = (edges[1:] + edges[:-1]) / 2
    inside = (low[:, None] < centres) & (centres < high[:, None])
    by_piece = areas_at(model, values, centres)[0].real[:, kind[:, None], kind]
    overlap = np.einsum("ik,jk,k,kij->ij", inside, inside, np.diff(edges), by_piece)

    def bracket(q):
        a, b = low[:, None], high[:, None]
        return q(high - a) + q(low - b) - q(high - b) - q(low - a)

    place = np.where(np.array(names)[:, None] == "total", row, row[:, None])
    interference = density[place, kind[:, None], kind].imag / np.pi
    interference *= bracket(lambda gap: gap * np.log(np.abs(gap) + 1e-300))
    at = np.exp([np.log(centres).mean()]) if one_length else middle
    mean, spacing = areas.mean[:, row, kind], areas_at(model, values, at)[1].spacing
    doppler = 4 * 0.025852 * np.sqrt(np.outer(at, at)) / model.masses[model.nuclides[0]]
    softening = 0.113**2 * spacing[:, :, None] * spacing[:, None] + 1.06**2 * doppler
    number = (mean[:, :, None] * mean[:, None].conj()).real / (2 * np.pi**2)
    number *= bracket(lambda gap: np.log1p(gap**2 / softening))
    return (overlap + interference + number.sum(axis=0)) / np.outer(high - low, high - low)


def test_the_areas_give_the_reference_formula(case):
    model, values, reference = case
    for each in reference["ladders"]:
        density = areas_at(model, values, [each["energy"]])[0][0]
        found = density[-1, -1], density[0, 0], density[-1, 0]
        expected = each["V_tt"], each["V_gg"], each["V_tg_real"] + 1j * each["V_tg_imag"]
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    matrix = reference["matrix"]
    found = plain_formula(model, values, matrix["reactions"], matrix["bins"], one_length=True)
    np.testing.assert_allclose(found, matrix["covariance_b2"], rtol=1e-3)


def test_the_covariance_is_that_formula_on_fine_pieces(case):
    model, values, reference = case
    names, bins = reference["matrix"]["reactions"], reference["matrix"]["bins"]
    pieces = [piece for each in bins for piece in pairwise(np.linspace(*each, 21))]
    fine = plain_formula(model, values, np.repeat(names, 20), pieces)
    expected = fine.reshape(len(bins), 20, len(bins), 20).mean(axis=(1, 3))
    found = covariance(model, values, names, bins)
    # The last bin is five times as high as the others. That far, a definite matrix must differ.
    room = np.full(found.shape, 1e-3)
    room[-1] = room[:, -1] = 2e-3
    assert (np.abs(scaled(found - expected, by=expected)) < room).all()


def test_so_is_that_of_a_bin_a_decade_wide(case):
    model, values, _ = case
    edges = np.geomspace(1e4, 1e5, 81)
    fine = plain_formula(model, values, np.repeat(PAIR, 80), 2 * list(pairwise(edges)))
    weights = np.kron(np.eye(2), np.diff(edges) / np.ptp(edges))
    expected, found = weights @ fine @ weights.T, covariance(model, values, PAIR, 2 * [[1e4, 1e5]])
    assert np.abs(scaled(found - expected, by=expected)).max() < 0.02


def test_the_reference_ladders_are_met(case):
    model, values, reference = case
    for each in reference["ladders"]:
        energy, width = each["energy"], each["bin_width"]
        bins = energy + width * np.add.outer([0, 0, 1, -1], [-0.5, 0.5])
        found = covariance(model, values, [*PAIR, "capture", "capture"], bins)
        for row, (name, mean) in enumerate(cross_sections(model, PAIR, [energy], values).items()):
            expected = each[f"relative_sd_{name}"][0] * mean[0]
            assert np.sqrt(found[row, row]) == pytest.approx(expected, rel=0.06)
        for key, place in {
            "total_capture": (0, 1),
            "total_with_capture_of_next_bin": (0, 2),
            "total_with_capture_of_previous_bin": (0, 3),
            "capture_with_next_bin": (1, 2),
        }.items():
            assert scaled(found)[place] == pytest.approx(each[f"corr_{key}"][0], abs=0.06)


LADDER_MODEL = """
target: Pu-239
max_l: 0
levels: [[4 keV, 1/2+], [8 keV, 3/2+]]
fission: [{spin_parity: 0+, width: 0.6, dof: 2}, {spin_parity: 1+, width: 0.1, dof: 1}]
"""
LADDER_VALUES = {"S0": 1.2e-4, "Rinf0": -0.12, "D0": 6.0, "Gg0": 0.2}
LADDER_NAMES = ["total", "elastic", "capture", "fission", "inelastic", "inelastic_1", "inelastic_2"]
LADDER_ENERGY = 15e3


@pytest.fixture(scope="module")
def ladders():
    model = urr(LADDER_MODEL)
    return model, broadened_ladders(model, LADDER_VALUES, LADDER_ENERGY, LADDER_NAMES, 2400, 40, 0)


def model_and_ladders(ladders, width):
    """Between the reactions in one bin and in the next: the model's, the ladders' and its error."""
    model, size = ladders[0], len(LADDER_NAMES)
    bins = LADDER_ENERGY + width * np.add.outer(np.repeat([0, 1], size), [-0.5, 0.5])
    averages = running_averages(ladders[1], width)
    both = np.concatenate([averages, np.roll(averages, -round(4 * width), axis=2)], axis=1)
    found = covariance(model, LADDER_VALUES, 2 * LADDER_NAMES, bins)
    return found, *covariance_with_error(both, both)


def test_every_reaction_and_cross_term_meets_our_ladders(ladders):
    found, expected, error = model_and_ladders(ladders, 120)
    error = scaled(error, by=expected)
    ratio = np.sqrt(np.diag(found) / np.diag(expected))
    assert (np.abs(ratio - 1) < 0.06 + np.diag(error)).all()  # Two standard errors of a std.
    assert (np.abs(scaled(found) - scaled(expected)) < 0.06 + 2 * error).all()
    # The sign of the interference stands out: the total goes with absorption in the bin below.
    size = len(LADDER_NAMES)
    for matrix in scaled(found), scaled(expected):
        assert matrix[size + 1, 2] - matrix[1, size + 2] > 0.15


def test_the_ratio_of_capture_to_fission_scatters_as_first_order_says(ladders):
    found = model_and_ladders(ladders, 120)[0][2:4, 2:4]
    means = cross_sections(ladders[0], ["capture", "fission"], [LADDER_ENERGY], LADDER_VALUES)
    slopes = np.array([1 / means["capture"][0], -1 / means["fission"][0]])
    averages = running_averages(ladders[1], 120)
    ratio = averages[:, 2:3] / averages[:, 3:4]
    variance, error = covariance_with_error(ratio / ratio.mean(), ratio / ratio.mean())
    assert abs(np.sqrt(slopes @ found @ slopes / variance) - 1) < 0.06 + error / variance


@pytest.mark.parametrize("width", [0.25, 3, 10])
def test_narrow_bins_saturate_as_the_ladders_do(ladders, width):
    """Within the 15% that the manual states. At 1/4 eV, V/width alone would be 5 times too much."""
    found, expected, _ = model_and_ladders(ladders, width)
    np.testing.assert_allclose(np.sqrt(np.diag(found)), np.sqrt(np.diag(expected)), rtol=0.15)


def random_bins(rng, count):
    """From a fraction of an eV to decades wide, unsorted, and some of them on thresholds."""
    low = np.exp(rng.uniform(np.log(100), np.log(1e5), count))
    low[:4] = urr(FISSILE).thresholds(Reaction("Pu-239", "capture"))
    return low, low * (1 + np.exp(rng.uniform(np.log(1e-5), np.log(30), count)))


@pytest.mark.parametrize("seed", range(3))
def test_the_matrix_is_semi_definite_and_its_reactions_add_up(seed):
    low, high = random_bins(np.random.default_rng(seed), 30)
    scatter, reactions = scatter_of(urr(FISSILE), FISSILE_VALUES, ALL)
    matrix = scatter.covariance([Bins(reaction, low, high) for reaction in reactions])
    assert (matrix == matrix.T).all()
    assert np.linalg.eigvalsh(scaled(matrix))[0] > -1e-7
    total, elastic, inelastic, *parts = matrix.reshape(len(ALL), len(low), -1)
    room = 1e-7 * np.sqrt(np.outer(np.diag(total), np.diag(matrix)))
    assert (np.abs(total - elastic - sum(parts)) <= room).all()
    assert (np.abs(inelastic - sum(parts[2:])) <= room).all()


def test_it_is_definite_where_the_plain_formula_is_not():
    names = np.repeat(["total", "capture", "fission"], 30)
    bins = 3 * list(pairwise(np.geomspace(100, 3e5, 31)))
    arguments = urr(FISSILE), FISSILE_VALUES, names, bins
    assert np.linalg.eigvalsh(scaled(plain_formula(*arguments)))[0] < -0.01
    assert np.linalg.eigvalsh(scaled(covariance(*arguments)))[0] > 0


def test_each_bin_by_itself_agrees_with_the_whole_matrix():
    low, high = random_bins(np.random.default_rng(3), 30)
    scatter, reactions = scatter_of(urr(FISSILE), FISSILE_VALUES, ALL)
    whole = scatter.covariance([Bins(reaction, low, high) for reaction in reactions])
    for row, found in enumerate(scatter.within(reactions, low, high)):
        expected = whole[row :: len(low), row :: len(low)]
        assert np.abs(scaled(found - expected, by=expected)).max() < 5e-3


def test_a_bin_over_decades_and_thresholds_is_the_mean_of_its_parts():
    edges = np.geomspace(1e3, 2e5, 201)
    scatter, reactions = scatter_of(urr(FISSILE), FISSILE_VALUES, ALL[:5])
    parts = scatter.covariance([Bins(reaction, edges[:-1], edges[1:]) for reaction in reactions])
    weights = np.kron(np.eye(len(reactions)), np.diff(edges) / np.ptp(edges))
    expected = weights @ parts @ weights.T
    found = scatter.within(reactions, edges[:1], edges[-1:])[0]
    assert np.abs(scaled(found - expected, by=expected)).max() < 5e-3


def test_a_closed_channel_does_not_scatter():
    found = covariance(
        urr(FISSILE), FISSILE_VALUES, ["inelastic", "total"], [[1e3, 7e3], [1e3, 9e3]]
    )
    assert found[1, 1] > 0
    assert not found[0].any()


def test_nuclides_are_independent_and_bins_keep_their_order():
    model = urr("resonance_scatter: true\nnuclides: {U-238: {max_l: 0}, Au-197: {max_l: 0}}")
    own = {"S0": 1e-4, "Rinf0": -0.1, "D0": 20.0}
    values = {f"{nuclide}.{key}": own[key] for nuclide in model.nuclides for key in own}
    first, second = (Reaction(nuclide, "total") for nuclide in model.nuclides)
    scatter, low = model.scatter([first, second], values), np.array([2e4, 1e4])
    bins = [
        Bins(first, low, low + 500),
        Bins(second, low, low + 500),
        Bins(first, low[:0], low[:0]),
    ]
    matrix = scatter.covariance([*bins, Bins(first, low[1:], low[1:] + 500)])
    assert not matrix[2:4][:, [0, 1, 4]].any()
    np.testing.assert_allclose(matrix[4], matrix[1], atol=1e-12)
    alone = scatter.within([second, first], low, low + 500)
    np.testing.assert_allclose(alone[0], np.diag(np.diag(matrix)[[2, 0]]), rtol=1e-3)


def test_the_total_scatters_alike_with_and_without_partials(case):
    model, values, _ = case
    needed = {name: value for name, value in values.items() if not name.startswith("Gg")}
    bins = [[4e3, 5e3], [4.5e3, 8e3], [9e4, 1e5]]
    alone = covariance(model, needed, 3 * ["total"], bins)
    beside = covariance(model, values, [*3 * ["total"], "capture"], [*bins, bins[0]])[:3, :3]
    assert np.abs(scaled(alone - beside, by=beside)).max() < 2e-3


DECK = """\
model: {type: urr, target: U-238, max_l: 1, resonance_scatter: true}
parameters: {S0: {value: 1e-4, uncertainty: 10%}, S1: 2e-4, Rinf0: -0.1, D0: 20 eV}
experiments: {}
predict: {energies: [30 keV], reactions: [total]}
"""


def check(folder, old, new, status):
    (folder / "d.yaml").write_text(DECK.replace(old, new))
    return command("check", folder / "d.yaml", status=status)


@pytest.mark.parametrize("spacing", ["20 eV", "{value: 20 eV, uncertainty: 5%}"])
def test_a_total_needs_only_the_spacing(tmp_path, spacing):
    assert "resonance_scatter: true" in check(tmp_path, "20 eV", spacing, 0).stdout
    model, total = urr("target: U-238\nmax_l: 0\nresonance_scatter: on"), Reaction("U-238", "total")
    defaults = model.defaults([total], {"S0": 1e-4, "Rinf0": -0.1, "D0": 20.0})
    names = {line.split()[0] for line in defaults}
    assert names == {"radius", "binding_energy", "pairing_energy", "level_density"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", D0: 20 eV", "", "needs its s-wave level spacing: add D0"),
        ("U-238", "{awr: 236, mass_number: 238}", "d.yaml:1:"),
        ("U-238", "{awr: 236, mass_number: 238}", "resonance_scatter needs them: add spin_parity"),
        ("U-238", "{awr: 236, mass_number: 238, spin_parity: 0+}", "nucleus's binding_energy"),
        ("true", "2%", "expected true or false"),
        ("true", "false", "D0"),
    ],
)
def test_what_the_scatter_needs(tmp_path, old, new, message):
    assert message in check(tmp_path, old, new, 2).stderr
