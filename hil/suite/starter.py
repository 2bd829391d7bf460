"""The first suite and inventory of a project, as text."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.errors import UsageError
from hil.suite.json_schema import EDITOR_LINE
from hil.suite.starter_targets import CONVERTER, StarterTarget
from hil.suite.target import literal

NO_SOURCE = '{skip: "make `model` the file from before conversion, and move this one under its target"}'
# JSON does not escape these characters, but YAML needs them escaped.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class StarterCase:
    model: Path
    targets: Mapping[str, StarterTarget]
    inputs: Sequence[Path] = ()
    parity: str | None = None  # The YAML value of `expect.parity`, if the case needs one.
    fed_input: int | None = None  # The position of the input that gets the files, if the others get none.


def plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:80] or "model"


def inventory_text(name: str, soc: str, ssh: str | None, password_variable: str | None = None) -> str:
    route = f"ssh: {_quoted(ssh)}" if ssh else "local: true"
    if ssh and password_variable:
        route = f'ssh:\n      host: {_quoted(ssh)}\n      password: "${{{password_variable}}}"'
    return f"version: 1\nboards:\n  {_quoted(name)}:\n    soc: {soc}\n    {route}\n"


def suite_text(suite: Path, case: StarterCase) -> str:
    return cases_text(suite, {plain_name(case.model.stem): case})


def cases_text(suite: Path, cases: Mapping[str, StarterCase]) -> str:
    lines = [line for name, case in cases.items() for line in _case_lines(suite, name, case)]
    return EDITOR_LINE + "\n".join(["version: 1", "cases:", *lines]) + "\n"


def _case_lines(suite: Path, name: str, case: StarterCase) -> list[str]:
    lines = [f"  {_quoted(name)}:"]
    lines += [f"    model: {_path(case.model, suite)}", inputs_line(suite, case)]
    lines += ["    expect:", f"      parity: {case.parity}"] if case.parity else []
    lines += ["    targets:"]
    for soc in case.targets:
        lines += target_lines(suite, case, soc)
    return lines


def inputs_line(suite: Path, case: StarterCase) -> str:
    if not case.inputs:
        return '    # inputs: {files: "frames/*.jpg"}  # real inputs test more than the default random ones'
    files = ", ".join(_path(each, suite) for each in case.inputs)
    files = files if len(case.inputs) == 1 else f"[{files}]"
    if case.fed_input is not None:
        files = f"{{{case.fed_input}: {files}}}"
    return f"    inputs: {{files: {files}}}"


def target_lines(suite: Path, case: StarterCase, soc: str) -> list[str]:
    target = case.targets[soc]
    chain = target.chain
    lines = [f"      {soc}:"]
    lines += [f"        engine: {target.engine}"] if target.engine != "tflite" else []
    lines += [f"        delegates: [{', '.join(chain)}]"]
    if target.model and target.model != case.model:
        lines += [f"        model: {_path(target.model, suite)}"]
    elif target.convert_for:
        command = f'[{CONVERTER}, --target, {target.convert_for}, --input, "{{input}}", --output, "{{output}}"]'
        lines += [f"        {'' if target.has_converter else '# '}compile: {command}"]
    return lines


def _path(file: Path, suite: Path) -> str:
    inside = file.resolve().is_relative_to(Path.cwd().resolve()) or not file.is_absolute()
    return _quoted(os.path.relpath(file, suite.parent) if inside else str(file))


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w./][\w./@-]*", text) and text.lower() != "null":
        return text
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"{text!a}: a suite cannot hold this name, which is not UTF-8. Rename the file.")
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(literal(text), ensure_ascii=False))
