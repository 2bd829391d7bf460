"""Converts the JSON of a version 1 record to the current format as it is loaded. No other module knows version 1.

A version 1 record may lack `account` and `used`, and then holds only the hashes of suites and models.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from hil.checks.accuracy.expectation import TITLES
from hil.config.reading import NOTHING, joined
from hil.release.entry import UNNAMED
from hil.release.file_names import files_of_test

JsonObject = Mapping[str, Any]
_EMPTY_LISTING = hashlib.sha256(b"[]").hexdigest()
_PINNED = re.compile(r"@([^@\[\]]+?)(?:-.*\]|\])?$")


def upgraded_header(header: JsonObject) -> JsonObject:
    if header["version"] > 1:
        return header
    if (account := header.get("account")) is None:
        # Assume a clean exit, because the plan still shows which results are missing. The exception is an unfinished
        # --hil-each-board run, whose plan does not say which boards had yet to run.
        is_cut_short = header.get("each_board") and header.get("finished") is None
        return {**header, "account": {"exit_status": None if is_cut_short else 0}}
    listed = account.get("listed", {})
    listings = {pattern: NOTHING if digest == _EMPTY_LISTING else digest for pattern, digest in listed.items()}
    return {**header, "account": {**account, "read": {"content": account.get("read", {}), "listing": listings}}}


def upgraded_entry(entry: JsonObject, header: JsonObject) -> JsonObject:
    """Convert one entry. `header` is the run's header as stored, before `upgraded_header`."""
    if header["version"] > 1:
        return entry
    result = entry["result"]
    board, suite = (result.get("board") or {}).get("name", ""), result["subject"]["suite"]
    manifest = _manifest(result["used"], board) if result.get("used") else {}
    files = manifest.get("files", {"content": entry.get("models", {})})
    manifest["files"] = joined(files, _files_of_suite(suite, header))
    upgraded = {**entry, "result": {**result, "manifest": manifest}}
    if result["subject"]["check"] == "accuracy" and result["verdict"].get("kept"):
        upgraded["result"]["verdict"] = _with_scores_by_class(result["verdict"])
    if (change := entry.get("change")) and change.get("text", "").startswith("far slower"):
        upgraded["change"] = {**change, "retimed": True}
    if tensors := entry.get("tensors"):
        upgraded["tensors"] = dict(zip(("outputs", "reference"), tensors, strict=True))
    if header.get("each_board") and "pinned_to" not in entry:
        # Such a record names the board that was asked for only in the item's id.
        asked = _PINNED.search(entry["item"])
        upgraded["pinned_to"] = board or (asked[1] if asked else "")
    return upgraded


def _with_scores_by_class(verdict: JsonObject) -> JsonObject:
    """They were kept only to be drawn, under the title of their figure."""
    figure = next(name for name, title in TITLES.items() if title == verdict["kept"]["metric"])
    keys = ("name", "examples", "reference", "score")
    scores = [dict(zip(keys, row, strict=True)) for row in verdict["kept"]["classes"]]
    return {**verdict, "by_class": {figure: scores}}


def _manifest(used: JsonObject, board: str) -> dict[str, Any]:
    files = used.get("files", {})
    paths = {key: file["path"] for key, file in files.items() if file["path"]}
    of_board = {key: path for key, path in paths.items() if key.startswith("board.")}
    on_board = {
        "case": {"sha256": used["settings"], "paths": {key: paths[key] for key in paths if key not in of_board}},
        "software": {"sha256": used["board"], "paths": of_board},
        "delegates": used["chain"],
    }
    contents = {file["path"]: file["sha256"] or NOTHING for file in files.values() if file["path"]}
    # Version 1 has one hash for all the samples of a labelled set, and not their names.
    samples = {"content": {"its samples": UNNAMED}} if len(paths) < len(files) else {}
    return {
        "boards": {board: on_board},
        "files": {"content": contents},
        "labelled_set": samples,
        "code": used.get("code", ""),
    }


def _files_of_suite(suite: str, header: JsonObject) -> JsonObject:
    sha256, conftests = header.get("sources", {}).get(suite), header.get("conftests", {})
    if header.get("account") is None:
        return {"content": {suite: sha256} if sha256 else {}}
    return files_of_test(suite, sha256, conftests) if suite.endswith(".py") else {}
