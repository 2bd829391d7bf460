"""What a check is given."""

from dataclasses import dataclass

from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.job import Job


@dataclass(frozen=True)
class Observation:
    job: Job
    evidence: Evidence
    model: Model  # the file that ran
    source: Model  # what it was compiled from; otherwise the same file
    reference: tuple[Outputs, ...] = ()  # one for each sample; only for parity
