"""Removes the user's folders, secrets and board names from what is sent to a vendor."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from hil.config.secrets import names_a_secret, redact
from hil.protocol.evidence import Evidence
from hil.protocol.files import BoardFile
from hil.protocol.job import Job
from hil.release.replay import HOME, PROJECT

_ANY_HOME = r"/home/[\w.-]+|/root"
_FOLDERS = re.compile(r"(?<![\w./:])/(?!(?:usr|lib|lib64|dev|sys|proc|etc|vendor|system)/)(?:[\w.@+-]+/)+")


def public_job(job: Job) -> Job:
    """Drop secrets, and put placeholders for the home and project folders in paths. A replay fills those in again."""
    chain = tuple(
        replace(spec, library=spec.library and _file(spec.library), options=_settings(spec.options))
        for spec in job.delegates
    )
    custom_ops = tuple(replace(op, library=_file(op.library)) for op in job.custom_ops)
    library = job.library and _file(job.library)
    return replace(job, delegates=chain, custom_ops=custom_ops, library=library, env=_settings(job.env))


def public_evidence(evidence: Evidence) -> Evidence:
    """The kernel's log and the console are left out, since they also tell of other jobs."""
    return replace(
        evidence,
        error=_log(evidence.error),
        log=_log(evidence.log),
        engine=evidence.engine and replace(evidence.engine, library=_log(evidence.engine.library)),
        delegates=tuple(replace(each, error=_log(each.error)) for each in evidence.delegates),
        board=evidence.board and replace(evidence.board, name=evidence.board.soc),
        kernel_log=None,
        console=None,
        state=None,
    )


def _log(text: str) -> str:
    """Strip the folders from the paths in a log, except for system folders such as /usr."""
    return _FOLDERS.sub(".../", _with_placeholders(text).replace(HOME, "/home").replace(PROJECT, "/project"))


def _with_placeholders(text: str) -> str:
    text, home, here = redact(text), os.path.expanduser("~"), os.getcwd()
    places = [(PROJECT, re.escape(here))] * (here not in ("/", home))
    places += [(HOME, re.escape(home))] * (home != "/") + [(HOME, _ANY_HOME)]
    for placeholder, pattern in places:
        text = re.sub(rf"(?<![\w./}}-])(?:{pattern})(?![\w.-])", placeholder, text)
    return text


def _file(file: BoardFile) -> BoardFile:
    return _with_placeholders(file) if isinstance(file, str) else file


def _settings(settings: Mapping[str, str]) -> dict[str, str]:
    return {key: _with_placeholders(value) for key, value in settings.items() if not names_a_secret(key)}
