"""Adapts a case that was written for the main graph to another signature of its model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hil.checks.registry import BASE_JOB_CHECKS
from hil.errors import UsageError
from hil.inputs import InputsConfig
from hil.inputs.config import EVERY_INPUT
from hil.inputs.tensor_specs import TensorSpec, find_spec, input_specs
from hil.protocol.files import Sample
from hil.runner.prepared import PreparedCase
from hil.suite.schema import Expect, Settings


def other_signatures(main: PreparedCase) -> list[str]:
    """Name one signature for each graph but the main one, including any that a compiler dropped from the source."""
    if main.settings.signature is not None:
        return []
    by_graph = {each.subgraph: each.key for each in main.model.signatures if each.subgraph}
    kept = {each.key for each in main.model.signatures}
    return [
        *by_graph.values(),
        *(each.key for each in main.source.signatures if each.subgraph and each.key not in kept),
    ]


def case_for(main: PreparedCase, signature: str) -> PreparedCase:
    """Make the case for a signature. It reuses the main case's inputs if they fit, and generates others if not."""
    settings = _settings(main, signature)
    if own := _reused_inputs(main, signature):
        inputs, samples = own
        case = PreparedCase(settings.model_copy(update={"inputs": inputs}), main.board, samples=samples)
        with suppress(UsageError):
            _ = case.source_job
            return case
    return PreparedCase(settings, main.board)


def _settings(main: PreparedCase, signature: str) -> Settings:
    """Drop the settings that describe only the main graph: its task, labels, inputs, node numbers and counts."""
    own = main.settings
    chain = own.delegates and tuple(use.model_copy(update={"exclude_nodes": ()}) for use in own.delegates)
    generated = InputsConfig(random=own.inputs.random, seed=own.inputs.seed)
    changed = {
        "signature": signature,
        "task": None,
        "labels": None,
        "decoder": None,
        "inputs": generated,
        "delegates": chain,
    }
    return own.model_copy(update={**changed, "expect": _expect(main)})


def _expect(main: PreparedCase) -> Expect:
    keys: dict[str, object] = {}
    for check in BASE_JOB_CHECKS.values():
        keys |= check.keys_for_another_signature(main.expectation_of(check), [spec.name for spec in main.delegates])
    return Expect().model_copy(update=keys)


def _reused_inputs(main: PreparedCase, signature: str) -> tuple[InputsConfig, tuple[Sample, ...] | None] | None:
    """Reorder the case's inputs for the signature. Return None unless both graphs take matching inputs."""
    main_specs, signature_specs = input_specs(main.source, None), input_specs(main.source, signature)
    order = [_matching_position(spec, main_specs) for spec in signature_specs]
    if len(signature_specs) != len(main_specs) or set(order) != set(range(len(main_specs))):
        return None
    own = main.settings.inputs
    if main.given_samples is None:
        keys = (key for key in ("range", "shapes", "files") if getattr(own, key))
        return own.model_copy(update={key: _reordered(getattr(own, key), main_specs, order) for key in keys}), None
    samples = tuple(tuple(sample[position] for position in order) for sample in main.given_samples)
    same_scales = all(
        spec.quantisation == main_specs[position].quantisation
        for spec, position in zip(signature_specs, order, strict=True)
    )
    fit = all(spec.allows(sample[spec.position].shape) for sample in samples for spec in signature_specs)
    return (own, samples) if same_scales and fit else None


def _matching_position(spec: TensorSpec, main_specs: Sequence[TensorSpec]) -> int:
    """Find the main graph's input with the same type and rank, or return -1.

    If the main graph has several inputs, the name must match too.
    """
    named = (each for each in main_specs if len(main_specs) == 1 or set(each.names) & set(spec.names) - {""})
    alike = (each for each in named if (each.dtype, len(each.shape)) == (spec.dtype, len(spec.shape)))
    return next((each.position for each in alike), -1)


def _reordered(given: Mapping[Any, Any], main_specs: Sequence[TensorSpec], order: list[int]) -> dict[Any, Any]:
    """Re-key a setting that is given for each input by the inputs' positions in the signature."""

    def place(key: str | int) -> str | int:
        spec = None if key == EVERY_INPUT else find_spec(key, main_specs)
        return order.index(spec.position) if spec else key

    return {place(key): value for key, value in given.items()}
