"""Turn one run of benchmark_model into evidence. It exits with 0 after much that is not a good run."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hil.agent.logs import bounded
from hil.lab.drivers.android import messages
from hil.lab.drivers.android.state_dump import DumpedPartition, SubgraphState, parse_state_dump, without_state_dump
from hil.lab.inventory.android.delegates import EXTERNAL, PROVIDERS_BY_KERNEL, provider_of
from hil.model import EntryPoint, Model
from hil.protocol.evidence import DelegateOutcome, Evidence
from hil.protocol.files import Outputs, OutputTensor
from hil.protocol.job import DelegateSpec
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement

_KNOWN_CUSTOM_OPS = ("TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify")
_SIGNALS = {128 + each.value: each.name for each in signal.Signals}


@dataclass(frozen=True)
class Transcript:
    status: int | None  # None at the deadline
    stdout: str
    stderr: str
    output_file: bytes


class _NoEvidence(Exception):
    """The tool said that all went well, and what it left does not show that."""


def read_run(run: Transcript, model: Model, entry: EntryPoint, chain: Sequence[DelegateSpec]) -> Evidence:
    log = bounded(without_state_dump(run.stdout) + run.stderr)
    phase = _phase(run.stdout, log, chain)
    evidence = Evidence(phase=phase, log=log, delegates=_outcomes(run, log, chain))
    if run.status is None:
        return replace(evidence, status="timeout", error=f"benchmark_model passed its deadline in the phase {phase}")
    if name := _SIGNALS.get(run.status):
        return replace(evidence, status="crashed", signal=name, error=_crash(name, phase, chain))
    if missing := [each for each in evidence.delegates if each.state == "not-created"]:
        return replace(evidence, status="failed", phase=f"delegate:{missing[0].name}", error=missing[0].error)
    if run.status:
        error = messages.errors(log) or f"benchmark_model exited with status {run.status}"
        return replace(evidence, status="failed", error=error, unresolved_ops=_unresolved(run, log, model, entry))
    try:
        return _read_success(evidence, run, model, entry, chain)
    except _NoEvidence as error:
        return replace(evidence, status="failed", error=str(error))


def _read_success(
    evidence: Evidence, run: Transcript, model: Model, entry: EntryPoint, chain: Sequence[DelegateSpec]
) -> Evidence:
    if ignored := messages.ignored_flags(evidence.log):
        raise _NoEvidence(f"benchmark_model ignored --{', --'.join(ignored)}. Use a newer build: 2.14 at the least.")
    states = parse_state_dump(run.stdout)
    first, *called = (_placement(index, model, states, chain) for index in _running(model, entry, states))
    applied = messages.applied_delegates(run.stdout)
    present = {_provider(each, chain) for state in states.values() for each in state.partitions}
    if undone := [spec.name for spec in chain if applied.get(provider_of(spec)) and provider_of(spec) not in present]:
        outcomes = tuple(replace(each, state="undone") if each.name in undone else each for each in evidence.delegates)
        error = f"TFLite undid {' and '.join(undone)}, and ran the model on the CPU. {messages.errors(run.stderr)}"
        return replace(evidence, status="failed", phase="allocate", delegates=outcomes, error=error.strip())
    if not (timings := messages.parse_timings(run.stdout)):
        raise _NoEvidence("benchmark_model printed no timings that hil can read")
    return replace(
        evidence,
        phase_ms={"load": timings.startup_ms, "first-invoke": timings.first_invoke_ms},
        placement=replace(first, subgraphs=tuple(called)),
        unresolved_ops=(),
        outputs=(_outputs(run.output_file, model, entry, states[entry.subgraph]),),
        invoke_ms=(timings.typical_ms,) if timings.runs else (),
    )


def _phase(stdout: str, log: str, chain: Sequence[DelegateSpec]) -> str:
    if (phase := messages.phase_after(stdout)) != "delegate":
        return phase
    waiting = [spec for spec in chain if provider_of(spec) not in messages.applied_delegates(stdout)]
    failed = [spec for spec in waiting if provider_of(spec) == messages.failed_delegate(log)]
    if "Failed to initialize the interpreter" in log:
        return "load"
    return f"delegate:{(failed or waiting)[0].name}" if waiting and "Failed to allocate" not in log else "allocate"


def _outcomes(run: Transcript, log: str, chain: Sequence[DelegateSpec]) -> tuple[DelegateOutcome, ...]:
    applied, failed = messages.applied_delegates(run.stdout), messages.failed_delegate(log)
    all_were_tried = failed or "Initialized session in" in log or "Failed to allocate tensors" in log
    rolled_back = failed and "Restored original execution plan" in log
    outcomes = []
    for spec in chain:
        provider = provider_of(spec)
        if provider == failed:
            outcomes.append(DelegateOutcome(spec.name, "failed", error=messages.errors(log)))
            break
        if provider in applied:
            kernel_failed = run.status and _kernel_failed(provider, log, chain)
            state = DelegateOutcome(spec.name, "undone" if rolled_back else "applied", 0)
            outcomes.append(replace(state, state="failed", error=messages.errors(log)) if kernel_failed else state)
        elif all_were_tried:
            outcomes.append(DelegateOutcome(spec.name, "not-created", error=_not_created(spec, log)))
    return tuple(outcomes)


def _kernel_failed(provider: str, log: str, chain: Sequence[DelegateSpec]) -> bool:
    kernels = [name for name in messages.failed_kernels(log) if "Delegate" in name]
    return any(_provider(DumpedPartition(kernel, ()), chain) == provider for kernel in kernels)


def _not_created(spec: DelegateSpec, log: str) -> str:
    if f"use_{spec.kind}" in messages.ignored_flags(log):
        return f"this build of benchmark_model has no {spec.kind} delegate. Use one that has."
    return f"benchmark_model could not create {spec.name}, and went on without it. {messages.complaints(log)}".strip()


def _crash(name: str, phase: str, chain: Sequence[DelegateSpec]) -> str:
    error = f"benchmark_model died of {name}"
    for spec in chain:
        if phase == f"delegate:{spec.name}" and provider_of(spec) == EXTERNAL:
            error += f". Most builds do when the library of {spec.name} does not load, or refuses its options"
    return error


def _unresolved(run: Transcript, log: str, model: Model, entry: EntryPoint) -> tuple[str, ...] | None:
    """TFLite names only the first. The others are certain as long as no delegate has taken a node."""
    if not (named := messages.unresolved_ops(log)):
        return () if "Initialized session in" in log else None
    if not any(messages.applied_delegates(run.stdout).values()):
        named += [op.name for op in model.operators(entry.subgraph) if op.custom and op.name not in _KNOWN_CUSTOM_OPS]
    return tuple(dict.fromkeys(named))


def _running(model: Model, entry: EntryPoint, states: dict[int, SubgraphState]) -> list[int]:
    """The entry subgraph, then those that its nodes on the CPU call."""
    found = [entry.subgraph]
    for index in found:
        if index not in states:
            raise _NoEvidence(f"benchmark_model printed no state of subgraph {index} that hil can read")
        callers = (op for op in model.subgraphs[index].operators if op.index in states[index].on_cpu)
        found += {called for op in callers for called in op.calls} - set(found)
    return [entry.subgraph, *sorted(found[1:])]


def _provider(partition: DumpedPartition, chain: Sequence[DelegateSpec]) -> str:
    """A plugin may have any kernel name but XNNPACK's, which TFLite can add by itself."""
    provider = PROVIDERS_BY_KERNEL.get(partition.kernel, EXTERNAL)
    return provider if provider == "XNNPACK" or provider in map(provider_of, chain) else EXTERNAL


def _placement(index: int, model: Model, states: dict[int, SubgraphState], chain: Sequence[DelegateSpec]) -> Placement:
    state, total = states[index], len(model.subgraphs[index].operators)
    owned: dict[str, list[DumpedPartition]] = {provider_of(spec): [] for spec in chain}
    for partition in state.partitions:
        if (provider := _provider(partition, chain)) not in owned:
            raise _NoEvidence(f"benchmark_model ran nodes on {partition.kernel}, which the chain does not list")
        owned[provider].append(partition)
    delegates = []
    for spec, own in zip(chain, owned.values(), strict=True):
        nodes = sorted(node for partition in own for node in partition.nodes if node < total)
        delegates.append(DelegatedNodes(spec.name, own[0].kernel if own else "", tuple(nodes), len(own)))
    return Placement(total, tuple(delegates), tuple(CpuNode(*pair) for pair in state.on_cpu.items()), subgraph=index)


def _outputs(data: bytes, model: Model, entry: EntryPoint, state: SubgraphState) -> Outputs:
    """The file has no header, and follows the subgraph's order, which a signature's need not be."""
    pieces, offset = {}, 0
    for index in model.subgraphs[entry.subgraph].outputs:
        if index not in state.tensors:
            raise _NoEvidence(f"benchmark_model printed no size of the output tensor {index} that hil can read")
        pieces[index] = data[offset : (offset := offset + state.tensors[index].size)]
    if offset != len(data):
        raise _NoEvidence(f"benchmark_model wrote {len(data)} of the outputs' {offset} bytes. Is the disk full?")
    return tuple(
        OutputTensor(
            name,
            tensor.dtype,
            state.tensors[tensor.index].shape,
            pieces[tensor.index],
            tensor.scales[0] if len(tensor.scales) == 1 else 0.0,
            tensor.zero_points[0] if len(tensor.zero_points) == 1 else 0,
        )
        for name, tensor in zip(entry.output_names, entry.outputs, strict=True)
    )
