"""The first suite and inventory of a project, as text."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path


def plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:80] or "model"


def inventory_text(name: str, soc: str, ssh: str | None) -> str:
    route = f"ssh: {_quoted(ssh)}" if ssh else "local: true"
    return f"version: 1\nboards:\n  {_quoted(name)}:\n    soc: {soc}\n    {route}\n"


def suite_text(
    suite: Path, model: Path, chains: Mapping[str, Sequence[str]], compiled: Path | None, parity: str | None
) -> str:
    """`chains` has the delegates of each target, and `parity` is that check's expectation if it needs one."""
    lines = ["version: 1", "cases:", f"  {_quoted(plain_name(model.stem))}:", f"    model: {_path(model, suite)}"]
    lines += ['    # inputs: {files: "frames/*.jpg"}  # real inputs test more than the default random ones']
    lines += ["    expect:", f"      parity: {parity}"] if parity else []
    lines += ["    targets:"]
    for soc, chain in chains.items():
        lines += target_lines(suite, soc, chain, compiled)
    return "\n".join(lines) + "\n"


def target_lines(suite: Path, soc: str, chain: Sequence[str], compiled: Path | None) -> list[str]:
    lines = [f"      {soc}:", f"        delegates: [{', '.join(chain)}]"]
    if compiled and soc != "host":
        lines += [f"        model: {_path(compiled, suite)}"]
    elif "neutron" in chain:
        lines += ["        # model: model.imx95.tflite  # Neutron runs only what neutron-converter has compiled"]
    return [
        *lines,
        "        # expect:",
        f"        #   delegation: {{{chain[0]}: {{min_share: 0.9}}}}",
        "        #   latency: {max_median_ms: 50}",
    ]


def _path(file: Path, suite: Path) -> str:
    inside = file.resolve().is_relative_to(Path.cwd().resolve()) or not file.is_absolute()
    return _quoted(os.path.relpath(file, suite.parent) if inside else str(file))


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w./][\w./@-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text.replace("${", "$${"), ensure_ascii=False)
