"""Holds what a parity comparison needs: the samples, both sides' outputs, and the model's noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hil.checks.parity.distances import Metric
from hil.checks.parity.noise import Noise
from hil.checks.parity.outputs import OutputPair, Pairing
from hil.protocol.files import Outputs, Sample
from hil.text import printable


@dataclass(frozen=True)
class PairedRuns:
    samples: Sequence[Sample]
    reference: Sequence[Outputs]
    got: Sequence[Outputs]
    pairing: Pairing
    metric: Metric
    noise: Noise
    real_inputs: bool = False  # The inputs come from files, and were not generated.
    stateful: bool = False

    def __len__(self) -> int:
        return len(self.reference)

    def __iter__(self) -> Iterator[list[OutputPair]]:
        return map(self.pairs, range(len(self)))

    def pairs(self, sample: int) -> list[OutputPair]:
        """Pair one sample's outputs.

        The pairs are not kept, because real values take eight times the memory of int8.
        """
        return self.pairing.pairs(sample, self.reference[sample], self.got[sample])

    def name(self, sample: int) -> str:
        file = self.samples[sample][0].data.name if self.real_inputs and self.samples[sample] else ""
        return f"sample {sample} ({printable(file)})" if file else f"sample {sample}"
