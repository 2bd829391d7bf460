"""Many runs through one interpreter, with every answer checked."""

import time

from hil.agent.sensors import Sensors
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.meter import Meter, median
from hil.agent.tasks.stability.process import is_runaway, usage
from hil.agent.tasks.stability.watch import FreezeWatch, OutputWatch
from hil.protocol.files import Outputs, Sample
from hil.protocol.stability import SoakWindow, StabilityTask, Stage

_FIRST_WINDOW = 5  # runs
_MAX_WINDOWS = 40
_WINDOWS_TO_PROVE_A_LEAK = 8
_RENEW_S = 0.25


class Soak:
    def __init__(
        self,
        loaded: LoadedModel,
        samples: tuple[Sample, ...],
        first: list[Outputs],
        task: StabilityTask,
        watch: OutputWatch,
        progress: ProgressReporter,
    ) -> None:
        self._loaded, self._samples, self._first = loaded, samples, first
        self._task, self._watch, self._progress = task, watch, progress
        self._renewed = 0.0
        self.freeze_watch = FreezeWatch(first)
        self.windows: list[SoakWindow] = []
        self.runs = 0
        self.ran_away = False

    def run(self) -> None:
        """Windows start short and double, so that a run of any length is described by a few dozen."""
        sensors, size = Sensors(), _FIRST_WINDOW
        began = time.monotonic()
        deadline = began + self._task.duration_s
        while (self.runs < self._task.runs or time.monotonic() < deadline) and not self.ran_away:
            if len(self.windows) == _MAX_WINDOWS:
                self.windows, size = self.windows[1::2], size * 2
            meter, taken_ms = Meter(), [self.step("soak")]
            while len(taken_ms) < size and (self.runs < self._task.runs or time.monotonic() < deadline):
                taken_ms.append(self.step("soak"))
            contention, clock_mhz = meter.read().contention, max(sensors.clocks_mhz(), default=None)
            degrees, elapsed_s = sensors.temperature_c(), time.monotonic() - began
            self.windows.append(
                SoakWindow(usage(self.runs), median(taken_ms), contention, degrees, clock_mhz, elapsed_s)
            )
            if len(self.windows) >= _WINDOWS_TO_PROVE_A_LEAK:
                self.ran_away = is_runaway(self.windows[1].usage, self.windows[-1].usage)

    def step(self, stage: Stage) -> float:
        """One more run; gives its milliseconds."""
        index = self.runs % len(self._samples)
        self.runs += 1
        if self._task.stateful and index == 0:
            self._loaded.reset_variables()  # or a state that saturates would look frozen
        self._loaded.write(self._samples[index])
        if time.monotonic() - self._renewed > _RENEW_S:
            self._progress.phase("invoke")
            self._renewed = time.monotonic()
        taken_ms = self._loaded.timed_invoke()
        outputs, where = self._loaded.read(), f"run {self.runs}{' (under CPU load)' if stage == 'cpu-load' else ''}"
        self.freeze_watch.follow(stage, where, outputs)
        if not (self._task.stateful or self._task.random):
            self._watch.compare(stage, where, self._first[index], outputs)
        return taken_ms
