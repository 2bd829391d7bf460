"""Tries a model on this machine, so that `hil init` knows what its case will need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.answers import real_outputs
from hil.answers.kinds import Answer, ClassMap, Objects
from hil.errors import UsageError
from hil.inputs.images import geometry
from hil.inputs.labelled.sets import PICTURE_SUFFIXES
from hil.inputs.tensor_specs import input_specs
from hil.lab.inventory import load_inventory
from hil.lab.inventory.profiles import HOST
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.runner.adhoc import prepare
from hil.runner.prepared import PreparedCase

_PATIENCE_S = 20
_MOST_SAMPLES = 8


@dataclass(frozen=True)
class HostTrial:
    """The problems that the trial found.

    Every field is false for a model that does not run here. The answers are not examined if there are many samples,
    since that would take long.
    """

    is_constant: bool = False
    finds_nothing: bool = False
    xnnpack_takes_nothing: bool = False


def picture_input(model: Model, files: Sequence[Path]) -> int | None:
    """Choose the input for picture files, if the model has several inputs and only one of them fits a picture."""
    specs = input_specs(model, None)
    able = [spec.position for spec in specs if len(spec.shape) > 2 and geometry(spec.shape)]
    are_pictures = all(file.suffix.lower() in PICTURE_SUFFIXES for file in files)
    return able[0] if are_pictures and len(able) == 1 and len(specs) > 1 else None


def try_on_host(model: Path, files: Sequence[Path], fed_input: int | None = None) -> HostTrial:
    """Run the model on the files, or on generated inputs. Raise UsageError if it cannot take the files."""
    inputs = {"files": list(files) if fed_input is None else {fed_input: list(files)}} if files else {}
    try:
        case = _case(model, inputs, {"skip": "This spares the search for inputs."})
        samples = case.source_job.samples
    except UsageError:
        if files:
            raise
        return HostTrial()
    if case.model.is_compiled:
        return HostTrial()
    placement = case.run_on_host(replace(case.source_job, samples=samples[:1]), xnnpack=True).placement
    takes_nothing = placement is not None and not any(placement.nodes_taken().values())
    if len(samples) > _MOST_SAMPLES:
        return HostTrial(xnnpack_takes_nothing=takes_nothing)
    evidence = case.run_on_host(case.source_job)
    if evidence.status != "ok":
        return HostTrial()
    answers = (case.task.decode(real_outputs(outputs)) for outputs in evidence.outputs)
    finds_nothing = case.task.name != "tensor" and all(map(_is_empty, answers))
    # A search may still find inputs that the model responds to. For a segmenter it is slow and seldom succeeds.
    if _is_constant(evidence) and not files and case.task.name != "segment":
        searched = _case(model, inputs, {})
        evidence = searched.run_on_host(searched.source_job)
    return HostTrial(_is_constant(evidence), finds_nothing, takes_nothing)


def _case(model: Path, inputs: dict[str, Any], parity: dict[str, str]) -> PreparedCase:
    board = load_inventory(None).board(HOST)
    return prepare(board, model=model, inputs=inputs, timeout_s=_PATIENCE_S, expect={"parity": parity})


def _is_constant(evidence: Evidence) -> bool:
    return len(evidence.outputs) > 1 and len(set(evidence.outputs)) == 1


def _is_empty(answer: Answer) -> bool:
    if isinstance(answer, ClassMap):
        return not answer.classes.any()
    return isinstance(answer, Objects) and len(answer) == 0
