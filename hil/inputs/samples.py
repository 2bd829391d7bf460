"""The samples of a job, from a case's `inputs` or from arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hil.errors import UsageError
from hil.inputs import choices
from hil.inputs.arrays import numpy_type, quantise, real_values, to_array, to_input
from hil.inputs.config import InputsConfig
from hil.inputs.domains import POST_PROCESS, domains
from hil.inputs.files import MAX_BYTES, read_inputs
from hil.inputs.overflow import InputSpool
from hil.inputs.patterns import InputCandidate, PatternGenerator
from hil.inputs.search import RunReference, first_distinct, search
from hil.inputs.tensor_specs import TensorSpec, by_position, fit_shape, fit_type, input_specs, pair_by_name
from hil.model import EntryPoint, Model, Subgraph
from hil.protocol.files import InputTensor, Sample
from hil.text import count


def make_samples(
    config: InputsConfig, model: Model, signature: str | None = None, *, run_reference: RunReference | None = None
) -> tuple[Sample, ...]:
    """With `run_reference`, generated inputs are chosen for making the model respond."""
    specs = input_specs(model, signature, config.shapes)
    size = sum(math.prod(spec.shape) * numpy_type(spec.dtype).itemsize for spec in specs)
    if size * (1 if config.files else config.random) > MAX_BYTES:
        raise UsageError(f"{model.name}: its inputs would take over {MAX_BYTES >> 20} MiB. Use fewer or smaller ones.")
    entry = model.entry(signature)
    graph = model.subgraphs[entry.subgraph]
    generator = PatternGenerator(
        specs, domains(graph, specs, by_position(config.range, specs, "inputs.range")), config.seed
    )
    if config.files:
        return tuple(
            tuple(read.get(spec.position) or generator.tensor(spec, InputCandidate(0, number)) for spec in specs)
            for number, read in enumerate(read_inputs(config, specs))
        )
    if run_reference is None:
        return tuple(first_distinct(generator, config.random).values())
    key = choices.key_of(model, signature, generator, config.model_dump_json())
    if samples := choices.recall(key):
        return samples
    first = first_distinct(generator, config.random)
    if (chosen := search(generator, first, run_reference, _ordered_outputs(graph, entry))) is None:
        return tuple(first.values())
    samples = tuple(map(generator.sample, chosen))
    choices.remember(key, samples)
    return samples


def _ordered_outputs(graph: Subgraph, entry: EntryPoint) -> list[int]:
    """Detections change places at the slightest nudge. Only their scores, which are sorted, show a response."""
    lists = {tensor for op in graph.operators if op.name == POST_PROCESS for tensor in op.outputs[:2]}
    return [position for position, tensor in enumerate(entry.outputs) if tensor.index not in lists]


def samples_from_arrays(
    inputs: Any, model: Model, signature: str | None = None, for_pictures: Callable[[], InputsConfig] = InputsConfig
) -> tuple[Sample, ...]:
    """One sample or a list of them. A sample is an array, a list with one for each input, or a mapping by name.

    A picture may stand for an array. Only then is `for_pictures` asked how to prepare it.
    """
    from hil.inputs.given_pictures import needs_preparing, prepared_picture  # Pillow is slow to import.

    def tensor(given: Any, spec: TensorSpec, where: str) -> InputTensor:
        if needs_preparing(given, spec):
            config = for_pictures()
            spec = input_specs(model, signature, config.shapes)[spec.position]
            given = prepared_picture(given, spec, config, where)
        return _tensor(given, spec, where)

    specs = input_specs(model, signature)
    samples = inputs if _holds_samples(inputs, len(specs)) else [inputs]
    by_input = {f"sample {number}": _by_input(each, specs, f"sample {number}") for number, each in enumerate(samples)}
    return tuple(tuple(tensor(each[spec.position], spec, where) for spec in specs) for where, each in by_input.items())


def _holds_samples(inputs: Any, wanted: int) -> bool:
    if not isinstance(inputs, list | tuple) or not inputs:
        return False
    return all(isinstance(item, Mapping | list | tuple) or (wanted == 1 and np.ndim(item) > 0) for item in inputs)


def _by_input(given: Any, specs: Sequence[TensorSpec], where: str) -> dict[int, Any]:
    if isinstance(given, Mapping):
        arrays = by_position(given, specs, where)
    elif isinstance(given, list | tuple) and (len(specs) != 1 or all(map(_is_whole, given))):
        arrays = dict(enumerate(given))
    else:
        arrays = {0: given}
    if len(arrays) != len(specs):
        wanted = ", ".join(map(str, specs))
        raise UsageError(f"{where} has {count(len(arrays), 'array')}. Give one for each input: {wanted}.")
    return arrays


def _is_whole(given: Any) -> bool:
    """An array or a Pillow image, as against a number or a row of them."""
    return hasattr(given, "__array_interface__") and not isinstance(given, np.generic)


def _tensor(given: Any, spec: TensorSpec, where: str) -> InputTensor:
    try:
        array = np.asarray(given, object if spec.dtype == "string" else None)
    except ValueError:
        raise UsageError(f"{where}: the rows for {spec} differ in length. Give a rectangular array.") from None
    return to_input(fit_type(fit_shape(array, spec, where), spec, where), spec.dtype, where)


def adapt_samples(
    samples: Sequence[Sample], source: Model, compiled: Model, signature: str | None = None
) -> tuple[Sample, ...]:
    """The same real values, in the order and the types that a file compiled from `source` takes."""
    before, after = input_specs(source, signature), input_specs(compiled, signature)
    if len(before) != len(after):
        raise UsageError(
            f"{compiled.name} has {count(len(after), 'input')}, and {source.name} has {len(before)}. "
            "Name the model that it was compiled from."
        )
    partners = pair_by_name([spec.name for spec in after], [spec.name for spec in before])
    pairs = [(before[partner], spec) for partner, spec in zip(partners, after, strict=True) if partner is not None]
    where = f"{compiled.name} does not take the inputs of {source.name}"
    keep = InputSpool().keep
    return tuple(tuple(keep(adapted(each[old.position], old, new, where)) for old, new in pairs) for each in samples)


def adapted(tensor: InputTensor, old: TensorSpec, new: TensorSpec, where: str) -> InputTensor:
    both_quantised = old.quantisation[0] and new.quantisation[0]
    same_values = old.dtype == new.dtype and (not both_quantised or old.quantisation == new.quantisation)
    if same_values and new.allows(tensor.shape):
        return tensor
    array = fit_shape(to_array(tensor), new, where)
    if not same_values and old.quantisation[0]:
        array = real_values(array, *old.quantisation)
    elif not same_values and new.quantisation[0]:
        array = quantise(real_values(array), new.dtype, *new.quantisation)
    return to_input(fit_type(array, new, where), new.dtype, tensor.data.name, tensor.data.origin)
