"""The subgraphs of the interpreter inside a compiled model, with their nodes numbered as in the model's file."""

from collections.abc import Collection, Iterable
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_bool, c_int, c_void_p

from hil.model import DISPATCH_OP, Model
from hil.runtime import abi
from hil.runtime.errors import TfLiteError
from hil.runtime.graph import ExecutionPlan, LiveGraph


class _Context(Structure):
    """The later fields of TfLiteContext, which every LiteRT has."""

    _fields_ = (
        ("_common", abi.TfLiteContext),
        ("_ReplaceNodeSubsetsWithDelegateKernels", c_void_p),
        ("recommended_num_threads", c_int),
        ("_external_contexts", c_void_p * 2),
        ("_allow_fp32_relax_to_fp16", c_bool),
        ("_from_profiler_to_GetModelMetadata", c_void_p * 10),
        ("AcquireSubgraphContext", CFUNCTYPE(c_int, c_void_p, c_int, POINTER(c_void_p))),
        ("ReleaseSubgraphContext", CFUNCTYPE(c_int, c_void_p, c_int)),
    )


def read_graphs(model: Model, context: int) -> dict[int, "CompiledGraph"]:
    """Call it while TFLite prepares the first delegate, with the context that it hands over."""
    functions, graphs = _Context.from_address(context), {}
    for subgraph in model.subgraphs:
        address = c_void_p()
        if functions.AcquireSubgraphContext(context, subgraph.index, byref(address)) == abi.OK and address.value:
            graphs[subgraph.index] = CompiledGraph(address.value, model, subgraph.index)
            functions.ReleaseSubgraphContext(context, subgraph.index)
    return graphs


class CompiledGraph(LiveGraph):
    """A compiler plugin folds ops into DISPATCH_OP nodes before the interpreter is built, which renumbers the rest."""

    def __init__(self, address: int, model: Model, subgraph: int) -> None:
        super().__init__(address)
        self._live = live = LiveGraph(address)
        nodes = live.node_order()
        self.has_dispatch_op = any(abi.text(live.node(node)[1].custom_name) == DISPATCH_OP for node in nodes)
        rewritten = self.has_dispatch_op and all(op.name != DISPATCH_OP for op in model.subgraphs[subgraph].operators)
        self._origins = _origins(live, model, subgraph) if rewritten else {node: (node,) for node in nodes}
        self._live_nodes = {origin: node for node, origins in self._origins.items() for origin in origins}

    @property
    def threads(self) -> int:
        return int(_Context.from_address(self.address).recommended_num_threads)

    def in_model(self, live_nodes: Iterable[int]) -> tuple[int, ...]:
        """A node that TFLite added keeps its number."""
        return tuple(origin for node in live_nodes for origin in self._origins.get(node, (node,)))

    def in_interpreter(self, model_nodes: Collection[int]) -> set[int]:
        return {self._live_nodes[node] for node in model_nodes if node in self._live_nodes}

    def node(self, index: int) -> tuple[abi.TfLiteNode, abi.TfLiteRegistration]:
        return self._live.node(self._live_nodes.get(index, index))

    def plan(self, model_nodes: int) -> ExecutionPlan:
        live = self._live.plan(len(self._origins))
        partitions = tuple(each._replace(replaced=self.in_model(each.replaced)) for each in live.partitions)
        return ExecutionPlan(self.in_model(live.cpu_nodes), partitions)

    def has_dynamic_tensors(self) -> bool:
        return self._live.has_dynamic_tensors()


def _origins(live: LiveGraph, model: Model, index: int) -> dict[int, tuple[int, ...]]:
    """For each live node, the model's ops between its inputs and its outputs. Tensors keep their names."""
    subgraph = model.subgraphs[index]
    by_name = {tensor.name: tensor.index for tensor in subgraph.tensors}
    if len(by_name) < len(subgraph.tensors):
        raise TfLiteError("hil cannot tell which ops the compiler plugin took, since some tensors share a name.")
    for signature in model.signatures:
        if signature.subgraph == index:  # LiteRT gives these tensors the signature's names
            by_name |= {name: each.index for name, each in (*signature.inputs.items(), *signature.outputs.items())}
    producers = {tensor: op for op in subgraph.operators for tensor in op.outputs}

    def tensors(indices: int) -> set[int]:
        names = (live.tensor(each).name for each in abi.read_ints(indices) if each >= 0)
        return {by_name[name] for name in names if name in by_name}

    origins = {}
    for number in live.node_order():
        node = live.node(number)[0]
        seen, waiting, ops = tensors(node.inputs), tensors(node.outputs), set()
        while waiting:
            seen.add(tensor := waiting.pop())
            if op := producers.get(tensor):
                ops.add(op.index)
                waiting |= set(op.inputs) - seen
        if not ops:
            raise TfLiteError("hil cannot tell which ops the compiler plugin took, since it added ops of its own.")
        origins[number] = tuple(sorted(ops))
    return origins
