"""Matches the classes of a labelled set to those of a model, by name or by number."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hil.errors import UsageError
from hil.inputs.labelled.sets import LabelledSet, whole_number
from hil.text import did_you_mean, some

# Pascal VOC and Darknet spell some of COCO's classes in their own way.
_SPELLINGS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_NUMBER_IN_FRONT = re.compile(r"^(n\d{8}|\d+)[\s_.:-]+")
_NOT_A_CLASS = ("unlabeled", "unlabelled", "void", "ignore", "ignored")
_NAMES_SHOWN = 5
_LONGEST_HINT = 200


@dataclass(frozen=True)
class ModelClasses:
    labels: Sequence[str]  # empty when the model has no names
    count: int | None  # None when its outputs do not show it, as after an argmax


@dataclass(frozen=True)
class ClassMatch:
    """Which of the model's class indices each class of the set is scored under."""

    index_of: Mapping[int, int]  # by the set's id, for each class that is scored
    names: Mapping[int, str]
    by_name: bool
    namesakes: Mapping[int, int] = field(default_factory=dict)  # ImageNet has two classes called `crane`.
    unlabelled: frozenset[int] = frozenset()  # The ids of pixels that nobody labelled.
    left_out: frozenset[int] = frozenset()  # The ids of the classes that `only` does not name.


def match_classes(found: LabelledSet, model: ModelClasses, only: Collection[str] = (), offset: int = 0) -> ClassMatch:
    """`only` names the classes to score. `offset` is added to the index that each would have had."""
    used, unlabelled = _ids_in_use(found, model, offset), _unlabelled_ids(found)
    wanted = sorted(used - unlabelled)
    names = _names_to_match(found, wanted, model)
    by_name = bool(names and model.labels)
    if by_name:
        wanted_names = {class_id: names[class_id] for class_id in wanted}
        choices = _by_name(found, _chosen(found, wanted_names, only), model.labels)
    else:
        choices = {class_id: [index] for class_id, index in _by_number(found, wanted, model).items()}
    index_of = {class_id: indices[0] + offset for class_id, indices in choices.items()}
    _check_range(found, index_of, model, offset)
    scored = _chosen(found, _display_names(index_of, names, model), only)
    if not scored:
        raise UsageError(
            f"{found.path}: nothing in the set is labelled, so there is nothing to score. Check its labels."
        )
    return ClassMatch(
        index_of={class_id: index_of[class_id] for class_id in scored},
        names={index_of[class_id]: name for class_id, name in scored.items()},
        by_name=by_name,
        namesakes=_namesakes(choices, offset),
        unlabelled=unlabelled,
        left_out=frozenset(used - scored.keys() - unlabelled),
    )


def indices_named(name: str, labels: Sequence[str]) -> list[int]:
    """The classes that go by this name, however it is spelt."""
    exact = [index for index, label in enumerate(labels) if _normalised(label) == _normalised(name)]
    return exact or [index for index, label in enumerate(labels) if _normalised(name) in _aliases(label)]


def _ids_in_use(found: LabelledSet, model: ModelClasses, offset: int) -> set[int]:
    """A set of masks may not list its classes. It is then taken to use every class of the model."""
    used = set(found.first_uses())
    if found.kind == "pixels" and not used:
        number_of_classes = model.count or len(model.labels) or 255
        return set(range(max(0, -offset), number_of_classes - offset))
    return used


def _unlabelled_ids(found: LabelledSet) -> frozenset[int]:
    if found.kind != "pixels":
        return frozenset()
    return frozenset(class_id for class_id, name in found.names.items() if _normalised(name) in _NOT_A_CLASS)


def _display_names(index_of: Mapping[int, int], names: Mapping[int, str], model: ModelClasses) -> dict[int, str]:
    """Name each class as the set does, or else as the model does, or else by its id."""
    labels = dict(enumerate(model.labels))
    return {class_id: names.get(class_id) or labels.get(index) or str(class_id) for class_id, index in index_of.items()}


def _namesakes(choices: Mapping[int, list[int]], offset: int) -> dict[int, int]:
    """Where several of the model's classes have one name, map the others to the first, under which all are scored."""
    return {other + offset: first + offset for first, *others in choices.values() for other in others}


def _names_to_match(found: LabelledSet, used: Sequence[int], model: ModelClasses) -> Mapping[int, str]:
    """A number is a name only for a model whose own labels are those numbers, such as one that reads digits."""
    if any(not name.isdecimal() for name in found.names.values()):
        return found.names
    numbers = {class_id: found.names.get(class_id, str(class_id)) for class_id in used}
    return numbers if set(numbers.values()) <= set(model.labels) else {}


def _chosen(found: LabelledSet, names: Mapping[int, str], only: Collection[str]) -> dict[int, str]:
    """Keep the classes that `only` names, or all of them if it is empty."""
    for name in only:
        if _normalised(name) not in map(_normalised, [*names.values(), *found.names.values()]):
            raise UsageError(f"`classes` has '{name}', and {found.path} does not. {_hint(name, [*names.values()])}")
    wanted = set(map(_normalised, only))
    return {class_id: name for class_id, name in names.items() if not only or _normalised(name) in wanted}


def _by_name(found: LabelledSet, names: Mapping[int, str], labels: Sequence[str]) -> dict[int, list[int]]:
    exact, loose = defaultdict(list), defaultdict(list)
    for index, label in enumerate(labels):
        exact[_normalised(label)].append(index)
        for alias in _aliases(label):
            loose[alias].append(index)
    choices = {
        class_id: exact.get(_normalised(name)) or next(filter(None, map(loose.get, _aliases(name))), [])
        for class_id, name in names.items()
    }
    if unknown := [class_id for class_id, indices in choices.items() if not indices]:
        first, others = names[unknown[0]], [f"'{names[class_id]}'" for class_id in unknown[1:]]
        also = f" The model also lacks {some(others, _NAMES_SHOWN)}." if others else ""
        hint = _hint(first, labels)
        raise UsageError(
            f"{found.first_uses()[unknown[0]]} has the class '{first}', which the model does not have. "
            f"{hint}{also} Correct the name or the case's `labels`, or list the classes to score under `classes`."
        )
    return choices


def _by_number(found: LabelledSet, used: Sequence[int], model: ModelClasses) -> dict[int, int]:
    ids = sorted(found.names)
    if found.numbering == "ordered" and ids and model.count == len(ids):
        return {class_id: ids.index(class_id) for class_id in used}
    # A model that was trained on COCO's own ids has 90 or 91 classes, with gaps.
    fits = found.numbering == "ordered" and ids and model.count in (None, ids[-1], ids[-1] + 1)
    if found.numbering == "outputs" or (fits and (model.count or ids == list(range(len(ids))))):
        return {class_id: class_id for class_id in used}
    uses = found.first_uses()
    named = (class_id for class_id in used if whole_number(found.names[class_id]) is None)
    example = ""
    if (first := next(named, None)) is not None:
        where = "" if uses[first] == found.path else f" for {uses[first].name}"
        example = f", such as '{found.names[first]}'{where}"
    raise UsageError(
        f"{found.path} names its classes{example}, and the model carries no names. "
        "Give the case `labels`: a file with one name on each line, in the order of the model's classes."
    )


def _check_range(found: LabelledSet, index_of: Mapping[int, int], model: ModelClasses, offset: int) -> None:
    classes = model.count or len(model.labels) or 2**31
    if outside := [class_id for class_id, index in index_of.items() if not 0 <= index < classes]:
        low, high = min(index_of.values()), max(index_of.values())
        shift = -1 if (low > 0 and high == classes) else 1 if (low == -1 and high < classes - 1) else 0
        remedy = (
            f"They seem to be off by one: write `class_offset: {offset + shift}`." if shift else "Correct the label."
        )
        moved = f" ({index_of[outside[0]]} after `class_offset`)" if offset else ""
        has = f"has {classes} classes, numbered" if classes < 2**31 else "numbers its classes"
        raise UsageError(
            f"{found.first_uses().get(outside[0], found.path)} has the class {outside[0]}{moved}, "
            f"but the model {has} from 0. {remedy}"
        )


def _hint(name: str, known: Sequence[str]) -> str:
    hint = did_you_mean(name, known)
    return hint if len(hint) < _LONGEST_HINT else f"The names begin with {', '.join(known[:_NAMES_SHOWN])}."


def _normalised(name: str) -> str:
    plain = "".join(re.findall(r"[^\W_]|[+#]", unicodedata.normalize("NFKC", name).casefold())) or name.strip()
    return _SPELLINGS.get(plain, plain)


def _aliases(name: str) -> list[str]:
    """`n01440764 tench, Tinca tinca` goes by its WordNet id and by either of its names."""
    bare = _NUMBER_IN_FRONT.sub("", name)
    return list(dict.fromkeys(map(_normalised, [bare, *re.findall(r"^n\d{8}", name), *bare.split(",")])))
