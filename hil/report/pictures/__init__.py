"""Pictures of a result, as SVG text: cheap enough to draw while a run goes on."""

from dataclasses import dataclass

from hil.model import ModelError
from hil.report.entry import hardware
from hil.report.nodes import cpu_delegates, open_model
from hil.report.pictures.graph import graph
from hil.runner.result import Result


@dataclass(frozen=True)
class Picture:
    title: str
    svg: str


def pictures(result: Result) -> list[Picture]:
    job, evidence = result.job, result.evidence
    if job is None or evidence is None or evidence.placement is None or result.subject.check != "delegation":
        return []
    kind = hardware(result.board)
    try:
        model = open_model(job.model)
    except ModelError:
        return []
    stamp = "" if kind == "real" else kind or ""
    return [Picture("graph", graph(job.model.name, stamp, model, evidence.placement, cpu_delegates(job)))]
