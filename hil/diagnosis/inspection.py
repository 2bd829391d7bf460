"""What a model file alone says about how it will fare on a target."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hil.diagnosis import custom_ops, op_versions, remedies, shapes
from hil.diagnosis.cause import Cause
from hil.diagnosis.quantisation import coarse_scores, degenerate_scales, invalid_axes, misread_scales
from hil.diagnosis.signature_defs import stale_signatures
from hil.model import Model, dtypes
from hil.model.graph import LiteRtStamp
from hil.protocol.board import Npu
from hil.protocol.job import DelegateSpec, EngineName

_NEED_FIXED_SHAPES = ("qnn", "hexagon", "gpu", "nnapi")
_HEAVY_OPS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
_TFLITE_OF_CONVERTING_NEUTRON = (["2", "15"], ["2", "16"])
_SHOWN = 6
# The kind of NPU, by the maker's name that each of LiteRT's compiler plugins writes into a file.
_NPU_OF_MAKER = {"qualcomm": "hexagon", "nxp": "neutron", "mediatek": "apu", "google": "tpu", "intelopenvino": "intel"}


@dataclass(frozen=True)
class InspectionTarget:
    soc: str
    npu: Npu | None
    delegates: Sequence[DelegateSpec]
    runtime_version: str | None = None
    engine: EngineName = "tflite"
    compiles: bool = False  # The model goes through a vendor's compiler first.


@dataclass(frozen=True)
class Inspection:
    problems: tuple[Cause, ...] = ()  # These will not work, or not on the accelerator.
    doubts: tuple[Cause, ...] = ()  # Only a run can settle these.

    def __add__(self, other: "Inspection") -> "Inspection":
        return Inspection(self.problems + other.problems, self.doubts + other.doubts)


def blockers(model: Model, target: InspectionTarget) -> tuple[Cause, ...]:
    """Return only the faults that are certain, for which the model need not be run on a board at all."""
    return (*compiled_for_another_npu(model, target), *too_new(model, target.runtime_version))


def inspect(model: Model, target: InspectionTarget | None = None) -> Inspection:
    flaws = (*invalid_axes(model), *misread_scales(model), *degenerate_scales(model), *coarse_scores(model))
    custom = [name for name in custom_op_names(model) if name not in custom_ops.IN_TFLITE]
    if target is None:
        return Inspection((*flaws, *stale_signatures(model)), (*_ops_without_a_kernel(custom), *computed_shapes(model)))
    certain = blockers(model, target)
    kinds = {spec.kind for spec in target.delegates}
    if any(cause.code == "wrong-target" for cause in certain):
        kinds |= {"neutron", "npu"}  # That cause already covers the custom ops of these delegates.
    found = Inspection(problems=certain)
    found += _inspect_custom_ops([name for name in custom if custom_ops.OWNERS.get(name) not in kinds], target)
    found += Inspection(problems=flaws)
    found += _graded(stale_signatures(model), is_certain=target.engine == "litert")
    for spec in target.delegates:
        found += _inspect_delegate(model, spec, target)
    is_refused = bool(kinds.intersection(_NEED_FIXED_SHAPES) and shapes.runtime_shapes(model))
    return found + _graded(computed_shapes(model), is_certain=is_refused)


def _graded(causes: Iterable[Cause], *, is_certain: bool) -> Inspection:
    return Inspection(problems=tuple(causes)) if is_certain else Inspection(doubts=tuple(causes))


def _inspect_custom_ops(names: Sequence[str], target: InspectionTarget) -> Inspection:
    """`names` are the custom ops that neither TFLite nor a delegate of the target is known to run."""
    foreign = [name for name in names if name in custom_ops.FOREIGN or name in custom_ops.OWNERS]
    flex = [name for name in names if name.startswith("Flex")]
    others = [name for name in names if name not in foreign + flex]
    problems = [_foreign_op_cause(name, target) for name in foreign] + custom_ops.unresolved(flex)
    return Inspection(tuple(problems), tuple(_ops_without_a_kernel(others)))


def _inspect_delegate(model: Model, spec: DelegateSpec, target: InspectionTarget) -> Inspection:
    found = _graded(why_not_taken(model, spec), is_certain=_is_integer_only(spec))
    if target.compiles:
        return found
    converts_on_the_board = (target.runtime_version or "").split(".")[:2] in _TFLITE_OF_CONVERTING_NEUTRON
    return found + _graded(unconverted(model, spec), is_certain=not converts_on_the_board)


def custom_op_names(model: Model) -> list[str]:
    return list(dict.fromkeys(op.name for op in model.operators() if op.custom))


def why_not_taken(model: Model, spec: DelegateSpec) -> Iterator[Cause]:
    """Why an accelerator would leave this model, or the bulk of it, to the CPU."""
    floats = Counter(_heavy_float_ops(model))
    if floats and (_is_integer_only(spec) or spec.options.get("backend_type") == "htp"):
        listed = ", ".join(f"{number} {op}" for op, number in floats.most_common())
        fate = (
            "is made for 8-bit integers"
            if _is_integer_only(spec)
            else "runs float as float16, and not at all on the QCS6490"
        )
        message = f"The accelerator behind {spec.name} {fate}, and the model has float ops: {listed}."
        yield Cause("float-on-integer-npu", message, remedies.QUANTISE)


def unconverted(model: Model, spec: DelegateSpec) -> Iterator[Cause]:
    """Yield a cause if Neutron is given a model that was not converted for it.

    Older BSPs convert on the board, so use this only if the delegate took nothing or is known to be newer.
    """
    if spec.kind == "neutron" and not set(custom_op_names(model)).intersection(custom_ops.NEUTRON_OPS):
        message = (
            "The model has no NeutronGraph, so Neutron takes nothing and all runs on the CPU. "
            "Only BSPs 6.6.23 to 6.6.52 convert a model on the board."
        )
        yield Cause("nothing-delegated", message, "Convert the int8 model with neutron-converter for this target.")


def computed_shapes(model: Model) -> Iterator[Cause]:
    nodes = shapes.runtime_shapes(model) + [node for node in shapes.control_flow(model) if "CALL_ONCE" not in node]
    if nodes:
        message = "The model has control flow or computes shapes as it runs, which a delegate may refuse altogether."
        yield Cause("dynamic-shapes", message, remedies.DYNAMIC_SHAPES, tuple(nodes[:_SHOWN]))


def _is_integer_only(spec: DelegateSpec) -> bool:
    return spec.kind in ("neutron", "vx", "hexagon") or spec.options.get("backend_type") == "dsp"


def _heavy_float_ops(model: Model) -> Iterator[str]:
    for graph in model.subgraphs:
        for op in graph.operators:
            if op.name in _HEAVY_OPS and any(dtypes.is_float(each.dtype) for each in graph.tensors_at(op.outputs)):
                yield op.name


def compiled_for_another_npu(model: Model, target: InspectionTarget) -> Iterator[Cause]:
    if target.npu and model.stamp and _is_for_another(model.stamp, target.npu):
        made = f"The model was compiled ahead of time for {model.stamp.maker} {model.stamp.soc}"
        remedy = (
            "Compile the source model for this SoC. If the profile is wrong about it, set its `npu: {target: ...}`."
        )
        yield Cause("wrong-target", f"{made}, not for {target.npu.target or target.soc}.", remedy)
    if not target.npu or not set(custom_op_names(model)).intersection(custom_ops.NEUTRON_OPS):
        return
    made_for = model.converter.target if model.converter else None
    may_run_it = any(spec.kind in ("neutron", "external") for spec in target.delegates)
    if target.npu.kind != "neutron" and not may_run_it:
        message = f"The model was compiled for a Neutron NPU ({made_for or 'of some kind'}), and {target.soc} has none."
        yield Cause("wrong-target", message, "Use the model that it was compiled from.")
    elif (
        target.npu.kind == "neutron"
        and made_for
        and _normalised(made_for) != _normalised(target.npu.target or made_for)
    ):
        message = f"The model was compiled for {made_for}, not for {target.npu.target}."
        remedy = f"{remedies.CONVERT_FOR_BOARD} If the profile is wrong about the SoC, set its `npu: {{target: ...}}`."
        yield Cause("wrong-target", message, remedy)


def _is_for_another(stamp: LiteRtStamp, npu: Npu) -> bool:
    """Whether the file was compiled for another NPU. If the maker or the NPU's target is unknown, assume not."""
    kind = _NPU_OF_MAKER.get(_normalised(stamp.maker))
    if kind and kind != npu.kind and npu.kind in ("vx", *_NPU_OF_MAKER.values()):
        return True
    # A stamp may say more than the target's name, but imx952 is not imx95.
    return bool(stamp.soc and npu.target) and not re.search(
        rf"{_normalised(npu.target or '')}(?!\d)", _normalised(stamp.soc)
    )


def _normalised(soc: str) -> str:
    return "".join(filter(str.isalnum, soc)).lower()


def too_new(model: Model, runtime_version: str | None) -> Iterator[Cause]:
    used = sorted({(op.name, op.version) for op in model.operators() if not op.custom})
    if new := [each for each in used if op_versions.is_too_new(*each, runtime_version)]:
        listed = ", ".join(
            f"{op} version {version} (from {op_versions.first_release(op, version)})" for op, version in new
        )
        yield Cause("op-version", f"TFLite {runtime_version} is too old for {listed}.", remedies.OP_VERSION)
    elif op_versions.is_before(op_versions.BLOCKWISE_FROM, runtime_version) and any(
        tensor.block_size for graph in model.subgraphs for tensor in graph.tensors
    ):
        message = (
            f"TFLite {runtime_version} is too old for block-wise weights (from 2.{op_versions.BLOCKWISE_FROM}). "
            "It may load them without complaint, and then crash or give wrong answers."
        )
        yield Cause("op-version", message, remedies.OP_VERSION)


def _foreign_op_cause(op: str, target: InspectionTarget) -> Cause:
    message = f"{op} is a graph compiled for an accelerator that no delegate of {target.soc} drives."
    return Cause("wrong-target", message, custom_ops.remedy_for(op))


def _ops_without_a_kernel(names: Sequence[str]) -> Iterator[Cause]:
    for cause in custom_ops.unresolved(names):
        listed = ", ".join(name for name in names if name.startswith("Flex") == (cause.code == "flex-op"))
        yield Cause(
            cause.code, f"TFLite itself has no kernel for {listed}: something else must supply it.", cause.remedy
        )
