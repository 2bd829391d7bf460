"""Takes secrets out of a result's free text before anything is stored.

Names, hashes and states are left alone: a password such as "pass" would otherwise garble the record.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar, cast

from hil.checks.verdict import Verdict
from hil.config.secrets import MASK, SECRET_NAME, redact
from hil.diagnosis.cause import Cause
from hil.lab.session import redacted_evidence
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, BoardFile
from hil.protocol.job import DelegateSpec, Job
from hil.runner.result import Result

File = TypeVar("File", bound=BoardFile | None)


def redacted(result: Result) -> Result:
    return replace(
        result,
        verdict=_verdict(result.verdict),
        source_model=_file(result.source_model),
        job=result.job and _job(result.job),
        evidence=result.evidence and _evidence(result.evidence),
        known_failure=result.known_failure and redact(result.known_failure),
        lab_faults=_each(result.lab_faults),
    )


def _verdict(verdict: Verdict) -> Verdict:
    causes = tuple(Cause(c.code, redact(c.message), redact(c.remedy), _each(c.evidence)) for c in verdict.causes)
    return replace(verdict, summary=redact(verdict.summary), causes=causes, details=_each(verdict.details))


def _job(job: Job) -> Job:
    others = (replace(each, model=_file(each.model), delegates=_chain(each.delegates)) for each in job.companions)
    custom_ops = (replace(op, library=_file(op.library)) for op in job.custom_ops)
    job = replace(job, delegates=_chain(job.delegates), custom_ops=tuple(custom_ops), env=_settings(job.env))
    return replace(job, library=_file(job.library), model=_file(job.model), companions=tuple(others))


def _chain(delegates: Iterable[DelegateSpec]) -> tuple[DelegateSpec, ...]:
    return tuple(replace(each, options=_settings(each.options), library=_file(each.library)) for each in delegates)


def _file(file: File) -> File:
    if isinstance(file, Blob):
        return cast(File, replace(file, name=redact(file.name)))
    return cast(File, redact(file)) if isinstance(file, str) else file


def _evidence(evidence: Evidence) -> Evidence:
    engine = evidence.engine and replace(evidence.engine, library=redact(evidence.engine.library))
    return replace(redacted_evidence(evidence), engine=engine, console=evidence.console and redact(evidence.console))


def _settings(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if _is_secret(name) else redact(value) for name, value in settings.items()}


def _is_secret(name: str) -> bool:
    # Delegates call the key of their compilation cache a token.
    return name != "model_token" and SECRET_NAME.search(name) is not None


def _each(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(redact, texts))
