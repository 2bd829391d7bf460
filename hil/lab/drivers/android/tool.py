"""Run benchmark_model for one job: once for each input, since it takes only one."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from hil.config import board_file, file_blob
from hil.errors import UsageError
from hil.lab.drivers.android.device import Device
from hil.lab.drivers.android.messages import PHASES, phase_after
from hil.lab.drivers.android.reading import Transcript, read_run
from hil.lab.drivers.android.store import DeviceStore
from hil.lab.faults import LinkLost, NoAccess, Unfit
from hil.lab.inventory.android.delegates import EXTERNAL, Flags, delegate_flags, provider_of
from hil.lab.inventory.board import Board
from hil.model import Model
from hil.protocol.evidence import DelegateOutcome, Evidence
from hil.protocol.fatal_phrases import FATAL_PHRASES
from hil.protocol.files import Blob, BoardFile, InputTensor, Sample
from hil.protocol.job import DelegateSpec, Job, may_compile
from hil.runtime.strings import unpack_strings

_CANNOT_EXECUTE = (126, 127)
_SYSTEM_SKELS = "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/vendor/dsp;/system/lib/rfsa/adsp;/dsp"
_STDERR_KEPT = 1 << 18
_FIND_FATAL_LINES = shlex.join(["grep", "-aiE", "-m", "20", "|".join(FATAL_PHRASES), "stderr"])
_READ_STDERR = f"{{ [ $(wc -c <stderr) -le {_STDERR_KEPT} ] || {_FIND_FATAL_LINES}; tail -c {_STDERR_KEPT} stderr; }}"


@dataclass(frozen=True)
class RunLength:
    """After the first invoke. The tool goes on until both minimums are met."""

    runs: int = 1
    seconds: float = 0.0

    def longest_s(self, job: Job) -> float:
        """The tool is silent while it times, so it is told when to stop: one slow invoke is a hang, many are not."""
        return self.seconds + (job.timeout_s / 2 if self.runs > 1 else 1)


def timing_flags(job: Job, repeats: RunLength) -> Flags:
    return {
        "warmup_runs": "1",
        "warmup_min_secs": "0",
        "num_runs": str(repeats.runs),
        "min_secs": f"{repeats.seconds:f}",
        "max_secs": f"{repeats.longest_s(job):f}",
    }


def model_flags(job: Job, model: Model, sample: Sample) -> Flags:
    flags = {
        "graph": "model.tflite",
        "num_threads": str(job.threads),
        "output_filepath": "output",
        "print_postinvoke_state": "true",
    }
    if inputs := _in_graph_order(job, model, sample):
        flags["input_layer"] = ",".join(inputs)
        flags["input_layer_shape"] = ":".join(",".join(map(str, tensor.shape)) for tensor in inputs.values())
        flags["input_layer_value_files"] = ",".join(f"{name}:{name}" for name in inputs)
    main = next((each.key for each in model.signatures if each.subgraph == 0), None)
    if len(model.signatures) > 1 and (key := job.signature or main):  # the tool refuses to choose
        flags["signature_to_run_for"] = key
    return flags


def _in_graph_order(job: Job, model: Model, sample: Sample) -> dict[str, InputTensor]:
    """The tool matches inputs by position, so their names can be plain ones."""
    entry = model.entry(job.signature)
    if [tensor.dtype for tensor in sample] != [tensor.dtype for tensor in entry.inputs]:
        raise UsageError(f"{job.model.name} takes inputs of {', '.join(tensor.dtype for tensor in entry.inputs)}.")
    given = {wanted.index: tensor for wanted, tensor in zip(entry.inputs, sample, strict=True)}
    return {f"in{index}": given[index] for index in model.subgraphs[entry.subgraph].inputs}


def input_files(job: Job, model: Model, sample: Sample) -> dict[str, Blob]:
    return {name: _file_of(tensor) for name, tensor in _in_graph_order(job, model, sample).items()}


def _file_of(tensor: InputTensor) -> Blob:
    if tensor.dtype != "string":
        return tensor.data
    strings = unpack_strings(tensor.data.read())
    if any(b"\0" in string for string in strings):
        raise UsageError("benchmark_model ends each input string at a NUL byte. Give it strings without one.")
    return Blob.of_bytes(b"".join(string + b"\0" for string in strings))


class BenchmarkTool:
    """Works in the folder `job`, where short links to the cache keep odd characters out of the tool's own lists."""

    def __init__(self, board: Board, device: Device, workdir: str, launcher: tuple[str, ...]) -> None:
        adb = board.config.adb
        assert adb
        assert adb.benchmark_model
        self._program = board_file(adb.benchmark_model)
        self.name = self._program.name if isinstance(self._program, Blob) else self._program
        self._libraries = [file_blob(each.push) for each in adb.libraries]
        self._board, self._device, self._launcher = board, device, launcher
        self._store = DeviceStore(device, workdir, board.config.cache_mb << 20)
        self._folder = f"{workdir}/job"
        self._staged: dict[str, Blob] = {}

    def run(self, job: Job, model: Model, sample: Sample, repeats: RunLength) -> Evidence:
        self._stage(job, input_files(job, model, sample))
        if missing := next(filter(self._is_missing, job.delegates), None):
            error = f"{missing.library}: no such file on the device. Correct the path of {missing.name}, or push it."
            outcome = DelegateOutcome(missing.name, "not-created", error=error)
            return Evidence("failed", f"delegate:{missing.name}", error=error, delegates=(outcome,))
        flags = model_flags(job, model, sample) | timing_flags(job, repeats) | self._chain_flags(job)
        return read_run(self._execute(job, flags, repeats), model, model.entry(job.signature), job.delegates)

    def hashes(self, job: Job) -> dict[str, str | None]:
        pushed = {blob.name: blob for blob in self._libraries}
        files: dict[str, BoardFile] = {"library": self._program}
        files |= {f"firmware:{name}": blob for name, blob in pushed.items()}
        for spec in job.delegates:
            if spec.library and provider_of(spec) == EXTERNAL:
                by_name = pushed.get(spec.library) if isinstance(spec.library, str) else None
                files[f"delegate:{spec.name}"] = by_name or spec.library
        return {key: self._hash(file) for key, file in files.items()}

    def _hash(self, file: BoardFile) -> str | None:
        if isinstance(file, Blob):
            return file.sha256
        return self._device.text(f"sha256sum {shlex.quote(file)}")[:64] or None

    def _stage(self, job: Job, inputs: Mapping[str, Blob]) -> None:
        libraries = [*self._libraries, *(spec.library for spec in job.delegates if isinstance(spec.library, Blob))]
        links = {"model.tflite": job.model, **inputs, **{f"lib/{blob.name}": blob for blob in libraries}}
        if isinstance(self._program, Blob):
            links["benchmark_model"] = self._program
        if links != self._staged:
            self._store.provide(links.values())
            folder = shlex.quote(self._folder)
            linking = (shlex.join(["ln", "-s", self._store.path(blob), name]) for name, blob in links.items())
            script = " && ".join((f"rm -rf {folder}", f"mkdir -p {folder}/lib", f"cd {folder}", *linking))
            if complaint := self._device.text(f"({script}) 2>&1"):
                raise Unfit(f"cannot prepare {self._folder} ({complaint.strip()}). Free some space on the device.")
            self._staged = links

    def _is_missing(self, spec: DelegateSpec) -> bool:
        """The tool would crash on it without a word."""
        if provider_of(spec) != EXTERNAL or not isinstance(spec.library, str) or "/" not in spec.library:
            return False
        return not self._device.text(f"ls {shlex.quote(spec.library)}")

    def _chain_flags(self, job: Job) -> Flags:
        """The tool applies delegates in the order of their flags."""
        flags: Flags = {}
        for spec in job.delegates:
            own = delegate_flags(spec, self._library_path(spec.library))
            if spec.kind == "hexagon" and self._libraries:
                own.setdefault("hexagon_lib_path", f"{self._folder}/lib")
            if clash := [name for name in own if flags.get(name, own[name]) != own[name]]:
                raise UsageError(f"benchmark_model has one --{clash[0]} for all delegates. Give them the same value.")
            flags |= own
        flags.setdefault("use_xnnpack", "false")  # left unset, XNNPACK takes whatever remains
        return flags

    def _library_path(self, library: BoardFile | None) -> str:
        return f"{self._folder}/lib/{library.name}" if isinstance(library, Blob) else library or ""

    def _environment(self, job: Job) -> list[str]:
        env = {**self._board.profile.env, **job.env}
        pushed = f"{self._folder}/lib"
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [pushed, env.get("LD_LIBRARY_PATH")]))
        env["ADSP_LIBRARY_PATH"] = f"{pushed};{env.get('ADSP_LIBRARY_PATH', _SYSTEM_SKELS)}"
        return [f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items()]

    def _execute(self, job: Job, flags: Flags, repeats: RunLength) -> Transcript:
        program = "./benchmark_model" if isinstance(self._program, Blob) else self._program
        command = shlex.join([*self._launcher, program, *(f"--{name}={value}" for name, value in flags.items())])
        folder = shlex.quote(self._folder)
        script = " && ".join((f"cd {folder}", "rm -f output", *self._environment(job), f"{command} 2>stderr"))
        deadlines = _Deadlines(job, repeats)
        try:
            finished = self._device.run(script, job.timeout_s, deadlines.after)
        except LinkLost as lost:
            raise LinkLost(str(lost), Evidence("crashed", deadlines.phase)) from None
        stderr = self._device.text(f"cd {folder} && {_READ_STDERR}")
        if finished.status in _CANNOT_EXECUTE or "CANNOT LINK EXECUTABLE" in stderr:
            said = (stderr or finished.stderr).strip()[-300:]
            if "ermission denied" in said and isinstance(self._program, Blob):
                raise Unfit(f"cannot run benchmark_model ({said}). If 'workdir' is mounted noexec, choose another.")
            raise NoAccess(
                f"cannot run benchmark_model ({said}). Set 'adb.benchmark_model' to a build for this device."
            )
        output = self._device.output(f"cat {folder}/output") if finished.status == 0 else b""
        return Transcript(finished.status, finished.stdout.decode(errors="replace"), stderr, output)


class _Deadlines:
    """Renews the deadline whenever the tool's messages show a new phase."""

    def __init__(self, job: Job, repeats: RunLength) -> None:
        self._job, self._repeats = job, repeats
        self._heard, self.phase = "", "load"

    def after(self, data: bytes) -> float | None:
        self._heard = self._heard[-200:] + data.decode(errors="replace")
        if PHASES.index(phase := phase_after(self._heard)) <= PHASES.index(self.phase):
            return None
        self.phase = phase
        if may_compile(phase):
            return self._job.first_invoke_timeout_s
        return self._job.timeout_s + (self._repeats.longest_s(self._job) if phase == "invoke" else 0)
