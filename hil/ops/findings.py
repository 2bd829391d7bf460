"""What the probes of an op that did not come out right have in common."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hil.ops.table import WORST_FIRST, ProbeOutcome, ProbeRow
from hil.ops.traits import in_words, is_long_sum

Trait = tuple[str, str]
Rule = tuple[Trait, ...]  # A node fits it if it has all of them.
_LONGEST_SEARCH = 3  # Longer rules are found by dropping traits, which need not give the shortest.
_MOST_RULES = 3


@dataclass(frozen=True)
class OpFinding:
    """Probes of one op and type with one result."""

    rows: tuple[ProbeRow, ...]
    # Each fits all of `rows` and none of the others. There are several if the probes cannot tell which is the cause,
    # and none if no trait sets the rows apart.
    rules: tuple[Rule, ...]
    others: int  # How many probes these were contrasted with: the right ones or, for a refusal, the delegated ones.

    @property
    def op(self) -> str:
        return self.rows[0].op

    @property
    def dtype(self) -> str:
        return self.rows[0].dtype

    @property
    def result(self) -> ProbeOutcome:
        return self.rows[0].result

    @property
    def common(self) -> str:
        other = "was taken" if self.result == "refused" else "is right"
        if not self.others:
            return f"no probe of this op and type {other}"
        if not self.rules:
            return f"nothing known sets them apart from a probe that {other}"
        first, *rest = map(rule_in_words, self.rules)
        where = f"its {self.rows[0].node_op} has " if "+" in self.op else ""
        return where + first + (f" (or else {'; or '.join(rest)})" if rest else "")


def findings(rows: Iterable[ProbeRow]) -> list[OpFinding]:
    """Group the rows that are not right, so that each is in exactly one finding. The worst results come first."""
    by_kind = defaultdict(list)
    for row in rows:
        by_kind[row.op, row.dtype].append(row)
    found = [finding for kind in sorted(by_kind) for finding in _of_one_kind(by_kind[kind])]
    return sorted(found, key=lambda finding: WORST_FIRST.index(finding.result))


def fits(rule: Rule, traits: Mapping[str, str]) -> bool:
    return all(traits.get(name) == value for name, value in rule)


def rule_in_words(rule: Rule) -> str:
    first, *rest = (in_words(*trait) for trait in rule)
    return f"{first} with {' and '.join(rest)}" if rest else first


def _of_one_kind(rows: Sequence[ProbeRow]) -> Iterator[OpFinding]:
    for result, node_op in dict.fromkeys((row.result, row.node_op) for row in rows if row.result != "right"):
        bad = [row for row in rows if (row.result, row.node_op) == (result, node_op)]
        good = [row for row in rows if (row.result != "refused" if result == "refused" else row.result == "right")]
        if not good:
            yield OpFinding(tuple(bad), ((),), 0)
        elif any(row.node_op != node_op for row in good):  # Their traits are of another node of the pattern.
            yield OpFinding(tuple(bad), (), len(good))
        else:
            # A long sum may simply have overflowed, so do not look for what it shares with wrong short ones.
            long = [row for row in bad if result == "wrong" and is_long_sum(row.op, row.traits)]
            yield from _grouped(long, good)
            yield from _grouped([row for row in bad if row not in long], good)


def _grouped(bad: list[ProbeRow], good: Sequence[ProbeRow]) -> Iterator[OpFinding]:
    alike = [row for row in bad if not _excludes(tuple(row.traits.items()), good)]
    apart = [row for row in bad if row not in alike]
    # A long rule can join unrelated faults by chance, and a short one can split a single fault.
    covers = (list(_cover(apart, good, per_trait=choice)) for choice in (False, True))
    yield from min(covers, key=lambda cover: (sum(len(each.rules[0]) for each in cover), len(cover)))
    if alike:
        yield OpFinding(tuple(alike), (), len(good))


def _cover(left: list[ProbeRow], good: Sequence[ProbeRow], *, per_trait: bool) -> Iterator[OpFinding]:
    """Repeatedly take the rule that fits the most rows, until none is left. `per_trait` favours short rules."""
    while left:
        choices = list(_widest_rules(left, good)) or [[_pruned(tuple(left[0].traits.items()), good)]]
        found = (
            OpFinding(tuple(row for row in left if fits(rules[0], row.traits)), _distinct(rules), len(good))
            for rules in reversed(choices)
        )
        best = max(found, key=lambda each: len(each.rows) / (len(each.rules[0]) if per_trait else 1))
        yield best
        left = [row for row in left if not fits(best.rules[0], row.traits)]


def _widest_rules(bad: Sequence[ProbeRow], good: Sequence[ProbeRow]) -> Iterator[list[Rule]]:
    """For each length, the rules that fit the most bad rows and no good one, if that is more than shorter rules do."""
    # Sets of rows are the bits of a number, for speed.
    place = {trait: at for row in bad for at, trait in enumerate(row.traits.items())}
    traits = [(trait, _having(trait, bad), _having(trait, good)) for trait in sorted(place, key=place.__getitem__)]
    best: list[Rule] = []
    best_rows = 0
    level: list[tuple[Rule, int, int, int]] = [((), 0, 2 ** len(bad) - 1, 2 ** len(good) - 1)]
    for _ in range(_LONGEST_SEARCH):
        longer, to_beat = [], best_rows.bit_count()
        for rule, start, bad_rows, good_rows in level:
            for at, (trait, in_bad, in_good) in enumerate(traits[start:], start + 1):
                rows, wrongly = bad_rows & in_bad, good_rows & in_good
                if wrongly == good_rows or rows.bit_count() <= to_beat:
                    continue
                if wrongly:
                    longer.append(((*rule, trait), at, rows, wrongly))
                elif rows.bit_count() > best_rows.bit_count():
                    best, best_rows = [(*rule, trait)], rows
                elif rows == best_rows:
                    best.append((*rule, trait))
        level = [each for each in longer if each[2].bit_count() > best_rows.bit_count()]
        if best_rows.bit_count() > to_beat:
            yield best


def _distinct(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Drop rules that only restate another, as `stride above 1` restates `stride 2`."""
    by_facts: dict[frozenset[str], Rule] = {}
    for rule in rules:
        by_facts.setdefault(frozenset(name.partition(" against ")[0] for name, _ in rule), rule)
    return tuple(by_facts.values())[:_MOST_RULES]


def _pruned(rule: Rule, good: Sequence[ProbeRow]) -> Rule:
    for trait in reversed(rule):
        if _excludes(shorter := tuple(each for each in rule if each != trait), good):
            rule = shorter
    return rule


def _excludes(rule: Rule, rows: Sequence[ProbeRow]) -> bool:
    return not any(fits(rule, row.traits) for row in rows)


def _having(trait: Trait, rows: Sequence[ProbeRow]) -> int:
    return sum(1 << at for at, row in enumerate(rows) if row.traits.get(trait[0]) == trait[1])
