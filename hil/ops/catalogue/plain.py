"""Run a small graph on the host's plain kernels."""

from collections.abc import Sequence

from hil.inputs.arrays import Array
from hil.surgery.graph import DraftGraph, serialize


def run_plain(graph: DraftGraph, inputs: Sequence[Array]) -> list[Array]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType  # Listing the probes does not need it.

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=serialize(graph), experimental_op_resolver_type=resolver, num_threads=1)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
