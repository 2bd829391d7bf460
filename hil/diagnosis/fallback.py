"""What a pasted log says about the nodes that an accelerator left to the CPU."""

from collections.abc import Sequence

from hil.diagnosis.cause import Cause
from hil.diagnosis.log_placement import DISPATCH, GPU, XNNPACK, LogPlacement
from hil.diagnosis.refusals import Refusal

_COMPILED_GRAPHS = ("NeutronDelegate", DISPATCH)
# Converting the input and decoding the output seldom takes more nodes than this, or a larger share of a big model.
_FEW_NODES, _SMALL_SHARE = 4, 0.15
_REASONS_SHOWN = 12


def fallback_note(placement: LogPlacement, refused: Sequence[Refusal]) -> Cause | None:
    tally = placement.last
    accelerators = {kernel: nodes for kernel, nodes in tally.nodes.items() if nodes and kernel != XNNPACK}
    left = (tally.total or 0) - sum(accelerators.values()) if accelerators else 0
    sentences = []
    if left > 0:
        sentences.append(f"{left} of {tally.total} nodes fell back from {' and '.join(accelerators)} to the CPU.")
    if refused:
        reasons = [f"{' or '.join(each.ops) or 'some op'} ({each.reason})" for each in refused]
        sentences.append(f"The delegate does not take: {'; '.join(reasons[:_REASONS_SHOWN])}.")
    if not sentences:
        return None
    lines = tuple(placement.counts[kernel].line for kernel in accelerators)
    return Cause("cpu-fallback", " ".join(sentences), _remedy(list(accelerators), left, placement), lines)


def _remedy(kernels: Sequence[str], left: int, placement: LogPlacement) -> str:
    see = "`hil run` lists the nodes that stay on the CPU, and `hil layers` shows what they cost."
    if left <= 0:
        return f"The log does not say how much of the model that is. {see}"
    if left <= max(_FEW_NODES, _SMALL_SHARE * (placement.last.total or 0)):
        return f"So few nodes are usually pre- and post-processing. {see}"
    if set(kernels).intersection(_COMPILED_GRAPHS) and not placement.last.compiled:
        return f"A compiled graph counts as one node, so only the converter's report gives the NPU's share. {see}"
    if GPU in kernels:
        return (
            "That is a large part of the model. The GPU delegate takes only its largest partition, so one op that it "
            f"refuses keeps supported ones on the CPU too. Replace that op, or raise `max_delegated_partitions`. {see}"
        )
    return f"That is a large part of the model. Replace the ops that the delegate refuses, or quantise them. {see}"
