"""From the marks of a set to its verdict."""

import heapq
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from hil.checks import Verdict
from hil.checks.accuracy.by_board import failing_boards, output_faults, samples_by_board
from hil.checks.accuracy.class_table import class_table
from hil.checks.accuracy.drop import drops, lost_classes
from hil.checks.accuracy.expectation import TITLES, AccuracyExpectation, ScoreName
from hil.checks.accuracy.marks import Scores, add_up, likely_offset, mean_of_classes
from hil.checks.accuracy.pictures import worst_samples
from hil.checks.accuracy.run import MarkedSet
from hil.checks.accuracy.top_k import PLACES
from hil.checks.statistics import Interval
from hil.checks.verdict import ClassScore
from hil.diagnosis.cause import Cause
from hil.text import count, table

_ROUNDING = 1e-9
_FAR_BETTER = 0.1  # No accelerator gains this much on a reference that is fed as it was trained.
_HARDLY_BETTER = 0.1  # of the way from guessing to a perfect score
_ENOUGH_TO_TELL = 20  # On fewer samples, a good model can score like a guess by chance.
_CLASSES_NAMED = 5
_ROWS_IN_TEXT = 10
_FIND_THE_LAYER = "`hil bisect` and `hil layers` find the node where the delegate's answers part from the CPU's."
_TWO_MODELS = "If `parity` passes, the loss lies between the two model files, as from quantising. Otherwise,"
_CHECK_THE_INPUTS = "Check that `inputs` (resize, color, mean and std) prepares samples as in training."


def judge(expectation: AccuracyExpectation, marked: MarkedSet) -> Verdict:
    result = _SetScores(expectation, marked)
    spoilt = tuple(output_faults(marked))
    if not spoilt and (cause := result.off_by_one()):
        return Verdict("fail", cause.message, (cause,))
    of_boards = (*spoilt, *failing_boards(expectation, marked))
    causes = (
        *(cause for _, cause in of_boards),
        *result.blank(),
        *result.lost(),
        *result.dropped(),
        *result.too_low(),
        *result.poor_reference(),
    )
    doubts = list(result.doubts())
    for note in marked.evaluation.set.notes:  # pytest shows a verdict's details only when it fails.
        warnings.warn(note, stacklevel=1)
    scores, summary = result.class_scores(), result.summary()
    problems = [cause.message for cause in causes] or doubts
    details = [summary, *doubts[0 if causes else 1 :]] if problems else []
    details += [*marked.evaluation.set.notes, *result.context(), *(_as_text(scores, result.metric) if problems else ())]
    return Verdict(
        "fail" if causes else "inconclusive" if doubts else "pass",
        problems[0] if problems else summary,
        causes,
        tuple(details),
        result.figures(),
        basis={"labelled set": marked.evaluation.digest},
        by_class={result.metric: scores},
        kept={"samples": worst_samples(marked)},
        at_fault=marked.jobs[of_boards[0][0]] if of_boards else None,
    )


class _SetScores:
    def __init__(self, expectation: AccuracyExpectation, marked: MarkedSet) -> None:
        self._expectation, self._marked = expectation, marked
        evaluation = marked.evaluation
        self._max_drop, self._names, self._scorer = evaluation.max_drop, evaluation.match.names, evaluation.scorer
        self._board = add_up(self._scorer, marked.board)
        self._reference = add_up(self._scorer, marked.reference) if marked.reference else None
        self._asked = list({**self._max_drop, **expectation.min})
        self.metric = self._asked[0]
        self._find_the_loss = f"{_TWO_MODELS} " * bool(expectation.reference_model) + _FIND_THE_LAYER

    @cached_property
    def _drops(self) -> Mapping[ScoreName, Interval]:
        return drops(self._scorer, self._marked.reference, self._marked.board) if self._reference else {}

    def off_by_one(self) -> Cause | None:
        """The reference is asked when there is one, so that a board's fault is not taken for the labels'."""
        if not (found := likely_offset(self._marked.reference or self._marked.board)):
            return None
        shift, shifted, total = found
        message = (
            f"the classes seem to be off by one: for {shifted} of {total} labels the model answers the class "
            f"{'after' if shift > 0 else 'before'} it. Probably only the {'model' if shift > 0 else 'set'} counts a "
            "background class."
        )
        offset = self._expectation.class_offset + shift
        remedy = f"Write `class_offset: {offset}` under `accuracy`." if offset else "Remove `class_offset`."
        evaluation = self._marked.evaluation
        if evaluation.match.by_name and evaluation.has_labels_file and not self._expectation.class_offset:
            remedy = f"{'Add a' if shift > 0 else 'Remove the'} first line for the background in the case's `labels`."
        return Cause("bad-input", message, remedy)

    def blank(self) -> Iterator[Cause]:
        """On a set that is mostly the first class, a dead accelerator would score well."""
        blank, samples = sum(mark.is_blank for mark in self._marked.board), len(self._marked.board)
        if 2 * (blank - sum(mark.is_blank for mark in self._marked.reference)) > samples:
            message = f"every class has the same score in {blank} of {count(samples, 'sample')}"
            yield Cause("output-zero", message, _FIND_THE_LAYER)

    def poor_reference(self) -> Iterator[Cause]:
        for metric, limit in self._max_drop.items():
            assert self._reference
            if (score := self._reference.overall[metric]) <= limit:
                message = f"the reference's {TITLES[metric]} is only {score:.4f}, so no drop could fail"
                yield Cause("bad-input", message, _CHECK_THE_INPUTS)
            elif metric in PLACES and metric not in self._expectation.min:
                yield from self._guesses(metric, self._reference)

    def _guesses(self, metric: ScoreName, reference: Scores) -> Iterator[Cause]:
        """The mean over the classes shows a model that always answers the commonest one."""
        classes = self._marked.evaluation.task.class_count
        if not classes or len(reference.by_class[metric]) < 2 or len(self._marked.reference) < _ENOUGH_TO_TELL:
            return
        score, guessing = mean_of_classes(reference.by_class)[metric], min(PLACES[metric] / classes, 1)
        if score < guessing + _HARDLY_BETTER * (1 - guessing):
            yield Cause(
                "bad-input",
                f"the reference's {TITLES[metric]} is {score:.4f} in the mean class, and guessing gives {guessing:.4f}",
                f"Check the order of the classes, in the set and in `labels`. {_CHECK_THE_INPUTS} If the set is "
                "really that hard, give a `min`.",
            )

    def too_low(self) -> Iterator[Cause]:
        for metric, floor in self._expectation.min.items():
            if (score := self._board.overall[metric]) < floor - _ROUNDING:
                remedy = f"{_CHECK_THE_INPUTS} Add `max_drop` to see whether the CPU does any better."
                if self._reference and (reference := self._reference.overall[metric]) < floor:
                    remedy = f"The reference gets only {reference:.4f} too. {_CHECK_THE_INPUTS}"
                elif self._reference:
                    remedy = f"The reference gets {reference:.4f}. {self._find_the_loss}"
                yield Cause("accuracy-low", f"{TITLES[metric]} is {score:.4f}, under the floor of {floor:g}", remedy)

    def dropped(self) -> Iterator[Cause]:
        for metric, limit in self._max_drop.items():
            if self._drops[metric].low > limit + _ROUNDING:
                yield Cause("accuracy-drop", f"{self._fall(metric)}, and the limit is {limit:g}", self._find_the_loss)

    def lost(self) -> Iterator[Cause]:
        for metric in self._max_drop:
            assert self._reference
            if lost := lost_classes(self._reference, self._board, metric):
                before, after = self._reference.by_class[metric], self._board.by_class[metric]
                each = [
                    f"'{self._names[index]}' from {before[index]:.2f} to {after[index]:.2f} "
                    f"({count(self._board.examples[index], 'example')})"
                    for index in lost[:_CLASSES_NAMED]
                ]
                more = f", and for {len(lost) - len(each)} more" if len(lost) > len(each) else ""
                message = f"most of {TITLES[metric]} was lost for {', '.join(each)}{more}"
                yield Cause("class-lost", message, self._find_the_loss)
                return

    def doubts(self) -> Iterator[str]:
        for metric, limit in self._max_drop.items():
            assert self._reference
            drop, reference, title = self._drops[metric], self._reference.overall[metric], TITLES[metric]
            if drop.low <= limit + _ROUNDING < drop.value:
                yield (
                    f"{self._fall(metric)}. With {count(len(self._marked.board), 'sample')}, the true drop may lie on "
                    f"either side of the limit of {limit:g}. Use more samples."
                )
            elif drop.high < -_FAR_BETTER:
                yield f"the reference's {title} is only {reference:.4f}, far below the board's. {_CHECK_THE_INPUTS}"

    def summary(self) -> str:
        scores = []
        for metric in self._asked:
            drop = self._drops.get(metric)
            against = f" (drop {drop.value:.4f}, 95% interval {drop.low:.4f} to {drop.high:.4f})" if drop else ""
            scores.append(f"{TITLES[metric]} {self._board.overall[metric]:.4f}{against}")
        return f"{', '.join(scores)} on {count(len(self._marked.board), 'sample')}"

    def context(self) -> Iterator[str]:
        if self._reference:
            yield f"The reference is {self._marked.reference_name}."
        if len(by_board := samples_by_board(self._marked)) > 1:
            shares = (f"{name} ran {len(numbers)}" for name, numbers in by_board.items())
            yield f"Boards shared the set: {', '.join(shares)}."

    def figures(self) -> dict[str, float]:
        scores = self._board.overall  # Those that were asked for come first, since a summary shows only one.
        figures: dict[str, float] = {str(metric): scores[metric] for metric in (*self._asked, *scores)}
        for metric, drop in self._drops.items():
            assert self._reference
            figures[f"{metric}_reference"] = self._reference.overall[metric]
            figures |= {f"{metric}_drop": drop.value, f"{metric}_drop_low": drop.low, f"{metric}_drop_high": drop.high}
        shares, samples = [share for share in self._marked.shares if share.numbers], len(self._marked.board)
        seconds = max(share.ended for share in shares) - min(share.began for share in shares)
        busy = sum(share.invoke_s for share in shares) / sum(share.ended - share.began for share in shares)
        speed = {"samples_per_s": samples / seconds, "invoke_share": busy}
        return figures | {"samples": samples, "boards": len(samples_by_board(self._marked))} | speed

    def class_scores(self) -> tuple[ClassScore, ...]:
        before = self._reference.by_class[self.metric] if self._reference else {}
        scores = self._board.by_class[self.metric]
        # A baseline knows a class by its name, and a set may use one twice, as ImageNet does with "crane".
        uses = Counter(self._names[index] for index in scores)
        names = {index: self._names[index] + f" ({index})" * (uses[self._names[index]] > 1) for index in scores}
        return tuple(
            ClassScore(names[index], self._board.examples[index], before.get(index), float(score))
            for index, score in scores.items()
        )

    def _fall(self, metric: ScoreName) -> str:
        drop, score = self._drops[metric], self._board.overall[metric]
        return (
            f"{TITLES[metric]} fell from the reference's {score + drop.value:.4f} to {score:.4f}: by {drop.value:.4f} "
            f"(95% interval {drop.low:.4f} to {drop.high:.4f})"
        )


def _as_text(scores: Sequence[ClassScore], metric: ScoreName) -> list[str]:
    """The classes that cost the most examples, so that a rare class with one miss does not crowd them out."""
    costliest = heapq.nlargest(
        _ROWS_IN_TEXT,
        scores,
        key=lambda each: ((1 if each.reference is None else each.reference) - each.score) * each.examples,
    )
    shown = class_table(TITLES[metric], costliest)
    more = [f"The release page has all {len(scores)} classes."] if len(scores) > _ROWS_IN_TEXT else []
    return [*table([shown.headings, *shown.rows]), *more]
