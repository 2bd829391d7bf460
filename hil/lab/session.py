"""What the holder of a lease can do with a board: the driver's work, with the console added and faults looked into."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hil.atomic import replacing
from hil.config.secrets import redact
from hil.errors import LabFault, UsageError
from hil.lab.drivers import SampleFeed
from hil.lab.faults import BoardBusy, BoardDown, LinkLost, NoAccess
from hil.lab.health.recovery import Recovery
from hil.lab.inventory.board import Board
from hil.lab.inventory.litert import software_gpu_in
from hil.lab.station import Station
from hil.lab.transports.console import kernel_events
from hil.protocol.board import BoardInfo, BoardState
from hil.protocol.evidence import EngineInfo, Evidence
from hil.protocol.files import Blob, BoardFile
from hil.protocol.job import Job

_CONSOLE_LAG_S = 0.2  # a UART is slower than the network
_NEEDS_A_REBOOT = ("oops", "lockup", "npu-hang")


def named(board: Board, problem: str) -> str:
    return str(LabFault(problem, board.name))


class ShellResult(NamedTuple):
    returncode: int
    stdout: Any  # text, unless bytes were asked for
    stderr: str


class Session:
    def __init__(self, station: Station, faults_met: list[str]) -> None:
        self.station = station
        self.faults_met = faults_met  # those that the lab got over by itself, for the record
        self.fault: LabFault | None = None  # one that still needs recovery
        # Others may have the board while this lasts. The session then waits for the same board again.
        self.letting_go: Callable[[], AbstractContextManager[None]] = nullcontext
        self._diagnosed: LabFault | None = None
        self._recovery: Recovery | None = None
        self._info: BoardInfo | None = None
        self._software_gpu: str | None = None
        self._needs_reboot = False
        self._mark = station.mark()
        self._is_announced = False
        self._lock = threading.RLock()

    @property
    def board(self) -> Board:
        return self.station.board

    @property
    def info(self) -> BoardInfo:
        """This is what the board last reported, so that a result can name a board that has since died."""
        info = self._info or self.identify()
        return replace(info, simulated=True, software_gpu=self._software_gpu) if self._software_gpu else info

    def identify(self) -> BoardInfo:
        with self._request():
            self._info = self.station.info()
            return self._info

    def announce(self, job: Job) -> Job:
        """Returns the job as `run` will send it. The console's text from now on counts as this job's."""
        self._mark, self._is_announced = self.station.mark(), True
        return self._for_this_board(job)

    def run(self, job: Job, feed: SampleFeed | None = None) -> Evidence:
        """Raises LabFault, or BoardDown when the board itself went down in mid-job."""
        station, sent = self.station, self._for_this_board(job)
        with self._request():
            info = self.identify()
            self._mark, self._is_announced = self._mark if self._is_announced else station.mark(), False
            station.last_boot_id = station.driver.boot_id()
            try:
                evidence = station.driver.run(sent, feed)
            except (LinkLost, BoardDown) as fault:
                self._diagnosed = self._diagnose_loss(fault, info)
                raise self._diagnosed from None
            station.verify()
            self._recovery = None  # whatever it found, the board works now
            if station.driver.boot_id() != station.last_boot_id:
                self.faults_met.append(named(self.board, "it rebooted while it was idle"))
            evidence = _completed(evidence, station.info(evidence.board), station.console_since(self._mark))
        if evidence.board and evidence.board.software_gpu:
            self._software_gpu = evidence.board.software_gpu
        events = kernel_events(f"{evidence.kernel_log or ''}\n{evidence.console or ''}")
        self._needs_reboot |= any(event.kind in _NEEDS_A_REBOOT for event in events)
        return _without_governor(evidence) if sent.tuning != job.tuning else evidence

    def engine(self) -> EngineInfo | None:
        """A job names its engine before it opens its model, so an empty one is enough."""
        return self.run(Job(Blob.of_bytes(b""), ((),))).engine

    def shell(self, command: str, timeout_s: float = 60, text: bool = True) -> ShellResult:
        with self._request():
            status, stdout, stderr = self.station.driver.shell(_without_nul(command), timeout_s, text)
        if status is None:
            last_words = stdout[-500:].decode(errors="replace")
            raise TimeoutError(f"the command did not end within {timeout_s:g} s: {last_words}")
        return ShellResult(status, stdout.decode(errors="replace") if text else stdout, stderr)

    def put(self, local: Path | str, remote: str) -> None:
        with self._request():
            self.station.driver.put(Path(local), _without_nul(str(remote)))

    def get(self, remote: str, local: Path) -> None:
        """The local file is replaced whole or not at all."""
        with self._request(), replacing(local) as partial, partial.open("wb") as file:
            self.station.driver.get(_without_nul(remote), file)

    def path_of(self, file: BoardFile) -> str:
        """Where the board has the file. One from the host is sent first, unless it is cached."""
        with self._request():
            return file if isinstance(file, str) else self.station.driver.cache(file)

    def note(self, error: BaseException) -> None:
        if isinstance(error, LabFault) and error is not self._diagnosed:
            self.fault = error

    def recover(self) -> Recovery | None:
        """Climb the ladder if anything calls for it. Gives the last climb of this lease."""
        needed = self.fault is not None and not isinstance(self.fault, BoardBusy | NoAccess)
        if needed or self._needs_reboot:
            self._recovery = Recovery(self.station, self._mark).climb(reboot=self._needs_reboot)
        self.fault, self._needs_reboot = None, False
        return self._recovery

    def _for_this_board(self, job: Job) -> Job:
        tuning = replace(job.tuning, governor=None) if self.board.config.privilege == "none" else job.tuning
        return replace(job, library=job.library or self.board.library_for(job.engine), tuning=tuning)

    @contextmanager
    def _request(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except LabFault as fault:
                fault.problem, fault.board = self._panic_on_console(fault) or fault.problem, self.board.name
                self.note(fault)
                raise

    def _panic_on_console(self, fault: LabFault) -> str | None:
        """A link that ends says nothing of why. A panic that an earlier recovery dealt with does not count."""
        if self._recovery or not self.station.console or isinstance(fault, BoardBusy | NoAccess):
            return None
        time.sleep(_CONSOLE_LAG_S)
        sign = self.station.console_shows(self._mark, "panic")
        return sign and f"it went down: {sign}"

    def _diagnose_loss(self, fault: LinkLost | BoardDown, info: BoardInfo) -> LabFault:
        """Only recovery can tell a board that went down from a link that broke."""
        stuck = isinstance(fault, BoardDown)
        self._recovery = Recovery(self.station, self._mark).climb(lost_a_job=not stuck)
        sign = str(fault) if stuck else self._recovery.went_down
        # A job that was never heard to start is blamed only for a panic, which may have outrun the news.
        if sign and (fault.evidence or kernel_events(self._recovery.console or "")):
            evidence = fault.evidence or Evidence()
            evidence = replace(evidence, status="crashed", error=f"the board went down: {sign}")
            return BoardDown(f"it went down in mid-job: {sign}", _completed(evidence, info, self._recovery.console))
        return LabFault(f"lost in mid-job: {fault}")


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise UsageError("a shell command or a path cannot hold a NUL character")
    return text


def _completed(evidence: Evidence, info: BoardInfo, console: str | None) -> Evidence:
    if renderer := software_gpu_in(evidence.log):
        info = replace(info, simulated=True, software_gpu=renderer)
    return replace(redacted_evidence(evidence), board=info, console=console)


def _without_governor(evidence: Evidence) -> Evidence:
    state = evidence.state or BoardState()
    not_set = (*state.not_set, "governor: the board has 'privilege: none'")
    return replace(evidence, state=replace(state, not_set=not_set))


def redacted_evidence(evidence: Evidence) -> Evidence:
    """Diagnoses cut these texts short, and a Python test may print or attach them, so they cannot wait for an exit."""
    return replace(
        evidence,
        log=redact(evidence.log),
        error=redact(evidence.error),
        kernel_log=evidence.kernel_log and redact(evidence.kernel_log),
        delegates=tuple(replace(outcome, error=redact(outcome.error)) for outcome in evidence.delegates),
    )
