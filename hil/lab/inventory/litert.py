"""What a chain of delegates means under the litert engine, whose accelerators are not TFLite's delegates."""

import re
from collections.abc import Sequence

from hil.errors import UsageError
from hil.protocol.job import DelegateSpec
from hil.runtime.litert.abi import HARDWARE

ACCELERATORS = tuple(HARDWARE)
_SOFTWARE_GPU = re.compile(r"Selected adapter: ([^\s,]+).*adapterType=CPU")


def software_gpu_in(log: str) -> str | None:
    """The renderer, such as llvmpipe. LiteRT says only in its log which adapter its GPU accelerator chose."""
    return match[1] if (match := _SOFTWARE_GPU.search(log)) else None


def accelerator_for(delegate: str) -> str:
    """A vendor's delegate drives the NPU."""
    return delegate if delegate in ACCELERATORS else "npu"


def check_accelerator(name: str, exclude_nodes: Sequence[int]) -> None:
    if name not in ACCELERATORS:
        raise UsageError(f"the litert engine has no delegate '{name}'. Its delegates are npu, gpu and xnnpack.")
    if name == "npu" and exclude_nodes:
        raise UsageError(
            "exclude_nodes cannot work on npu, whose nodes are compiled before LiteRT shows its plan. "
            "Leave them out when the model is compiled."
        )


def check_order(chain: Sequence[DelegateSpec]) -> None:
    names = [spec.name for spec in chain]
    if names != (ordered := sorted(names, key=ACCELERATORS.index)):
        raise UsageError(f"LiteRT applies its accelerators in an order of its own. Write [{', '.join(ordered)}].")
