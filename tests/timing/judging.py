from hil.checks import Observation
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask


def judge(check, measurement, *, task=None, evidence=None, **expected):
    """Judge a made-up measurement. The timed checks never look at the model."""
    job = Job(Blob.of_bytes(b""), (), task=task or InferTask())
    seen = Observation(job, Evidence(measurement=measurement, **(evidence or {})), None, None)
    return check.CHECK.judge(check.CHECK.expectation(**expected), seen)


def codes(verdict):
    return [cause.code for cause in verdict.causes]
