"""Parity's own verdict on each healthy and each faulty run of one model."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.parity_calibration import harm
from benchmarks.parity_calibration.accelerators import ACCELERATORS, XNNPACK, Run, Samples, run
from benchmarks.parity_calibration.damage import damaged_copies
from benchmarks.parity_calibration.stored import stored
from benchmarks.parity_calibration.subjects import Half, Subject
from fixtures.standins import build
from hil.answers import recognise
from hil.checks import Verdict
from hil.checks.parity import Expectation
from hil.checks.parity.gauge import Gauge
from hil.checks.parity.noise import NOISE_RUNS, Noise, sample_noise
from hil.checks.parity.on_host import noise_samples
from hil.checks.parity.outputs import Pairing
from hil.checks.parity.runs import Runs
from hil.checks.parity.verdict import judge
from hil.inputs.nudging import Nudger
from hil.protocol.files import Blob, Outputs, Sample
from hil.protocol.job import DelegateSpec, Job

STAND_IN_FAULTS = (
    "zeros",
    "zeros=real",
    "zeros=part",
    "wrong",
    "nan",
    "frozen",
    "frozen=0",
    "frozen=2",
    "first-run-only",
)
_SMALL_SETS = (16, 4)
_MOST_SMALL_SETS = 8  # of each size, for each model and accelerator


@dataclass(frozen=True)
class Trial:
    model: str
    half: Half
    group: str
    what: str
    should_fail: bool | None  # None where either verdict is defensible.
    failed: bool
    summary: str


class _Set:
    """A set of inputs, with the reference's outputs and the noise that the harness would measure on it."""

    def __init__(self, subject: Subject, name: str, samples: Samples) -> None:
        self.subject, self.name, self.samples = subject, name, samples
        self.is_real = samples is subject.real
        self.gauge, self._pairing = Gauge(recognise(subject.model)), Pairing(subject.model, subject.model, None)
        self.reference = self._on_host(samples)
        nudger = Nudger(subject.model, None)
        nudged = [self._on_host([nudger.sample(each, run) for each in samples]) for run in range(NOISE_RUNS)]
        self._noise = [
            sample_noise(self.gauge, self._pairing, first, runs)
            for first, *runs in zip(self.reference, *nudged, strict=True)
        ]

    def _on_host(self, fed: Sequence[Sample]) -> tuple[Outputs, ...]:
        job = Job(self.subject.file, tuple(fed), (XNNPACK,) if self.subject.needs_xnnpack else ())
        return stored("plain", self.subject.file.sha256, job.samples, partial(run, job)) or ()

    def on(self, accelerator: str) -> tuple[Outputs, ...]:
        samples = self.samples[: self.subject.emulated if accelerator == "HTP emulator" else None]
        make = partial(ACCELERATORS[accelerator], self.subject, samples)
        return stored(accelerator, self.subject.file.sha256, samples, make) or ()

    def verdict(self, got: tuple[Outputs, ...], chosen: range) -> Verdict:
        part, stateful = slice(chosen.start, chosen.stop), self.subject.model.is_stateful
        noise = Noise(
            lambda wanted: [self._noise[chosen[each]] for each in wanted], noise_samples(self.samples[part], stateful)
        )
        runs = Runs(
            self.samples[part],
            self.reference[part],
            got[part],
            self._pairing,
            self.gauge,
            noise,
            self.is_real,
            stateful,
        )
        return judge(Expectation(), runs)

    def trial(
        self, group: str, what: str, should_fail: bool | None, got: tuple[Outputs, ...], chosen: range
    ) -> Iterator[Trial]:
        """A verdict that asks for other inputs is neither an alarm nor a pass, and is counted apart."""
        verdict, subject = self.verdict(got, chosen), self.subject
        if should_fail is False and verdict.causes and verdict.causes[0].code == "reference-constant":
            group, should_fail = "healthy runs that were refused for their inputs", None
        where = f"{what}, {self.name} {chosen.start} to {chosen.stop - 1}"
        yield Trial(subject.name, subject.half, group, where, should_fail, verdict.outcome == "fail", verdict.summary)


def trials_of(subject: Subject) -> Iterator[Trial]:
    unsound: list[str] = []
    if subject.real:
        real = _Set(subject, "real samples", subject.real)
        if subject.labels:
            unsound = [name for name in ACCELERATORS if _does_harm(real, real.on(name))]
            yield from _damaged_weights(real)
        for name in unsound:
            yield from real.trial("accelerators that do harm", name, True, real.on(name), range(len(real.on(name))))
        yield from _healthy(real, unsound)
    for seed in range(subject.seeds):
        generated = _Set(subject, f"seed {seed}", subject.generated(seed))
        yield from _healthy(generated, unsound)
        if seed == 0:
            yield from _stand_in_faults(generated)


def _does_harm(inputs: _Set, got: tuple[Outputs, ...]) -> bool:
    """An accelerator that costs a model a tenth of its score is not healthy for that model."""
    score = partial(harm.score, inputs.subject, inputs.gauge.task)
    return bool(got) and harm.is_harmful(score(inputs.reference[: len(got)]), score(got))


def _healthy(inputs: _Set, unsound: Collection[str]) -> Iterator[Trial]:
    """Real samples are judged as a whole, in smaller sets, and one by one."""
    for name in ACCELERATORS:
        got = () if name in unsound else inputs.on(name)
        for size in {len(got), *((*_SMALL_SETS, 1) if inputs.is_real else ())} if got else ():
            for start in range(0, len(got) - size + 1, size)[:_MOST_SMALL_SETS]:
                yield from inputs.trial(f"false alarms, {name}", name, False, got, range(start, start + size))


def _stand_in_faults(inputs: _Set) -> Iterator[Trial]:
    """A fault that changes no output of this model, such as NaN on integers, is no test."""
    subject = inputs.subject
    for fault in STAND_IN_FAULTS:
        chain = (DelegateSpec("vx", library=str(build("vx")), options={"fault": fault}),)
        got: Run = stored(
            fault, subject.file.sha256, inputs.samples, partial(run, Job(subject.file, inputs.samples, chain))
        )
        if got and got != inputs.reference:
            yield from inputs.trial("stand-in faults", fault, True, got, range(len(got)))


def _damaged_weights(inputs: _Set) -> Iterator[Trial]:
    subject, task = inputs.subject, inputs.gauge.task
    healthy = harm.score(subject, task, inputs.reference)
    for what, data in damaged_copies(subject.model, subject.damaged):
        job = Job(Blob.of_bytes(data), inputs.samples, (XNNPACK,))
        if not (got := stored("XNNPACK", job.model.sha256, inputs.samples, partial(run, job))):
            continue
        score = harm.score(subject, task, got)
        what = f"{what}, {1 - score.whole / healthy.whole:.0%} of the score lost"
        if harm.is_harmful(healthy, score):
            yield from inputs.trial("harmful damage, whole set", what, True, got, range(len(got)))
            for size in _SMALL_SETS:
                yield from inputs.trial(f"harmful damage, {size} samples", what, None, got, range(size))
