"""What a check from another package may get wrong."""

import numpy as np
import pytest

from hil.checks import BoardCheck, Figure, Observation, Verdict
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.runner.judge import judge


class Echo(BoardCheck):
    name, expectation, figures = "echo", None, {"size": Figure()}

    def judge(self, expectation, seen):
        return expectation


@pytest.mark.parametrize("verdict", [None, Verdict("failed", "a typo"), Verdict("pass", "", kept=np.float32(1))])
def test_what_cannot_be_recorded_fails_its_own_check(verdict):
    with pytest.raises(TypeError):
        judge(Echo(), verdict, None)


def test_a_figure_may_come_from_numpy():
    seen = Observation(Job(Blob.of_bytes(b""), ()), Evidence(), None, None)
    size = judge(Echo(), Verdict("pass", "", figures={"size": np.float32(3)}), seen).figures["size"]
    assert (type(size), size) == (float, 3)
