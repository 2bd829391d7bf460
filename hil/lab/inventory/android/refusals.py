"""What benchmark_model cannot do, and would mostly ignore without a word."""

from hil.lab.inventory.android.delegates import delegate_flags, provider_of
from hil.model import Model
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.tasks import InferTask
from hil.protocol.timing import LatencyTask, ThreadScalingTask

_NO_TAIL = "gives no single timings, and so no percentiles. Use max_median_ms"
_CANNOT = {
    "stability": "repeats one input and shows only the last output. Run stability on a Linux board",
    "zero_copy": "always copies its inputs. Run zero_copy on a Linux board",
    "accuracy": "loads the model again for each input, so it cannot stream a set. Run accuracy on a Linux board",
    "contention": "cannot be told when to run. Run contention on a Linux board",
    "startup": "times neither the loading of the runtime nor its phases. Use latency's max_startup_ms",
    "energy": "cannot idle and run in turns. Run energy on a Linux board",
    "engine": "is TFLite's and has no litert engine. Run that on a Linux board",
    "custom_ops": "cannot load a custom op. Build the op into benchmark_model, and leave custom_ops out of this target",
    "exclude_nodes": "cannot fence a delegate off from nodes. Remove exclude_nodes",
    "latency.max_p95_ms": _NO_TAIL,
    "latency.max_p99_ms": _NO_TAIL,
}


def refusal(check: str) -> str | None:
    """`check` may also be a key of a case, or CHECK.KEY."""
    return _because(_CANNOT[check]) if check in _CANNOT else None


def delegate_refusal(spec: DelegateSpec) -> str | None:
    if spec.exclude_nodes:
        return refusal("exclude_nodes")
    try:
        delegate_flags(spec, "")
    except ValueError as error:
        return _because(str(error))
    return None


def job_refusal(job: Job, model: Model) -> str | None:
    if not isinstance(job.task, InferTask | LatencyTask | ThreadScalingTask):
        return _because("runs only the ordinary checks, latency and thread_scaling. Use a Linux board")
    if job.custom_ops:
        return refusal("custom_ops")
    if len({provider_of(spec) for spec in job.delegates}) < len(job.delegates):
        return _because("takes one delegate of each kind, and one external delegate. Shorten the chain")
    if isinstance(job.task, InferTask) and len(job.samples) > 1 and model.is_stateful:
        return _because("starts afresh for each input, so a stateful model loses its state. Give it one input")
    if any([tensor.shape for tensor in sample] == [()] for sample in job.samples):
        return _because("has no way to be given a single scalar input. Give the input the shape [1]")
    return next(filter(None, map(delegate_refusal, job.delegates)), None)


def _because(reason: str) -> str:
    return f"on Android, jobs run through benchmark_model, which {reason}."
