from contextlib import ExitStack

import pytest

from fixtures import standins
from fixtures.models import model_path
from fixtures.tools import c_library
from hil.checks import Observation
from hil.checks.registry import CHECKS
from hil.runner.adhoc import choose_board, hold, prepare
from hil.runner.judge import job_failure, judge


@pytest.fixture(scope="package")
def benches(tmp_path_factory):
    """This machine as a board under each engine, with the stand-in delegates."""
    with ExitStack() as stack:
        opened = {}
        for engine, library in (("c", f"library: {c_library()}, "), ("wheel", "")):
            folder = tmp_path_factory.mktemp(engine)
            delegates = ", ".join(f"{name}: {{path: {standins.build(name)}}}" for name in ("vx", "neutron"))
            board = f"{{soc: host, local: true, workdir: {folder}/work, {library}delegates: {{{delegates}}}}}"
            (folder / "boards.yaml").write_text(f"version: 1\nboards:\n  {engine}: {board}\n")
            opened[engine] = stack.enter_context(hold(*choose_board(folder / "boards.yaml", engine), "tests"))
        yield opened


@pytest.fixture
def check(benches):
    """Run one check as a suite would. Gives its verdict and evidence."""

    def run(name, expect, model="classifier_int8", delegates=("xnnpack",), fault="", engine="c", **settings):
        bench = benches[engine]
        prepared = prepare(
            bench.board,
            model=model_path(model) if isinstance(model, str) else model,
            delegates=list(delegates),
            env={"STANDIN_FAULT": fault},
            expect={name: expect},
            **settings,
        )
        job = prepared.job(name)
        evidence = bench.run(job)
        seen = Observation(job, evidence, prepared.model, prepared.source)
        failure = job_failure(job, evidence, prepared.model)
        return failure or judge(CHECKS[name], prepared.settings.expect.of(name), seen), evidence

    return run
