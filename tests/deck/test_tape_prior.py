"""`prior: endf`: a tape's MF32 as the prior of its levels."""

import numpy as np
import pytest
from endf_cases import export, steps_term, subsection
from endf_rules import broken_rules
from example_study import command
from njoy_runs import needs_njoy
from resolved_cases import study_of_deck
from resolved_tapes import (
    GROUPS,
    LEVELS,
    columns,
    deck_on,
    errorr,
    fit,
    general_layout,
    group_stds,
    made_up_covariance,
    put_mf32,
    resolved_range,
    run,
    write_tape,
)

import bmcfit
from bmcfit.errors import InputError

VARY = {"energy_range": [-10, 50], "l": 0, "prior": "endf"}
PARTS = ["elastic", "fission", "capture"]
PREDICT = {"groups": GROUPS, "reactions": PARTS}
NAMES = [f"{row}@{label}" for label in (-4, 6.123, 12, 21) for row in ("E", "Gn", "Gg", "Gf1")]


def correlation_of(covariance):
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def compact(covariance):
    """Its fields, with two digits."""
    digits = np.tril(np.trunc(100 * correlation_of(covariance)), -1).astype(int)
    rows = [row for row in range(len(digits)) if digits[row].any()]
    lines = [np.pad(digits[row], (0, 18))[:18].tolist() for row in rows]
    fields = {"LCOMP": 2, "NDIGIT": 2, "NNN": len(digits), "NM": len(rows), "KIJ": lines}
    return fields | {"II": [row + 1 for row in rows], "JJ": [1] * len(rows)}


def compact_layout(lrf):
    given, covariance = made_up_covariance(lrf)
    stds = np.sqrt(np.diag(covariance)).reshape(4, 4).T.tolist()
    own = dict(zip(("DER", "DGN", "DGG", "DGF"), stds, strict=True))
    own |= {"DGFA": own["DGF"], "DGFB": [0.0] * 4, "NRSA": 4}
    return lambda files: put_mf32(files, **given, **own, **compact(covariance))


def level_by_level(files):
    _, covariance = made_up_covariance(2)
    pairs = {"DE2": (0, 0), "DN2": (1, 1), "DNDG": (1, 2), "DG2": (2, 2), "DNDF": (1, 3)}
    pairs |= {"DGDF": (2, 3), "DF2": (3, 3)}
    listed = {key: covariance[i::4, j::4].diagonal().tolist() for key, (i, j) in pairs.items()}
    listed |= dict.fromkeys(("DJDN", "DJDG", "DJDF", "DJ2"), [0.0] * 4) | columns(2, LEVELS[:4])
    listed = resolved_range(files)["l_group"][0] | listed | {"NRS": 4}
    put_mf32(files, LCOMP=0, NLS=1, l_group=[listed])


def r_matrix_layout(files):
    """Compact, with every parameter of the two s-wave groups' first three levels correlated."""
    lists, stds = [], []
    for listed in resolved_range(files)["j_group"]:
        own = abs(np.array([listed["ER"], *listed["GAM"]])) * [[1e-3], [0.08], [0.05], [0.1], [0.1]]
        own *= (listed["L"][1] == 0) & (np.array(listed["ER"]) < 50)
        lists.append(
            listed | {"NRSA": listed["NRS"], "DER": own[0].tolist(), "DGAM": own[1:].tolist()}
        )
        stds += own.T.ravel().tolist()
    factor = np.random.default_rng(2).normal(size=(15, 6))
    fields = compact(factor @ factor.T + 2 * np.eye(15)) | {"NNN": len(stds)}
    put_mf32(files, j_group=lists, NJSX=len(lists), **fields)


def listed_for_errorr(edit):
    def both(files):
        edit(files)
        zeros = steps_term(1, [1e-5, 2e7], [0.0, 0.0])
        files[33] = {
            mt: {"MTL": 0, "NL": 1, "subsection": [subsection(mt, zeros)]}
            for mt in (2, 18, 102)
            if mt in files[3]
        }

    return both


def study(folder, edit, vary=VARY, lrf=3, **sections):
    tape = write_tape(folder / "tape", lrf, edit)
    return study_of_deck(deck_on(tape, vary, predict=PREDICT, **sections))


def covariance_of(found, names=NAMES):
    rows = [found.design.names.index(name) for name in names]
    return found.design.prior.covariance[np.ix_(rows, rows)]


@needs_njoy
@pytest.mark.parametrize(
    ("lrf", "edit"),
    [(1, level_by_level), (3, general_layout(3)), (2, compact_layout(2)), (7, r_matrix_layout)],
    ids=["LCOMP=0", "LCOMP=1", "LCOMP=2", "LRF=7"],
)
def test_the_prior_gives_the_group_uncertainties_of_errorr(tmp_path, lrf, edit):
    def without_backgrounds(files):
        """For LRF=7, ERRORR scales a reaction's derivatives up as if MF3 shared in them."""
        listed_for_errorr(edit)(files)
        for mt in {2, 18} & files[3].keys():
            files[3][mt]["xstable"].update(xs=[0.0] * 3, INT=[2])

    # For LRF=7 with fission, ERRORR reads memory that it has not set.
    third, parts = (51, ["elastic", "capture"]) if lrf == 7 else (18, PARTS)
    tape = write_tape(tmp_path / "tape", lrf, without_backgrounds, third=third)
    predict = PREDICT | {"reactions": parts}
    result = run(tmp_path, deck_on(tape, VARY, predict=predict, solver={"method": "gls"}))
    expected = group_stds(*errorr(tape, tmp_path / "njoy"), parts)
    np.testing.assert_allclose(bmcfit.load(result).multigroup.std, expected, rtol=0.03)


def test_the_prior_has_the_tapes_covariance_and_keeps_signs(tmp_path):
    found = study(tmp_path, general_layout(3))
    np.testing.assert_allclose(covariance_of(found), made_up_covariance(3)[1], rtol=3e-5)
    prior, names = found.design.prior, found.design.names
    assert len(names) == 16
    assert (prior.high[names.index("Gf1@6.123")], prior.low[names.index("Gf1@12")]) == (0, 0)
    assert found.warnings == ("there are no experiments, so the posterior is the prior",)


def test_the_general_layout_of_lrf_7_has_the_channels_in_the_tapes_order(tmp_path):
    stds = np.array([1e-3, 4e-3, 2e-4, 1e-3, 2e-3])
    covariance = np.outer(stds, stds) * 0.6 ** abs(np.subtract.outer(range(5), range(5)))

    def edit(files):
        listed = resolved_range(files)["j_group"][1]
        listed["GAM"][0][1] *= -1
        one = {"NCH": 4, "NRB": 1, "ER": [12.0], "GAM": [each[1:2] for each in listed["GAM"]]}
        triangle = [row[i:] for i, row in enumerate(covariance.tolist())]
        block = {"NJSX": 1, "j_group": [one], "NPARB": 5, "V": triangle}
        put_mf32(files, LCOMP=1, NSRS=1, sr_subsec=[block])

    found = study(tmp_path, edit, lrf=7)
    names = [f"{row}@12" for row in ("E", "Gg", "Gn", "Gf1", "Gf2")]
    # The tape's radiation width is negative, and the model's is its size.
    signs = np.array([1, -1, 1, 1, 1])
    expected = covariance * np.outer(signs, signs)
    np.testing.assert_allclose(covariance_of(found, names), expected, rtol=1e-5)


def test_a_result_runs_again_and_exports_without_listing_correlations(tmp_path):
    tape = write_tape(tmp_path / "tape", 3, general_layout(3))
    result = fit(tmp_path, deck_on(tape, VARY)["model"])
    tape.unlink()
    command("run", result, "-o", tmp_path / "again.h5", "--quiet")
    first, again = bmcfit.load(result), bmcfit.load(tmp_path / "again.h5")
    assert "correlations" not in first.deck
    assert np.array_equal(first.posterior.covariance, again.posterior.covariance)

    # The export is the next fit's prior.
    export(result, tape)
    following = study_of_deck(deck_on(tape, VARY, predict=PREDICT)).design.prior
    scale = np.outer(first.posterior.std, first.posterior.std)
    np.testing.assert_allclose(following.covariance / scale, first.posterior.correlation, atol=1e-4)
    background = {"elastic_background": {"value": 0, "uncertainty": 1}}
    later = fit(tmp_path, deck_on(tape, VARY)["model"], "later", parameters=background)
    export(later, tmp_path / "later.endf")
    assert not {rule for rule in broken_rules(tmp_path / "later.endf") if "MF33" in rule}


def test_other_priors_fill_gaps_or_replace_the_tapes(tmp_path):
    vary = [VARY | {"fission": "20%"}, {"energy_range": [20, 22], "energy": "1 eV"}]
    parameters = {"Gn@12": {"value": "9 meV", "uncertainty": "1 meV"}, "Gg@12": "50 meV"}
    found = study(tmp_path, general_layout(3), vary, parameters=parameters)
    kept = [name for name in NAMES if name not in ("E@21", "Gn@12", "Gg@12")]
    rows = [NAMES.index(name) for name in kept]
    expected = np.diag([*np.zeros(len(kept)), 1, 1e-6, (0.2 * 0.04) ** 2])
    expected[: len(kept), : len(kept)] = made_up_covariance(3)[1][np.ix_(rows, rows)]
    names = [*kept, "E@21", "Gn@12", "Gf2@12"]
    np.testing.assert_allclose(covariance_of(found, names), expected, rtol=1e-4)
    assert "the deck's own priors of Gn@12 lack the correlations" in found.warnings[0]


@pytest.mark.parametrize("lowest", [0.0, -0.02])
def test_a_singular_or_indefinite_matrix_only_gains_variance(tmp_path, lowest):
    _, covariance = made_up_covariance(3)
    stds = np.sqrt(np.diag(covariance))
    eigenvalues, vectors = np.linalg.eigh(correlation_of(covariance))
    eigenvalues[:2] = lowest, 0
    given = correlation_of((vectors * eigenvalues) @ vectors.T)
    found = study(tmp_path, general_layout(3, given * np.outer(stds, stds)))
    repaired = covariance_of(found) / np.outer(stds, stds)
    assert np.linalg.eigvalsh(repaired - given)[0] > -2e-5
    assert np.linalg.eigvalsh(repaired)[0] > max(-lowest, 5e-7)
    np.testing.assert_allclose(repaired, given, atol=2e-5 - 3 * lowest)
    assert any("eigenvalue" in warning for warning in found.warnings) == (lowest < 0)


def test_a_wide_width_keeps_its_mean_and_variance(tmp_path):
    stds = np.sqrt(np.diag(made_up_covariance(3)[1]))
    stds[[NAMES.index("Gn@12"), NAMES.index("Gf1@21")]] = 0.016, 0.08
    found = study(tmp_path, general_layout(3, np.diag(stds**2), ISR=1, MLS=1, DAP=[0.02]))
    prior, row = found.design.prior, found.design.names.index("Gn@12")
    assert (prior.mean[row], prior.std[row], prior.low[row]) == pytest.approx((0.008, 0.016, 0))
    assert "an uncertainty of 0.2 fm, but it stays fixed" in found.warnings[0]
    assert "the negative widths Gf1@21" in found.warnings[1]


def unknown_level(files):
    general_layout(3)(files)
    resolved_range(files, 32)["sr_subsec"][0]["ER"][2] = 12.5


@pytest.mark.parametrize(
    ("edit", "vary", "cause"),
    [
        (lambda files: None, VARY, "no covariances of resonances"),
        (general_layout(3), VARY | {"energy_range": [80, 100]}, "MF32 has none of these levels"),
        (general_layout(3), VARY | {"prior": "tape"}, "unknown value 'tape'"),
        (general_layout(3, -np.eye(16)), VARY, r"tape:\d+: .*a negative variance"),
        (general_layout(3, 1e-6 * (2 * np.eye(16) - 1)), VARY, "too far below zero"),
        (unknown_level, VARY, r"tape:\d+: .*a level at 12.5 eV that MF2 lacks"),
    ],
)
def test_an_unusable_mf32_is_refused(tmp_path, edit, vary, cause):
    with pytest.raises(InputError, match=cause):
        study(tmp_path, edit, vary)
