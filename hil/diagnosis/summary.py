"""What is in a model file, as JSON data and as text."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from hil.diagnosis import shapes
from hil.diagnosis.inspection import custom_op_names
from hil.diagnosis.op_versions import first_release
from hil.diagnosis.quantisation import describe_tensor
from hil.model import Model, ModelError, Tensor
from hil.model.archive import ArchiveReader, has_archive
from hil.model.metadata import read_metadata
from hil.text import count, some, table

_SHOWN = 8


def tensor_json(tensor: Tensor) -> dict[str, Any]:
    return {
        "index": tensor.index,
        "name": tensor.name,
        "dtype": tensor.dtype,
        "shape": tensor.shape,
        "shape_signature": tensor.shape_signature,
        "scales": [scale if math.isfinite(scale) else None for scale in tensor.scales],
        "zero_points": tensor.zero_points,
        "quantized_dimension": tensor.quantized_dimension,
    }


def summary_json(model: Model) -> dict[str, Any]:
    entry, custom = model.entry(), custom_op_names(model)
    used = Counter((op.name, op.version) for op in model.operators())
    return {
        "size": len(model.data),
        "description": model.description,
        "operators": len(model.subgraphs[0].operators),
        "subgraphs": len(model.subgraphs),
        "ops": [
            {"name": name, "version": version, "count": number, "since": first_release(name, version)}
            for (name, version), number in used.most_common()
        ],
        "custom_ops": custom,
        "flex_ops": [name for name in custom if name.startswith("Flex")],
        "inputs": [tensor_json(tensor) for tensor in entry.inputs],
        "outputs": [tensor_json(tensor) for tensor in entry.outputs],
        "signatures": {
            each.key: {"inputs": list(each.inputs), "outputs": list(each.outputs)} for each in model.signatures
        },
        "stateful": model.is_stateful,
        "control_flow": shapes.control_flow(model),
        "runtime_shapes": shapes.runtime_shapes(model),
        "converter": asdict(model.converter) if model.converter else None,
        "ahead_of_time": asdict(model.stamp) if model.stamp else None,
        "metadata": _metadata(model),
    }


def summary_lines(model: Model, data: dict[str, Any]) -> list[str]:
    size = f"{count(data['operators'], 'node')}, {count(data['subgraphs'], 'subgraph')}, {data['size']:,} bytes"
    ops = [(op["count"], op["name"], f"version {op['version']}", _remark(op, data["custom_ops"])) for op in data["ops"]]
    return [f"{model.name}: {size}", *_indented(table(_facts(model, data))), "", "Ops:", *_indented(table(ops))]


def _metadata(model: Model) -> dict[str, Any]:
    """Damaged metadata does not stop a model from running, so it is reported and not raised."""
    found: dict[str, Any] = {}
    if runtime := (model.metadata_entry("min_runtime_version") or b"")[:32].rstrip(b"\0"):
        found["min_runtime_version"] = runtime.decode(errors="replace")
    try:
        if metadata := read_metadata(model):
            found |= {key: value for key, value in asdict(metadata).items() if value}
        if has_archive(model.data):
            archive = ArchiveReader(content=model.data, name=model.name)
            found["files"] = archive.entry_names()
            if exported := archive.ultralytics():
                found["ultralytics"] = f"{exported.get('version', '')} {exported.get('task', '')}".strip()
            if exported or "labels.txt" in archive:
                found["labels"] = len(archive.labels())
    except ModelError as error:
        found["error"] = str(error)
    return found


def _facts(model: Model, data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    entry = model.entry()
    if "task" in data:
        yield "task", f"{data['task']}, recognised by {data['task_recognised_by']}"
    for role, tensors in (("input", entry.inputs), ("output", entry.outputs)):
        yield from ((role, f"{tensor.name}: {describe_tensor(tensor)}") for tensor in tensors)
    for key, names in data["signatures"].items():
        yield "signature", f"{key}: {some(names['inputs'], _SHOWN)} -> {some(names['outputs'], _SHOWN)}"
    if converter := model.converter:
        yield "converter", f"neutron-converter {converter.version or '?'}, for {converter.target or '?'}"
    if stamp := model.stamp:
        yield "compiled", f"ahead of time by LiteRT, for {stamp.maker or '?'} {stamp.soc or '?'}"
    if data["stateful"]:
        yield "state", "kept from one invoke to the next"
    for key in ("control_flow", "runtime_shapes"):
        if data[key]:
            yield key.replace("_", " "), some(data[key], _SHOWN)
    for key, value in data["metadata"].items():
        yield key.replace("_", " "), some(value, _SHOWN) if isinstance(value, list) else f"{value!s:.200}"


def _remark(op: dict[str, Any], custom: list[str]) -> str:
    if op["name"] in custom:
        return "Flex" if op["name"].startswith("Flex") else "custom"
    return f"needs TFLite {op['since']}" if op["since"] else ""


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
