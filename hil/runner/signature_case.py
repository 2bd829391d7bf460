"""A case, which was written for the main graph, as it applies to another signature of its model."""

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
    """One name for each graph but the main one. A compiler may have dropped some that the source model has."""
    if main.settings.signature is not None:
        return []
    by_graph = {each.subgraph: each.key for each in main.model.signatures if each.subgraph}
    kept = {each.key for each in main.model.signatures}
    return [
        *by_graph.values(),
        *(each.key for each in main.source.signatures if each.subgraph and each.key not in kept),
    ]


def case_for(main: PreparedCase, signature: str) -> PreparedCase:
    """It has the case's own inputs if they fit, and otherwise generated ones."""
    settings = _settings(main, signature)
    if own := _own_inputs(main, signature):
        inputs, samples = own
        case = PreparedCase(settings.model_copy(update={"inputs": inputs}), main.board, samples=samples)
        with suppress(UsageError):
            _ = case.source_job
            return case
    return PreparedCase(settings, main.board)


def _settings(main: PreparedCase, signature: str) -> Settings:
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


def _own_inputs(main: PreparedCase, signature: str) -> tuple[InputsConfig, tuple[Sample, ...] | None] | None:
    """The case's inputs in the signature's order. There are none unless both graphs take the same kind."""
    ours, theirs = input_specs(main.source, None), input_specs(main.source, signature)
    order = [_partner(spec, ours) for spec in theirs]
    if len(theirs) != len(ours) or set(order) != set(range(len(ours))):
        return None
    own = main.settings.inputs
    if main.given_samples is None:
        keys = (key for key in ("range", "shapes", "files") if getattr(own, key))
        return own.model_copy(update={key: _reordered(getattr(own, key), ours, order) for key in keys}), None
    samples = tuple(tuple(sample[position] for position in order) for sample in main.given_samples)
    same_scales = all(
        spec.quantisation == ours[position].quantisation for spec, position in zip(theirs, order, strict=True)
    )
    fit = all(spec.allows(sample[spec.position].shape) for sample in samples for spec in theirs)
    return (own, samples) if same_scales and fit else None


def _partner(spec: TensorSpec, ours: Sequence[TensorSpec]) -> int:
    """The position of the main graph's input that is the same thing, or -1. Among several, only a name tells."""
    named = (each for each in ours if len(ours) == 1 or set(each.names) & set(spec.names) - {""})
    alike = (each for each in named if (each.dtype, len(each.shape)) == (spec.dtype, len(spec.shape)))
    return next((each.position for each in alike), -1)


def _reordered(given: Mapping[Any, Any], ours: Sequence[TensorSpec], order: list[int]) -> dict[Any, Any]:
    def place(key: str | int) -> str | int:
        spec = None if key == EVERY_INPUT else find_spec(key, ours)
        return order.index(spec.position) if spec else key

    return {place(key): value for key, value in given.items()}
