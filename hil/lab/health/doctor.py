"""Examines one board, and gives a remedy for each thing that is wrong with it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from hil.errors import HilError, LabFault, UsageError
from hil.lab.drivers.agent.driver import AgentDriver, Survey
from hil.lab.drivers.android.driver import BenchmarkDriver
from hil.lab.faults import BoardBusy
from hil.lab.health.known_good import known_good_job, problem_with
from hil.lab.inventory import litert
from hil.lab.inventory.board import Board
from hil.lab.inventory.profiles import built_in, soc_of
from hil.lab.station import Station
from hil.protocol.job import EngineName

FindingStatus = Literal["ok", "warning", "problem"]
_HEAPS = "/dev/dma_heap/*"
_LOW_DISK_MB = 100
_SKEL_VARIABLES = ("ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH")


@dataclass(frozen=True)
class Finding:
    check: str
    status: FindingStatus
    detail: str
    remedy: str = ""


def examine(station: Station, engine: EngineName = "tflite") -> Iterator[Finding]:
    """Raises BoardBusy if another controller has the board. It reboots nothing."""
    try:
        yield from _over_the_link(station, engine)
    except BoardBusy:
        raise
    except LabFault as fault:
        yield Finding("connection", "problem", str(fault))
    except UsageError as error:  # such as a file to push that is missing, which must not hide the other boards
        yield Finding("inventory", "problem", str(error))
    yield from _console(station)


def _over_the_link(station: Station, engine: EngineName) -> Iterator[Finding]:
    board, driver, fingerprint = station.board, station.driver, station.driver.fingerprint()
    yield Finding("connection", "ok", f"{board.config.route_name}; {fingerprint.bsp}; kernel {fingerprint.kernel}")
    yield _soc(board, fingerprint.compatible)
    survey = None
    if isinstance(driver, AgentDriver):
        yield Finding("python", "ok", f"{fingerprint.python}, with ctypes and every other module needed")
        wanted = [pattern for name in board.profile.delegates for _, globs in _needs(board, name) for pattern in globs]
        survey = driver.survey([_HEAPS, *wanted])
        yield _disk(survey.workdir, survey.free_bytes)
        yield from _system(board, survey)
    elif isinstance(driver, BenchmarkDriver):
        yield _disk(*driver.disk())
    findings = list(_known_good(station, engine))
    yield from findings
    runs = findings[-1].status == "ok"
    for name in board.profile.delegates:
        # A delegate that the profile merely offers may well be absent.
        bad: FindingStatus = "problem" if name in board.profile.chain or name in board.config.delegates else "warning"
        if survey and not board.simulated:
            yield from _files(board, name, survey, bad)
        if runs and engine == "tflite" and board.delegate_kind(name) != "npu":
            yield _delegate(station, name, bad, engine)
    for name in litert.ACCELERATORS if runs and engine == "litert" else ():
        yield _delegate(station, name, "problem" if name in board.chain_for(engine) else "warning", engine)


def _soc(board: Board, compatible: tuple[str, ...]) -> Finding:
    says = ", ".join(compatible) or "nothing about itself"
    if board.simulated:
        return Finding("soc", "warning", f"a simulated {board.soc}; its results are never real")
    actual = soc_of(compatible)
    if board.profile.recognises(compatible):
        # A profile of the user's own is taken at its word, and so is the machine that runs hil.
        if actual and actual not in board.socs and board.soc in built_in() and not board.config.local:
            detail = f"declared as {board.soc}, but {actual} has the delegates for what it says: {says}"
            return Finding("soc", "warning", detail, f"Set 'soc: {actual}'.")
        return Finding("soc", "ok", f"{board.soc} ({says})" if compatible else board.soc)
    remedy = (
        f"Set 'soc: {actual}'." if actual else "Correct 'soc', add a profile with 'compatible', or set 'simulated'."
    )
    return Finding("soc", "problem", f"declared as {board.soc}, but it says {says}", remedy)


def _disk(workdir: str, free_bytes: int | None) -> Finding:
    if free_bytes is None:
        return Finding("disk", "warning", f"the free space in {workdir} was not collected")
    detail = f"{free_bytes >> 20} MB free in {workdir}"
    if free_bytes >> 20 < _LOW_DISK_MB:
        return Finding("disk", "problem", detail, "Free some space, or set 'workdir' to a larger disk.")
    return Finding("disk", "ok", detail)


def _system(board: Board, survey: Survey) -> Iterator[Finding]:
    yield _privilege(board, survey)
    if not board.is_a_device:
        return
    heaps = survey.matches[_HEAPS]
    if usable := [path for path, access in heaps.items() if "r" in access]:
        yield Finding("dma-heaps", "ok", ", ".join(usable))
    elif heaps:
        yield Finding("dma-heaps", "warning", f"no access to {', '.join(heaps)}", "For zero_copy, join their group.")
    else:
        yield Finding("dma-heaps", "warning", "none", "For zero_copy, build the kernel with CONFIG_DMABUF_HEAPS.")


def _privilege(board: Board, survey: Survey) -> Finding:
    if survey.uid == 0:
        withheld = ", but with 'privilege: none' the governor is not set" if board.config.privilege == "none" else ""
        return Finding("privilege", "ok", f"root{withheld}")
    if board.config.privilege == "root":
        remedy = "Log in as root, or set 'privilege' to sudo or none."
        return Finding("privilege", "problem", f"declared as root, but the user's id is {survey.uid}", remedy)
    lacks = "the governor is not set" + ("" if survey.kernel_log else " and the kernel log is not collected")
    expected = board.config.privilege == "none" or not board.is_a_device
    return Finding("privilege", "ok" if expected else "warning", f"not root, so {lacks}", "" if expected else _USE_SUDO)


_USE_SUDO = "Set 'privilege: sudo' to have them, or 'privilege: none' to do without."


def _needs(board: Board, name: str) -> list[tuple[str, tuple[str, ...]]]:
    """What a delegate needs on the board: for each kind of file, the globs of which one must match."""
    config = board.profile.delegates[name]
    folders = [config.options.get("skel_library_dir", ""), *(board.profile.env.get(key, "") for key in _SKEL_VARIABLES)]
    names = dict.fromkeys(pattern.rpartition("/")[2] for pattern in config.skels)
    elsewhere = [f"{folder}/{file}" for folder in re.split("[;:]", ";".join(folders)) if folder for file in names]
    needs = [("device", config.devices), ("firmware", config.firmware), ("skels", (*elsewhere, *config.skels))]
    return [(kind, globs) for kind, globs in needs if globs]


_MISSING: Mapping[str, str] = {
    "device": "Load the accelerator's driver, and check that the device tree enables it.",
    "firmware": "Install the firmware of the same release as the delegate.",
    "skels": "Install the skels of the same release as the delegate, and name their folder in ADSP_LIBRARY_PATH.",
}


def _files(board: Board, name: str, survey: Survey, bad: FindingStatus) -> Iterator[Finding]:
    for kind, globs in _needs(board, name):
        found = {path: access for pattern in globs for path, access in survey.matches[pattern].items()}
        usable = [path for path, access in found.items() if access.startswith("rw" if kind == "device" else "r")]
        if usable:
            yield Finding(f"{kind}:{name}", "ok", ", ".join(usable))
        elif found:
            remedy = "Add the user to its group, or set 'privilege: sudo'."
            yield Finding(f"{kind}:{name}", bad, f"no permission to use {', '.join(found)}", remedy)
        else:
            yield Finding(f"{kind}:{name}", bad, f"nothing at {', '.join(globs)}", _MISSING[kind])


def _known_good(station: Station, engine: EngineName) -> Iterator[Finding]:
    job = known_good_job(station.board, engine=engine)
    evidence = station.driver.run(job)
    problem = problem_with(job, evidence)
    if found := evidence.engine:
        yield Finding("library", "ok", f"{found.library}, version {found.version} ({found.kind} engine)")
    elif problem:
        runtime, key = ("LiteRT", "litert") if engine == "litert" else ("TFLite", "library")
        remedy = f"Install the BSP's {runtime}, or name it with '{key}' ({{push: FILE}} sends one)."
        yield Finding("library", "problem", problem, remedy)
        problem = "not run, for want of a library"
    if problem:
        yield Finding("model", "problem", problem, "Check the library; then reboot or reflash the board.")
    else:
        yield Finding("model", "ok", "a known-good model gives the right answer on the CPU")


def _delegate(station: Station, name: str, bad: FindingStatus, engine: EngineName) -> Finding:
    remedy = f"Install it, or correct 'delegates.{name}' in the inventory."
    try:
        job = known_good_job(station.board, (station.board.delegate(name, engine=engine),), engine)
    except HilError as error:
        return Finding(f"delegate:{name}", bad, str(error), remedy)
    evidence = station.driver.run(job)
    if evidence.error_reason == "no-dispatch-op":
        return Finding(f"delegate:{name}", "ok", "has a dispatch library; only a model compiled for the NPU can try it")
    if problem := problem_with(job, evidence):
        return Finding(f"delegate:{name}", bad, problem, remedy)
    if renderer := litert.software_gpu_in(evidence.log):
        return Finding(
            f"delegate:{name}", "warning", f"runs on the software GPU {renderer}; its results are never real"
        )
    took = evidence.placement and any(nodes.node_indices for nodes in evidence.placement.delegates)
    return Finding(
        f"delegate:{name}", "ok", "loads, and " + ("runs" if took else "takes no node of") + " the known-good model"
    )


def _console(station: Station) -> Iterator[Finding]:
    if station.console_problem:
        yield Finding("console", "problem", station.console_problem)
    elif station.console:
        try:
            station.console.run("true", 3 * station.board.config.timeouts.connect_s)
            yield Finding("console", "ok", "gives a shell")
        except LabFault as fault:
            yield Finding("console", "problem", str(fault))
    elif station.board.is_a_device and station.board.has_agent:
        yield Finding("console", "warning", "none, so a panic is not seen", "Add 'serial' to the board.")
