"""What each target of a first suite needs, so that its SoC's accelerator runs the model."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from hil.diagnosis import custom_ops
from hil.diagnosis.inspection import InspectionTarget, compiled_for_another_npu, custom_op_names
from hil.errors import UsageError
from hil.lab.inventory import Board, load_inventory
from hil.lab.inventory.profiles import Profile, built_in
from hil.model import Model
from hil.protocol.job import EngineName

CONVERTER = "neutron-converter"


@dataclass(frozen=True)
class StarterTarget:
    chain: tuple[str, ...]
    engine: EngineName = "tflite"
    model: Path | None = None  # A compiled file that replaces the case's model.
    convert_for: str | None = None  # The Neutron target to convert for, if no converted file was given.
    has_converter: bool = False
    built_on: str | None = None  # The built-in SoC that the board's own profile extends.


def is_for_an_npu(model: Model) -> bool:
    return bool(_delegate_of(model) or _foreign_op(model))


def plain_target(soc: str) -> StarterTarget:
    """Return the target of a built-in SoC, for a model that has not been compiled."""
    return _plain_target(built_in()[soc])


def board_target(board: Board) -> StarterTarget:
    """Return the target of a board, for a model that has not been compiled. Its profile need not be built in."""
    base = next((soc for soc in board.socs if soc in built_in()), None)
    return replace(_plain_target(board.profile), built_on=base)


def _plain_target(profile: Profile) -> StarterTarget:
    convert_for = profile.npu.target if profile.npu and profile.npu.kind == "neutron" else None
    return StarterTarget(profile.chain, convert_for=convert_for, has_converter=bool(shutil.which(CONVERTER)))


def compiled_target(soc: str, file: Path, model: Model) -> StarterTarget:
    """Raises UsageError when that SoC could never run the file."""
    if objection := _objection(soc, model):
        raise UsageError(f"{file}: {objection}")
    engine: EngineName = "litert" if _delegate_of(model) == "npu" else "tflite"
    return StarterTarget(load_inventory(None).plain_board(soc).chain_for(engine), engine, file)


def soc_for(model: Model) -> str | None:
    """Return the built-in SoC that a file was compiled for, or None if the file does not show it."""
    if not _delegate_of(model):
        return None
    able = {soc: profile.npu for soc, profile in built_in().items() if not _objection(soc, model)}
    if len({npu and npu.kind for npu in able.values()}) != 1:
        return None
    stamped = model.stamp.soc.lower() if model.stamp else ""
    return stamped if stamped in able else next(iter(able))


def no_soc_for(file: Path, model: Model) -> UsageError:
    if op := _foreign_op(model):
        return UsageError(f"{file}: {custom_ops.remedy_for(op)}")
    return UsageError(
        f"{file} is compiled for {_made_for(model)}, which init cannot tell to be a built-in SoC. "
        f"Name a board that runs it with --ssh, or give the model from before compilation.{_by_hand(model)}"
    )


def conversion_advice(target: StarterTarget, suite: Path) -> str:
    if target.has_converter:
        return f"pytest converts the model for {target.convert_for}. {CONVERTER} must be that of the board's SDK."
    return (
        f"Neutron takes nothing of an unconverted model, so pytest will fail on that board. Put {CONVERTER}, from the "
        f"eIQ Neutron SDK of the board's BSP, on PATH and enable the 'compile' line in {suite}. "
        f"Or run this again with a file converted for {target.convert_for}: as --compiled, or among several models."
    )


def _objection(soc: str, model: Model) -> str | None:
    if op := _foreign_op(model):
        return custom_ops.remedy_for(op)
    profile, delegate = built_in()[soc], _delegate_of(model)
    if delegate and (not profile.npu or delegate not in ("npu", *profile.chain)):
        return (
            f"it is compiled for {_made_for(model)}, and the board ({soc}) is not known to have that NPU. "
            f"Give the model from before compilation.{_by_hand(model)}"
        )
    causes = compiled_for_another_npu(model, InspectionTarget(soc, profile.npu, ()))
    return next(
        (f"{cause.message} Give a file compiled for this board, or the source model." for cause in causes), None
    )


def _delegate_of(model: Model) -> str | None:
    owners = [custom_ops.OWNERS[op] for op in custom_op_names(model) if op in custom_ops.OWNERS]
    return "npu" if model.stamp else next(iter(owners), "neutron" if model.converter else None)


def _foreign_op(model: Model) -> str | None:
    return next((op for op in custom_op_names(model) if op in custom_ops.FOREIGN), None)


def _made_for(model: Model) -> str:
    if model.stamp:
        return f"{model.stamp.maker} {model.stamp.soc}".strip()
    return (model.converter and model.converter.target) or f"the delegate {_delegate_of(model)}"


def _by_hand(model: Model) -> str:
    is_for_litert = _delegate_of(model) == "npu"
    return " A suite of your own needs `engine: litert` for it: see docs/litert.md." if is_for_litert else ""
