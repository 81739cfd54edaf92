"""`--jobs` shares one deck's sampling among processes, and changes nothing in the result."""

import os

import pytest
from example_study import command
from reference_cases import case_deck

from bmcfit.errors import BmcfitError, ModelError
from bmcfit.workflow import pool


@pytest.fixture(autouse=True)
def always_fork(monkeypatch):
    monkeypatch.setattr(pool, "_WORTH_FORKING", 0)
    monkeypatch.setattr(pool, "available_cores", lambda: 3)


@pytest.mark.parametrize("treatment", ["marginalize", "fit"])
def test_the_bytes_do_not_depend_on_the_cores(treatment, tmp_path, monkeypatch):
    shared, share_out = [], pool.map_unordered
    monkeypatch.setattr(pool, "map_unordered", lambda *given: shared.append(1) or share_out(*given))
    options = ["--set", f"solver.nuisance={treatment}", "--set", "solver.samples=32768"]
    for jobs in (1, 3):
        command("run", case_deck("evaluation"), *options, "-j", jobs, "-o", tmp_path / f"{jobs}.h5")
        assert bool(shared) == (jobs > 1)
    assert (tmp_path / "1.h5").read_bytes() == (tmp_path / "3.h5").read_bytes()


def test_the_first_failure_is_the_one_that_a_single_process_would_meet():
    def fail_from_two(item):
        if item >= 2:
            raise ModelError(f"item {item}")

    with pytest.raises(ModelError, match="item 2"):
        pool.share_among(3)(fail_from_two, range(6))


def test_a_worker_that_dies_is_an_error_and_no_gap():
    with pytest.raises(BmcfitError, match="was killed"):
        pool.share_among(2)(lambda item: item == 2 and os._exit(1), range(4))
