"""Gathers the Allure results of merged runs in one folder, so that the dashboard agrees with the release page."""

import json
import shutil
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from allure_commons.model2 import TestResult

from hil.release.entry import Run
from hil.release.kept_files import pictures_of
from hil.release.merge import Release
from hil.report.allure_results import FOLDER, ITEM_LABEL, AllureDescriber, as_json, item_key, never_ran, suites_by_soc
from hil.runner.result import Entry
from hil.suite import Subject
from hil.text import printable


def stage(release: Release, folder: Path, missing: Sequence[Subject] = ()) -> None:
    folder.mkdir()
    suites = suites_by_soc(release.entries)
    for subject in missing:
        unknown = never_ran(subject, suites.get(subject.soc, subject.soc))
        (folder / f"{uuid.uuid4()}-result.json").write_text(as_json(unknown))
    wanted: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for run, entry in release.kept:
        wanted[run.header.id][item_key(run.header.id, entry)].append(entry)
    answers = Counter(entries[0].item for items in wanted.values() for entries in items.values())
    for run in release.runs:
        found = _gather(run, folder)
        describer = AllureDescriber(run.header.id, folder, partial(pictures_of, run))
        for key, entries in wanted[run.header.id].items():
            test = found.get(key) or _rebuilt(entries, describer)
            if entries[0].result.board is None:
                test["labels"] = [label for label in test["labels"] if label["name"] != "parentSuite"]
                test["labels"].append(
                    {"name": "parentSuite", "value": printable(suites[entries[0].result.subject.soc])}
                )
            if flaky := next((entry for entry in entries if entry.flaky), None):
                test["statusDetails"] |= {"flaky": True, "message": printable(flaky.result.verdict.summary)}
            if answers[entries[0].item] > 1:  # or Allure would take one board's verdict for a retry of another's
                test["parameters"].append({"name": "answered by", "value": entries[0].board})
            (folder / f"{uuid.uuid4()}-result.json").write_text(json.dumps(test))


def _gather(run: Run, folder: Path) -> dict[str, dict[str, Any]]:
    """Copy what needs no choice, such as attachments and plain tests. Gives hil's results by item, the last of each."""
    own = run.header.alluredir is None
    source = Path(run.header.alluredir or run.folder / FOLDER)
    for path in (*source.glob("*-attachment.*"), *source.glob("*-container.json")):
        shutil.copyfile(path, folder / path.name)
    by_item = {}
    for path, test in sorted(_results(source), key=lambda pair: pair[1].get("start", 0)):
        if key := next((label["value"] for label in test.get("labels", ()) if label["name"] == ITEM_LABEL), None):
            by_item[key] = test
        elif own:  # a folder of the user's may hold other runs' tests too
            shutil.copyfile(path, folder / path.name)
    return by_item


def _results(source: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in source.glob("*-result.json"):
        try:
            yield path, dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            continue  # the record has the verdict all the same


def _rebuilt(entries: list[Entry], describer: AllureDescriber) -> dict[str, Any]:
    """Makes an Allure result again that was lost with its worker, or stayed on another machine."""
    first, last = entries[0].result, entries[-1].result
    test = TestResult(name=entries[0].item.rpartition("::")[2], uuid=str(uuid.uuid4()), fullName=entries[0].item)
    test.start, test.stop = round(first.started * 1000), round((last.started + last.duration_s) * 1000)
    describer.describe(test, entries)
    return dict(json.loads(as_json(test)))
