import json
import re
import shutil

import numpy as np
import pytest
import yaml
from example_study import DECK, command, listing, write_deck

import bmcfit


@pytest.fixture
def deck(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_deck(tmp_path)


@pytest.mark.parametrize("method", ["gls", "mc_margi", "bmc"])
def test_a_result_has_the_same_bytes_however_it_is_made(deck, tmp_path, method):
    command("run", deck, "--method", method)
    content = (tmp_path / "deck.h5").read_bytes()
    assert str(tmp_path).encode() not in content
    command("run", "-", "--method", method, "-o", "piped.h5", stdin=DECK)
    command("run", "deck.yaml", "--set", f"solver.method={method}", "--set", "output=set.h5")
    absolute = f"experiments.uttley.data={tmp_path / 'total.csv'}"
    command("run", "deck.yaml", "--method", method, "--set", absolute, "-o", "absolute.h5")
    command("run", "-", "-o", "checked.h5", stdin=command("check", "deck.h5").stdout)
    bmcfit.run(deck, "python.h5", method=method)
    bmcfit.run(yaml.safe_load(DECK), "dict.h5", method=method)
    deck.unlink()
    (tmp_path / "total.csv").unlink()
    command("run", "deck.h5", "-o", "again.h5")
    assert len(listing(tmp_path)) == 8
    assert [path.name for path in tmp_path.iterdir() if path.read_bytes() != content] == []


def test_the_summary_shows_the_stored_numbers(deck):
    printed = command("run", deck, "--method", "gls").stdout
    result = bmcfit.load("deck.h5")
    assert printed.startswith(command("show", "deck.h5").stdout)
    row = re.search(r"^S1 .*", printed, re.MULTILINE)[0].replace("%", "").split()[1:]
    posterior = result.posterior
    mean, std = posterior.mean[1], posterior.std[1]
    parts = np.sqrt([posterior.covariance_statistical[1, 1], posterior.covariance_systematic[1, 1]])
    expected = [2.17e-4, 2.17e-5, mean, std, 100 * std / mean, *parts]
    assert list(map(float, row)) == pytest.approx(expected, rel=0.02)
    for phrase in ("were marginalised", "nuisance: fit", "Rinf1 = 0", "total at 100 keV"):
        assert phrase in printed
    assert re.search(rf"uttley +total +16 +{result.experiments['uttley'].chi2:.1f}", printed)


@pytest.mark.parametrize(("treatment", "phrase"), [("fit", "fitted with"), ("fix", "were fixed")])
def test_the_summary_names_the_treatment(deck, treatment, phrase):
    printed = command("run", deck, "--set", f"solver.nuisance={treatment}").stdout
    assert phrase in printed
    assert "systematic" not in printed


def test_the_summary_says_when_fitting_would_differ_much(deck):
    arguments = ("run", deck, "--method", "gls", "--set", "nuisance.bkg=0", "--set")
    assert "differ much for S0, S1" in command(*arguments, "nuisance.norm.uncertainty=10%").stdout
    assert "differ much" not in command(*arguments, "nuisance.norm.uncertainty=0.1%").stdout


def test_json_is_one_line_and_quiet_is_silent(deck):
    (line,) = command("run", deck, "--json", "--seed", 7).stdout.splitlines()
    data, shown = json.loads(line), json.loads(command("show", "deck.h5", "--json").stdout)
    assert data == shown | {"deck": str(deck), "output": data["output"], "status": 0, "error": None}
    assert data["seed"] == 7
    assert data["parameters"]["S1"]["std"] == bmcfit.load(data["output"]).posterior.std[1]
    assert command("run", deck, "--quiet").output == ""


def test_an_untrustworthy_result_is_written_with_status_3(deck):
    arguments = ("run", deck, "--method", "gls", "--set", "experiments.uttley.uncertainty=0.1%")
    outcome = command(*arguments, status=3)
    assert "NOT CONVERGED" in outcome.stdout
    assert "not converged" in outcome.stderr
    assert not bmcfit.load("deck.h5").converged
    with pytest.warns(UserWarning, match="not converged"):
        bmcfit.run("deck.h5", write=False)
    assert "Warning" in command(*arguments, "--set", "solver.accept_misfit=true").stdout


def test_check_fills_in_defaults_and_writes_nothing(deck, tmp_path):
    printed = command("check", deck).stdout
    resolved = yaml.safe_load(printed)
    assert resolved["solver"]["precision"] == 0.01
    assert resolved["parameters"]["S0"]["distribution"] == "normal"
    assert "Rinf1 = 0" in printed
    assert listing(tmp_path) == ["deck.yaml", "total.csv"]
    command("run", deck)
    assert command("show", "deck.h5", "--deck").stdout == printed


@pytest.mark.parametrize(
    "saved",
    [
        DECK.encode("utf-8-sig"),
        DECK.encode("utf-16"),
        DECK.replace("\n", "\r\n").encode(),
        DECK.replace("  ", "\t").replace("\n", "\r\n").encode(),
        DECK.replace("\nnuisance", "\n\t\n \t# remark\nnuisance").replace(": ", ":\t").encode(),
        DECK.replace("%", " %").replace("keV", "KEV").replace(": total\n", ": Total\n").encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "tabs", "stray tabs", "spaces and case"],
)
def test_a_deck_as_people_save_it_gives_the_same_answer(deck, earlier, saved):
    deck.write_bytes(saved)
    command("run", deck, "--method", "gls")
    command("compare", earlier, "deck.h5", "--exact")


def test_check_and_run_warn_of_a_percentage_without_its_sign(deck):
    bare = ("--set", "parameters.S0.uncertainty=10")
    assert "Warning: S0 is positive" in command("check", deck, *bare).stderr
    assert "Warning: S0 is positive" in command("run", deck, *bare).stdout
    assert not command("check", deck, "--set", "parameters.S0.uncertainty=150%").stderr


def test_a_misspelt_command_gets_its_likely_spelling():
    assert "did you mean 'crosscheck'" in command("cross-check", status=2).stderr


def test_crosscheck_takes_the_seed_as_run_does(deck):
    alone = json.loads(command("run", deck, "--json", "--seed", 7).stdout)
    among = json.loads(command("crosscheck", deck, "--json", "--seed", 7).stdout)
    assert among["solvers"]["bmc"]["mean"][0] == alone["parameters"]["S0"]["mean"]


def test_users_text_stays_text(tmp_path):
    edits = ("uttley:", '"../a/b %2F":'), ("Example", r'"<b>\e[31m µ"')
    printed = command("run", write_deck(tmp_path, "deck.yaml", *edits), "--method", "gls").stdout
    result = bmcfit.load(tmp_path / "deck.h5")
    assert (list(result.experiments), result.title) == (["../a/b %2F"], "<b>\x1b[31m µ")
    assert "\x1b" not in bmcfit.summarise(result)
    assert "../a/b %2F" in printed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nuisance:", "nuisances:", "7:1: unknown key 'nuisances'; did you mean 'nuisance'"),
        ("    uncertainty: 1%", "    energy_range: [45, 175 keV]", "14:20: .*`45 keV` or `45 eV`"),
        ("type:", "Type:", "2:9: unknown key 'Type' in model; did you mean 'type'"),
        ("value: 1.29", "value:1.29", "4:8: .*put a space after the colon"),
        ("normalization", "normalisation", "15:5: .*did you mean 'normalization'"),
        ("tion: norm", "tion: nrom", "15:20: .*did you mean 'norm'"),
        ("  Rinf0: -0.10", "  Rinf0: -0.1\n  Rinf0: 0", "7:3: .*'Rinf0' is repeated"),
        ("  Rinf0: -0.10\n", "", "Rinf0"),
        ("S1:", "s1:", "5:3: .*needs 'S1'"),
        ("  Rinf0: -0.10", "  Rinf0: -0.1\n  Rinfl: 0.1", "7:3: nothing .* uses 'Rinfl'"),
        ("    background: bkg\n", "", "9:3: nothing .* uses 'bkg'"),
        ("  bkg:", "  S0:", "9:3: .*both parameters and nuisance"),
        ("1.290e-4", ".nan", "4:15: parameters.S0.value: expected a finite number"),
        ("1.290e-4", "[1]", "4:15: .*expected a number, but found a list"),
        ("uncertainty: 0.05", "uncertainty: 0", "9:32: .*above zero"),
        ("    uncertainty: 1%", "    uncertainty: -1%", "14:18: .*above zero"),
        ("normalization: norm", "normalization:", "15:.*found nothing"),
        ("total.csv", "totl.csv", "13:11: .*no such file.*did you mean 'total.csv'"),
        ("title: Example", "solver: {method: bcm}", "1:18: .*did you mean 'bmc'"),
        ("title: Example", "solver: {seed: 1.5}", "1:16: .*whole number"),
        ("title: Example", "solver: {precision: 0}", "1:21: .*above zero"),
        ("title: Example", "solver: {samples: 1e12}", "1:19: .*limit of 4,000,000 samples"),
        pytest.param(DECK, "# nothing", "1: the deck is empty", id="empty"),
        pytest.param(DECK, "a,b\n1,2", "not a deck", id="table"),
        pytest.param("Example", "x" * 2_000_000, "limit of 2,000,000 bytes", id="large"),
    ],
)
def test_a_bad_deck_gets_one_message_and_changes_nothing(tmp_path, earlier, old, new, message):
    deck = write_deck(tmp_path, "deck.yaml", (old, new))
    shutil.copy(earlier, tmp_path)
    for name in ("run", "check"):
        outcome = command(name, deck, status=2)
        assert re.fullmatch(f"error: {re.escape(str(deck))}:.*{message}.*\n", outcome.stderr)
        assert outcome.stdout == ""
    assert (tmp_path / "deck.h5").read_bytes() == earlier.read_bytes()


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    deck = write_deck(tmp_path_factory.mktemp("earlier"))
    bmcfit.run(deck, method="gls")
    return deck.with_suffix(".h5")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("deck.yaml -o total.csv", "will not replace total.csv"),
        ("deck.yaml -o deck.yaml", "will not replace deck.yaml"),
        ("deck.yaml -o .", "not a regular file"),
        ("deck.yaml -o missing/a.h5", "no folder missing"),
        ("deck.yaml --set output=total.csv/a.h5", "--set output.*no folder"),
        ("deck.yaml --set solver.sead=1", "--set solver.sead: .*did you mean 'seed'"),
        ("deck.yaml --set solver.seed=", "expected KEY=VALUE"),
        ("deck.yaml --set parameters.Rinf0.value=1", "single value"),
        ("deck.yaml --set nuisance.nrom=null", "no 'nrom' to remove"),
        ("deck.yaml deck.yaml", "would both write"),
        ("deck.yaml other.yaml -o a.h5", "would both write"),
        ("other.yaml", "other.yaml: cannot read it"),
        ("deck.h5", "needs -o"),
        ("-", "needs -o"),
    ],
)
def test_bad_usage_changes_nothing(deck, tmp_path, earlier, arguments, message):
    shutil.copy(earlier, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert re.search(message, command("run", *arguments.split(), status=2, stdin=DECK).stderr)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_batch_goes_on_past_failures_and_exits_with_the_worst(deck, tmp_path):
    write_deck(tmp_path, "typo.yaml", ("observable", "observible"))
    write_deck(tmp_path, "misfit.yaml", ("    uncertainty: 1%", "    uncertainty: 0.1%"))
    names = ["gone.yaml", "misfit.yaml", "typo.yaml", "deck.yaml"]
    outcome = command("run", *names, "--json", "--method", "gls", status=3)
    lines = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert [(line["deck"], line["status"], line["output"]) for line in lines] == list(
        zip(names, [2, 3, 2, 0], [None, "misfit.h5", None, "deck.h5"], strict=True)
    )
    assert [name in outcome.stderr for name in names] == [True, True, True, False]


def test_a_batch_does_not_replace_what_it_reads(deck, tmp_path, earlier):
    shutil.copy(earlier, tmp_path)
    (tmp_path / "more.yaml").write_text("extends: deck.h5")
    assert "one after the other" in command("run", deck, "more.yaml", status=2).stderr


def test_a_hopeless_misfit_gives_the_least_squares_result_and_advice_that_works(tmp_path):
    deck = write_deck(tmp_path, "deck.yaml", ("uncertainty: 1%\n", "uncertainty: 0.1%\n"))
    ended = command("run", deck, status=3)
    assert "sampling was skipped" in ended.stdout
    result = bmcfit.load(tmp_path / "deck.h5")
    assert (result.method, result.converged, result.samples) == ("gls", False, None)
    assert "method: bmc" in result.deck
    command("run", deck, "--method", "gls", "-o", tmp_path / "gls.h5", status=3)
    gls = bmcfit.load(tmp_path / "gls.h5").posterior
    assert result.posterior.covariance.tolist() == gls.covariance.tolist()
    for key in ("unrecognized", "solver.accept_misfit"):
        advice = re.search(rf"`({key}: \w+)`", ended.stderr)[1]
        command("run", deck, "--set", advice.replace(": ", "="))
        assert bmcfit.load(tmp_path / "deck.h5").method == "bmc"


def test_a_wild_point_under_a_student_likelihood_is_no_hopeless_misfit(tmp_path):
    student = "uncertainty: 0.13\n    likelihood: {type: student_t, dof: 3}\n"
    deck = write_deck(tmp_path, "deck.yaml", ("uncertainty: 1%\n", student))
    table = tmp_path / "total.csv"
    table.write_text(table.read_text().replace("65,12.65", "65,16.65"))
    assert bmcfit.run(deck, write=False).method == "bmc"
