"""Evidence: everything that a board observed during one job, however far the job got."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Optional

from hil.protocol.board import BoardInfo, BoardState
from hil.protocol.files import Outputs
from hil.protocol.placement import Placement
from hil.protocol.tasks import Measurement

Status = Literal["ok", "failed", "crashed", "timeout"]
# Why `hil.runtime` refused to go on. An error that TFLite or a delegate reported has no reason.
ErrorReason = Literal[
    "blockwise-weights",
    "cache-folder",
    "cannot-fence",
    "custom-op-kernel",
    "delegate-too-early",
    "missing-function",
    "model-not-for-litert",
    "needs-c-library",
    "no-delegate",
    "no-dispatch-op",
    "no-litert",
    "no-signature-runner",
    "no-tflite",
    "nothing-compiled",
    "prepares-original-graph",
]


@dataclass(frozen=True)
class EngineInfo:
    kind: str  # c, wheel, litert or benchmark_model
    version: str
    library: str
    newer_than_version: bool = False  # LiteRT, built as a TFLite library, states an old version


@dataclass(frozen=True)
class DelegateOutcome:
    name: str
    # `dropped`: optional and failed. `undone`: applied, then removed by a later delegate's rollback.
    state: Literal["applied", "not-created", "failed", "dropped", "undone"]
    status: Optional[int] = None  # TfLiteStatus of ModifyGraphWithDelegate
    error: str = ""
    reason: Optional[ErrorReason] = None


@dataclass(frozen=True)
class OpTiming:
    subgraph: int
    node: int
    op: str
    mean_ms: float


@dataclass(frozen=True)
class Load:
    model: str  # SHA-256
    placement: Placement


@dataclass(frozen=True)
class Evidence:
    status: Status = "ok"
    phase: str = "start"  # the last one begun: load, delegate:NAME, allocate, first-invoke, invoke, close...
    phase_ms: Mapping[str, float] = field(default_factory=dict)
    error: str = ""  # TFLite's own message where it gave one
    error_type: str = ""  # the class of the exception, when the job ended in one
    error_reason: Optional[ErrorReason] = None
    signal: Optional[str] = None
    engine: Optional[EngineInfo] = None
    delegates: tuple[DelegateOutcome, ...] = ()
    placement: Optional[Placement] = None  # only after a good invoke
    loads: tuple[Load, ...] = ()  # every placement that the job's interpreters had, when there were several
    unresolved_ops: Optional[tuple[str, ...]] = None  # None when the job ended before that was known
    outputs: Sequence[Outputs] = ()  # one for each sample; on the host, those of a large job are in a file
    invoke_ms: tuple[float, ...] = ()  # every invoke after the first
    op_timings: tuple[OpTiming, ...] = ()
    measurement: Optional[Measurement] = None
    has_filled_heap: bool = False  # the allocator did what MALLOC_PERTURB_ in the job's environment asks for
    log: str = ""  # stdout and stderr of the job's child
    kernel_log: Optional[str] = None
    console: Optional[str] = None
    board: Optional[BoardInfo] = None
    state: Optional[BoardState] = None
