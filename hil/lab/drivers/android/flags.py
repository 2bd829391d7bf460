"""A job as benchmark_model's flags and input files."""

from dataclasses import dataclass

from hil.errors import UsageError
from hil.lab.inventory.android.delegates import Flags
from hil.model import Model
from hil.protocol.files import Blob, InputTensor, Sample
from hil.protocol.job import Job
from hil.runtime.strings import unpack_strings


@dataclass(frozen=True)
class Repeats:
    """After the first invoke. The tool goes on until both minimums are met."""

    runs: int = 1
    seconds: float = 0.0

    def longest_s(self, job: Job) -> float:
        """The tool is silent while it times, so it is told when to stop: one slow invoke is a hang, many are not."""
        return self.seconds + (job.timeout_s / 2 if self.runs > 1 else 1)


def timing_flags(job: Job, repeats: Repeats) -> Flags:
    return {
        "warmup_runs": "1",
        "warmup_min_secs": "0",
        "num_runs": str(repeats.runs),
        "min_secs": f"{repeats.seconds:f}",
        "max_secs": f"{repeats.longest_s(job):f}",
    }


def model_flags(job: Job, model: Model, sample: Sample) -> Flags:
    flags = {
        "graph": "model.tflite",
        "num_threads": str(job.threads),
        "output_filepath": "output",
        "print_postinvoke_state": "true",
    }
    if inputs := _in_graph_order(job, model, sample):
        flags["input_layer"] = ",".join(inputs)
        flags["input_layer_shape"] = ":".join(",".join(map(str, tensor.shape)) for tensor in inputs.values())
        flags["input_layer_value_files"] = ",".join(f"{name}:{name}" for name in inputs)
    main = next((each.key for each in model.signatures if each.subgraph == 0), None)
    if len(model.signatures) > 1 and (key := job.signature or main):  # the tool refuses to choose
        flags["signature_to_run_for"] = key
    return flags


def _in_graph_order(job: Job, model: Model, sample: Sample) -> dict[str, InputTensor]:
    """The tool matches inputs by position, so their names can be plain ones."""
    entry = model.entry(job.signature)
    if [tensor.dtype for tensor in sample] != [tensor.dtype for tensor in entry.inputs]:
        raise UsageError(f"{job.model.name} takes inputs of {', '.join(tensor.dtype for tensor in entry.inputs)}.")
    given = {wanted.index: tensor for wanted, tensor in zip(entry.inputs, sample, strict=True)}
    return {f"in{index}": given[index] for index in model.subgraphs[entry.subgraph].inputs}


def input_files(job: Job, model: Model, sample: Sample) -> dict[str, Blob]:
    return {name: _file_of(tensor) for name, tensor in _in_graph_order(job, model, sample).items()}


def _file_of(tensor: InputTensor) -> Blob:
    if tensor.dtype != "string":
        return tensor.data
    strings = unpack_strings(tensor.data.read())
    if any(b"\0" in string for string in strings):
        raise UsageError("benchmark_model ends each input string at a NUL byte. Give it strings without one.")
    return Blob.of_bytes(b"".join(string + b"\0" for string in strings))
