"""The health check: a tiny model, whose right answer is known, on inputs that no cache has seen."""

import random
from array import array
from dataclasses import replace
from pathlib import Path

from hil.config import file_blob
from hil.errors import LabFault
from hil.lab.drivers import Driver
from hil.lab.faults import Unfit
from hil.lab.inventory.board import Board
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, InputTensor
from hil.protocol.job import DelegateSpec, EngineName, Job

# One ADD of two int8 tensors, all with a scale of 1.
MODEL = Path(__file__).with_name("known_good.tflite")
SHAPE = (1, 8, 8, 4)
_VALUES = 8 * 8 * 4


def known_good_job(board: Board, delegates: tuple[DelegateSpec, ...] = (), engine: EngineName | None = None) -> Job:
    dice = random.Random()  # not the module's own, which a test may have seeded
    terms = [array("b", dice.choices(range(-60, 61), k=_VALUES)).tobytes() for _ in range(2)]
    sample = tuple(InputTensor("int8", SHAPE, Blob.of_bytes(term)) for term in terms)
    # A board that names LiteRT alone may have no TFLite.
    engine = engine or ("litert" if board.profile.litert and not board.library and board.has_agent else "tflite")
    job = Job(file_blob(MODEL), (sample,), delegates, first_invoke_timeout_s=60)
    return replace(job, engine=engine, library=board.library_for(engine))


def problem_with(job: Job, evidence: Evidence) -> str | None:
    if evidence.status != "ok":
        return evidence.error or evidence.status
    terms = [array("b", tensor.data.read()) for tensor in job.samples[0]]
    sums = array("b", b"".join(tensor.data for outputs in evidence.outputs for tensor in outputs))
    # An accelerator may round in its own way.
    if len(sums) != _VALUES or any(abs(a + b - total) > 1 for a, b, total in zip(*terms, sums, strict=True)):
        return "its answer is wrong"
    return None


def check_health(board: Board, driver: Driver) -> None:
    job = known_good_job(board)
    evidence = driver.run(job)
    if problem := problem_with(job, evidence):
        raise (Unfit if evidence.status == "failed" else LabFault)(f"a known-good model fails: {problem}")
