"""One short round of the chaos benchmark."""

from collections import Counter

import pytest

from benchmarks.chaos import survive

MISHAPS = ["agent"] * 8 + ["link"] * 8 + ["worker"] * 4


@pytest.mark.slow
@pytest.mark.quiet
@pytest.mark.exhaustive
@pytest.mark.timeout(600)
def test_every_case_gets_one_right_verdict_and_no_board_is_double_booked(tmp_path):
    night = survive(tmp_path, rounds=1, cases_per_run=105, invoke_ms=150, mishaps=MISHAPS)
    assert (night.lost, night.wrong, night.double_booked) == ([], [], 0)
    assert night.mishaps == Counter(MISHAPS)
    assert night.jobs_cut_off > 0
    assert night.jobs_begun >= night.cases == 210
