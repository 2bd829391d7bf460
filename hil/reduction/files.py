"""Writes the small model, its report and its bundle, and overwrites no file of the user's."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from hil.compiling import Compiler, SourceView
from hil.compiling.command import INPUT, OUTPUT
from hil.config.secrets import redact
from hil.errors import UsageError, file_errors
from hil.inputs.models import model_of
from hil.protocol.files import Outputs
from hil.reduction.bench import FailingPiece
from hil.reduction.piece import STEM
from hil.reduction.privacy import public_evidence, public_job
from hil.reduction.vendor_report import input_files, summary_of, vendor_report
from hil.release.bundle import FailedJob, pack_bundle

_COMPILED = f"{STEM}.compiled.tflite"


class WrittenFiles(NamedTuple):
    model: Path
    report: Path
    compiled: Path | None
    bundle: Path | None  # There is none when the compiler fails, since no board ran.
    env: Mapping[str, str]  # The report and the bundle have these variables.


def free_folder(out: Path | None) -> Path:
    if out is None:
        folders = (Path(STEM if number == 1 else f"{STEM}-{number}") for number in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))
    if os.path.lexists(out) and not out.is_dir():
        raise UsageError(f"{out} is not a folder. Give --out a folder, which need not exist.")
    if taken := next(out.glob(f"{STEM}.*"), None):
        raise UsageError(f"{taken} exists, and hil reduce overwrites nothing. Give --out another folder.")
    return out


def write_files(folder: Path, failure: FailingPiece, kept: Sequence[str], compiler: Compiler | None) -> WrittenFiles:
    failure = replace(failure, job=public_job(failure.job), evidence=public_evidence(failure.evidence))
    ran, source = failure.evidence.phase != "compile", failure.piece.file
    report = vendor_report(failure, kept, _compile_line(compiler) if compiler else "")
    files = {source.name: source.read(), f"{STEM}.md": report.encode()}
    if ran:
        files |= {failure.job.model.name: failure.job.model.read()}
        files |= {name: blob.read() for name, blob in input_files(failure).items()}
    with file_errors(folder, "written", "Give --out a folder that can be."):
        free_folder(folder).mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            with (folder / name).open("xb") as file:
                file.write(data)
    bundle = folder / f"{STEM}.tar.gz" if ran else None
    if bundle:
        replayed = FailedJob(STEM, summary_of(failure), failure.job, source, failure.evidence, _reference(failure))
        pack_bundle(bundle, STEM, replayed, report, {"job": failure.evidence.log})
    compiled, env = folder / _COMPILED if compiler and ran else None, failure.job.env if ran else {}
    return WrittenFiles(folder / source.name, folder / f"{STEM}.md", compiled, bundle, env)


def _reference(failure: FailingPiece) -> tuple[Outputs, ...]:
    """A compiler may have put the outputs in another order."""
    if failure.job.model == failure.piece.file:
        return tuple(failure.expected)
    order = SourceView(failure.piece.model, model_of(failure.job.model), None).output_order
    return tuple(tuple(each[order.index(at)] for at in range(len(order))) for each in failure.expected)


def _compile_line(compiler: Compiler) -> str:
    """Return the compile command for the report, with secrets masked and each path cut to its last name."""
    words = []
    for word in map(redact, shlex.split(compiler.command)):
        flag, equals, value = word.rpartition("=")
        short = flag + equals + os.path.basename(value.rstrip("/"))
        words.append(short.replace(INPUT, f"{STEM}.tflite").replace(OUTPUT, _COMPILED))
    return shlex.join(words)
