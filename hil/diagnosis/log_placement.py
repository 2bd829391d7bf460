"""Where nodes ran, as far as a log tells. For pasted logs only: a job reads the execution plan instead."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hil.diagnosis.log import LogMatch, SearchableLog
from hil.diagnosis.signatures.litert import COMPILER_FAILED, DISPATCH_UNUSABLE
from hil.diagnosis.signatures.signature import DELEGATE_KERNEL

DISPATCH = "DispatchDelegate"
GPU = "TfLiteGpuDelegateV2"
HEXAGON = "TfLiteHexagonDelegate"
XNNPACK = "TfLiteXNNPackDelegate"
# All GPU delegates count their nodes in the same words, so other lines must tell which one it is.
_LITERT_GPUS = {
    "LITERT_WEBGPU": r"delegate_webgpu|litert_webgpu|webgpu-based",
    "LITERT_CL": r"delegate_opencl|litert_cl\b",
    "LITERT_METAL": r"delegate_metal|litert_metal",
}
_N = r"\d{1,9}"
_NEXT_LINES = 1000  # characters; anything further on belongs to another run
_RESTORED = r"restored (?:original|previous) execution plan"
FAILED_PREPARE = rf"node number {_N} \((?P<kernel>{DELEGATE_KERNEL})\) failed to prepare"
UNRESOLVED = r"encountered unresolved custom op: (?P<op>[\w:/-]+(?:\.(?!see|node)\w+)*)"
_EVENTS = (
    (
        "replaced",
        rf"replacing (?P<nodes>{_N}) (?:out of (?P<plan>{_N}) )?node\(s\) with delegate \((?P<kernel>[^()\n]+)\) node"
        rf"(?:, yielding (?P<parts>{_N}) partitions(?: for subgraph (?P<subgraph>{_N}))?)?",
    ),
    (
        "announced",
        rf"\b(?P<kernel>\w{{1,60}}) delegate: (?P<nodes>{_N}) nodes delegated out of (?P<plan>{_N}) nodes"
        rf"(?: with (?P<parts>{_N}) partitions)?",
    ),
    ("gpu", rf"\b(?P<nodes>{_N}) operations will run on the gpu, and the remaining (?P<rest>{_N})"),
    ("gpu", rf"no operations will run on the gpu, and all (?P<rest>{_N})"),
    ("hexagon", rf"delegated (?P<nodes>{_N})/(?P<plan>{_N}) nodes to hexagon"),
    (
        "compiled",
        rf"partitioned subgraph<(?P<subgraph>{_N})>, selected (?P<nodes>{_N}) ops, from a total of (?P<plan>{_N}) ops"
        rf"(?:\. resulted in (?P<parts>{_N}) partitions)?",
    ),
    (
        "unusable",
        rf"{DISPATCH_UNUSABLE}|{COMPILER_FAILED}|plugin errs:|failed to initialize (?:dispatch api|qnn backend)",
    ),
    ("environment", r"creating litert environment"),
    ("dump", rf"-subgraph-(?P<subgraph>{_N}) has {_N} tensors and (?P<plan>{_N}) nodes"),
    ("dumped", rf"is a (?P<kernel>[^\n]{{1,60}}?) node \(\w+\), which has delegated (?P<nodes>{_N}) nodes"),
    ("started", r"initialized tensorflow lite runtime|starting!"),
    ("finished", r"created interpreter"),
    ("restored", _RESTORED),
    ("failed", FAILED_PREPARE),
    ("unresolved", UNRESOLVED),
)


@dataclass(frozen=True)
class Rollback:
    start: int
    failed: str | None  # the kernel to blame, where the log names it
    removed: tuple[str, ...]  # the other kernels, which went with it
    orphan: str | None  # the custom op that this left without a kernel
    lines: tuple[str, ...]


@dataclass
class PlacementCount:
    """The entry subgraph of one interpreter."""

    total: int | None = None
    nodes: dict[str, int] = field(default_factory=dict)
    most_kernels: dict[str, int] = field(default_factory=dict)  # the plan has one node for each partition
    announced: str | None = None  # a delegate has given its own count; TFLite's, which is final, may follow
    compiled: bool = False  # the counts are of the ops that LiteRT's compiler was given, not of the nodes that it made
    failure: LogMatch | None = None
    finished: bool = False

    @property
    def undelegated(self) -> int | None:
        return None if self.total is None else max(self.total - sum(self.nodes.values()), 0)

    def by_kernel(self) -> dict[str, int]:
        rest = {} if self.undelegated is None else {"undelegated": self.undelegated}
        return {kernel: nodes for kernel, nodes in self.nodes.items() if nodes} | rest

    def can_follow(self, kernel: str, nodes: int, plan: int | None) -> bool:
        """Whether a count can be that of the next delegate of this same interpreter."""
        if self.finished or kernel in self.nodes:
            return False
        if self.undelegated is None:
            return True
        fewest, most = sum(map(bool, self.nodes.values())), sum(self.most_kernels.values())
        return nodes <= self.undelegated and (plan is None or fewest <= plan - self.undelegated <= most)


class LogPlacement:
    """Replays a log. `last` is the final state of the last interpreter that gave a count."""

    def __init__(self, log: SearchableLog) -> None:
        self.last = PlacementCount()
        self.interpreters = 0
        self.rollbacks: list[Rollback] = []
        self.counts: dict[str, LogMatch] = {}  # the latest line that counts each kernel's nodes
        self._dumping = self._dispatch_unusable = False
        gpu = next((kernel for kernel, sign in _LITERT_GPUS.items() if log.has(sign)), GPU)
        self._unnamed_kernels = {"gpu": gpu, "hexagon": HEXAGON, "compiled": DISPATCH}
        for kind, hit in sorted(_events(log), key=lambda event: event[1].start):
            self._replay(kind, hit)
            if self._dispatch_unusable:  # LiteRT goes on to count the nodes that it cannot run
                self.last.nodes.pop(DISPATCH, None)

    def _replay(self, kind: str, hit: LogMatch) -> None:
        if kind in ("replaced", "announced", "gpu", "hexagon", "compiled"):
            self._count(kind, hit)
        elif kind in ("dump", "dumped"):
            self._read_dump(kind, hit)
        elif kind in ("started", "finished"):
            # LiteRT compiles first, and then starts the interpreter that runs the result.
            awaited = kind == "started" and self.last.compiled and self.last.announced
            self.last.finished, self.last.failure = not awaited, None
        elif kind == "failed":
            self.last.failure = hit
            self.last.nodes.pop(hit.groups["kernel"], None)
        elif kind in ("unusable", "environment"):
            self._dispatch_unusable = kind == "unusable"
        elif kind == "restored" or (self.last.failure and hit.start - self.last.failure.start < _NEXT_LINES):
            # A rollback that orphans a custom op fails too, and so never logs that it restored the plan.
            self._roll_back(hit)

    def _count(self, kind: str, hit: LogMatch) -> None:
        numbers = {name: int(value) for name, value in hit.groups.items() if name != "kernel"}
        if numbers.get("subgraph", 0):
            return
        kernel = hit.groups.get("kernel") or self._unnamed_kernels[kind]
        if kind == "replaced" and kernel == DISPATCH and self.last.compiled and not self.last.finished:
            self.last.announced = None
            return
        nodes = numbers.get("nodes", 0)
        plan = nodes + numbers["rest"] if "rest" in numbers else numbers.get("plan")
        confirms = kind == "replaced" and self.last.announced == kernel and not self.last.finished
        if not self.interpreters or not (confirms or self.last.can_follow(kernel, nodes, plan)):
            self.last = PlacementCount()
            self.interpreters += 1
        tally = self.last
        if tally.total is None and not any(count for name, count in tally.nodes.items() if name != kernel):
            tally.total = plan
        tally.nodes[kernel] = nodes
        tally.most_kernels[kernel] = min(nodes, numbers.get("parts", nodes))
        tally.announced = None if kind == "replaced" else kernel
        tally.compiled |= kind == "compiled"
        self.counts[kernel] = hit

    def _read_dump(self, kind: str, hit: LogMatch) -> None:
        """benchmark_model's dump of the interpreter's state is the plan itself, so it replaces all counts."""
        if kind == "dump":
            self._dumping = int(hit.groups["subgraph"]) == 0
            if self._dumping:
                idle = {kernel: 0 for kernel, nodes in self.last.nodes.items() if not nodes}
                self.last = PlacementCount(total=int(hit.groups["plan"]), nodes=idle, finished=True)
                self.interpreters = max(self.interpreters, 1)
        elif self._dumping and self.last.total:
            kernel = hit.groups["kernel"]
            self.last.nodes[kernel] = self.last.nodes.get(kernel, 0) + int(hit.groups["nodes"])
            self.last.total -= 1  # the dump counts delegate kernels as nodes
            self.counts[kernel] = hit

    def _roll_back(self, hit: LogMatch) -> None:
        tally, failure = self.last, self.last.failure
        failed = failure.groups["kernel"] if failure else None
        applied = [] if tally.finished else [kernel for kernel, nodes in tally.nodes.items() if nodes]
        removed = tuple(kernel for kernel in applied if kernel != failed)
        lines = (failure.line, hit.line) if failure else (hit.line,)
        self.rollbacks.append(Rollback((failure or hit).start, failed, removed, hit.groups.get("op"), lines))
        self.last = PlacementCount(total=tally.total)


def _events(log: SearchableLog) -> Iterator[tuple[str, LogMatch]]:
    return ((kind, hit) for kind, pattern in _EVENTS for hit in log.find(pattern))
