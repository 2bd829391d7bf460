"""What benchmark_model cannot do, and would mostly ignore without a word."""

from hil.lab.inventory.android.delegates import delegate_flags, provider_of
from hil.model import Model
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.tasks import InferTask
from hil.protocol.timing import LatencyTask, ThreadScalingTask

CANNOT = {  # by the key of a case
    "engine": "is TFLite's and has no litert engine. Run that on a Linux board",
    "custom_ops": "cannot load a custom op. Build the op into benchmark_model, and leave custom_ops out of this target",
    "exclude_nodes": "cannot fence a delegate off from nodes. Remove exclude_nodes",
}


def delegate_refusal(spec: DelegateSpec) -> str | None:
    if spec.exclude_nodes:
        return because(CANNOT["exclude_nodes"])
    try:
        delegate_flags(spec, "")
    except ValueError as error:
        return because(str(error))
    return None


def job_refusal(job: Job, model: Model) -> str | None:
    if not isinstance(job.task, InferTask | LatencyTask | ThreadScalingTask):
        return because("runs only the ordinary checks, latency and thread_scaling. Use a Linux board")
    if job.custom_ops:
        return because(CANNOT["custom_ops"])
    if len({provider_of(spec) for spec in job.delegates}) < len(job.delegates):
        return because("takes one delegate of each kind, and one external delegate. Shorten the chain")
    if isinstance(job.task, InferTask) and len(job.samples) > 1 and model.is_stateful:
        return because("starts afresh for each input, so a stateful model loses its state. Give it one input")
    if any([tensor.shape for tensor in sample] == [()] for sample in job.samples):
        return because("has no way to be given a single scalar input. Give the input the shape [1]")
    return next(filter(None, map(delegate_refusal, job.delegates)), None)


def because(reason: str) -> str:
    return f"on Android, jobs run through benchmark_model, which {reason}."
