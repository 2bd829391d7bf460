"""A job: one model, one delegate chain and one thing to do with them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Optional

from hil.protocol.files import Blob, BoardFile, Sample, blobs_in
from hil.protocol.tasks import BoardTask, InferTask
from hil.protocol.timing import Tuning

EngineName = Literal["tflite", "litert"]  # TFLite's interpreter, from a C library or a wheel; or LiteRT's CompiledModel


@dataclass(frozen=True)
class DelegateSpec:
    name: str
    kind: str = "external"  # or xnnpack, neutron, vx, qnn, hexagon, gpu, nnapi, npu
    library: Optional[BoardFile] = None  # None when the TFLite library itself has the delegate
    options: Mapping[str, str] = field(default_factory=dict)
    exclude_nodes: tuple[int, ...] = ()
    optional: bool = False


@dataclass(frozen=True)
class CustomOp:
    name: str
    library: BoardFile
    symbol: str  # a function without arguments that returns the op's TfLiteRegistration


@dataclass(frozen=True)
class Companion:
    """A model that runs beside the job's own, in another process, with the job's engine and environment."""

    model: Blob
    samples: tuple[Sample, ...]
    delegates: tuple[DelegateSpec, ...]
    threads: int


@dataclass(frozen=True)
class Job:
    model: Blob
    samples: tuple[Sample, ...]
    delegates: tuple[DelegateSpec, ...] = ()
    task: BoardTask = field(default_factory=InferTask)
    threads: int = 1
    signature: Optional[str] = None
    custom_ops: tuple[CustomOp, ...] = ()
    timeout_s: float = 60.0  # for each phase
    first_invoke_timeout_s: float = 300.0  # for each phase in which a delegate may compile
    env: Mapping[str, str] = field(default_factory=dict)  # set in the child, before any library is loaded
    library: Optional[BoardFile] = None  # the board's session fills this in from the inventory
    engine: EngineName = "tflite"
    tuning: Tuning = field(default_factory=Tuning)
    companions: tuple[Companion, ...] = ()

    @property
    def pushed_libraries(self) -> Iterator[Blob]:
        return blobs_in((self.library, self.delegates, self.custom_ops, [each.delegates for each in self.companions]))


def may_compile(phase: str) -> bool:
    """QNN, the GPU and older Neutron compile while they are applied or prepared, and VX in the first invoke."""
    return phase.partition(":")[0] in ("delegate", "allocate", "first-invoke")
