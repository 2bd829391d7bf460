"""`hil init` for several models, and `hil pin` on the run that follows."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import typer

from fixtures.models import FOLDER, model_path
from hil.checks.verdict import Verdict
from hil.cli import init, pin, schema
from hil.errors import UsageError
from hil.model import Model
from hil.release.merge import merge
from hil.release.pinning import SuiteEdit, write
from hil.release.pins import pins_of
from hil.release.runs import load_runs
from hil.suite import load_suite
from hil.suite.starter_files import source_of
from hil.surgery.graph import DraftGraph, options, serialize
from tests.support.project import Project, on_host, simulated

SUITE = "testsuites/test_models.yaml"


def call(command, *arguments, **keys):
    with pytest.raises(typer.Exit) as ended:
        command.command(*arguments, **keys)
    return ended.value.exit_code


def targets(project):
    return {f"{each.case}-{each.name}": each.settings(None) for each in load_suite(project.folder / SUITE).targets}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pinned"))
    project.boards(desk={"soc": "host", "local": True}, sim=simulated("imx95", "neutron"))
    (project.folder / "models").mkdir()
    for name in ("classifier_int8", "classifier_neutron"):
        shutil.copy(model_path(name), project.folder / "models")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        assert call(init, Path("models")) == 0
    run = project.pytest("-k", "delegation")
    assert (run.status, len(run.outcomes)) == (0, 2), run
    return project


@pytest.fixture
def ran(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    before = (finished.folder / SUITE).read_text()
    yield finished
    (finished.folder / SUITE).write_text(before)


def test_a_pinned_suite_keeps_every_line_and_passes(ran, tmp_path, capsys, monkeypatch):
    suite = ran.folder / SUITE
    before = suite.read_text()
    assert (call(pin, dry_run=True), suite.read_text()) == (0, before)
    assert "+          cpu_ops:" in capsys.readouterr().out
    assert call(pin) == 0
    lines = iter(suite.read_text().splitlines())
    assert all(line in lines for line in before.splitlines())
    expect = targets(ran)["classifier_int8-imx95"].expect
    assert (expect.delegation["neutron"].nodes, expect.delegation["neutron"].max_partitions) == (1, 1)
    assert "seen on a simulated board" in suite.read_text()
    again = Project(shutil.copytree(ran.folder, tmp_path / "copy"))
    assert again.pytest("-k", "delegation").status == 0
    monkeypatch.chdir(again.folder)
    assert (call(pin), (again.folder / SUITE).read_text()) == (0, suite.read_text())


def test_a_limit_that_a_variable_sets_is_left_alone(project, monkeypatch):
    limits = {"delegation": {"xnnpack": {"max_partitions": "${PARTS:-5}"}}}
    suite = project.suite({"expect": limits}, net=on_host())
    before = suite.read_text()
    assert project.pytest("-k", "delegation").status == 0
    monkeypatch.chdir(project.folder)
    assert (call(pin), suite.read_text()) == (1, before)


@pytest.mark.parametrize(
    ("compiled", "sources", "expected"),
    [
        ("dogs_int8_neutron", ["cats_int8"], None),
        ("net_v2_neutron", ["net_v1"], None),
        ("net_neutron", ["net_int8", "other"], "net_int8"),
        ("v2/net_neutron", ["v1/net", "v2/net"], "v2/net"),
    ],
)
def test_a_compiled_file_is_paired_only_with_a_source_of_its_name(compiled, sources, expected):
    source, converted = (Model.open(model_path(name)) for name in ("classifier_int8", "classifier_neutron"))
    found = source_of(Path(compiled), converted, dict.fromkeys(map(Path, sources), source))
    assert found == (expected and Path(expected))


def test_a_stale_result_is_not_pinned(ran, capsys):
    suite = ran.folder / SUITE
    edited = ran.write(SUITE, suite.read_text().replace("    targets:", "    threads: 2\n    targets:")).read_text()
    assert (call(pin), suite.read_text()) == (1, edited)
    assert capsys.readouterr().out.count("is stale") == 2


def test_a_simulated_result_does_not_speak_for_a_real_board(ran):
    real = ran.write("boards/real.yaml", {"boards": {"evk": {"soc": "imx95", "local": True}}})
    try:
        found = {each.name: each.refusal for each in pins_of(merge(load_runs([], ran.folder / "reports", None)), 25)}
    finally:
        real.unlink()
    assert "the real board evk serves it" in found["classifier_int8-imx95"]
    assert found["classifier_int8-host"] == ""


def with_latency(project, outcome="pass", flaky=False, **figures):
    """The host's pin, had its run also been timed."""
    release = merge(load_runs([], project.folder / "reports", None))
    run, entry = next(kept for kept in release.kept if kept[1].board == "desk")
    verdict = Verdict(outcome, "", figures={"median_ms": 8.0, "median_low_ms": 7.9, **figures})
    result = replace(entry.result, subject=replace(entry.result.subject, check="latency"), verdict=verdict)
    timed = replace(entry, result=result, flaky=flaky)
    return next(pins_of(replace(release, kept=((run, entry), (run, timed))), 25))


@pytest.mark.parametrize(
    ("old", "figures", "new"),
    [("", {}, 10), (50, {}, 10), (9, {}, None), (50, {"median_low_ms": 5}, None), (50, {"contention": 0.5}, None)],
)
def test_a_steady_timing_only_ever_tightens_the_limit(ran, old, figures, new):
    expect = f"    expect: {{latency: {{max_median_ms: {old} }}}}\n    targets:"
    ran.write(SUITE, (ran.folder / SUITE).read_text().replace("    targets:", expect))
    found = with_latency(ran, **figures)
    assert (found.refusal, found.expect.get("latency")) == ("", new and {"max_median_ms": new})


def test_a_failed_or_flaky_check_holds_back_its_target(ran):
    assert "latency did not pass" in with_latency(ran, "fail").refusal
    assert "latency is flaky" in with_latency(ran, "fail", flaky=True).refusal


def test_a_failed_write_changes_no_suite(tmp_path):
    first = tmp_path / "test_a.yaml"
    first.write_text("old")
    with pytest.raises(UsageError, match="nothing was pinned"):
        write([SuiteEdit(first, b"", "old", "new"), SuiteEdit(tmp_path / "gone/test_b.yaml", "utf-8", "old", "new")])
    assert (first.read_text(), list(tmp_path.iterdir())) == ("old", [first])


def test_photos_go_to_the_models_that_take_pictures(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    graph = DraftGraph()
    sound = graph.input("spectrogram", "float32", (1, 49, 10, 1))
    graph.op("ADD", [sound, sound], [graph.output("y", "float32", sound.shape)], options("Add"))
    (project.folder / "words.tflite").write_bytes(serialize(graph))
    project.boards(a={"soc": "imx8mp", "local": True}, b={"soc": "imx95", "local": True})
    first, *others = sorted((FOLDER / "pictures").iterdir())
    given = [model_path("squares_neutron"), project.folder / "words.tflite", *others]
    assert call(init, model_path("squares"), inputs=[first], expanded=given) == 0
    found = targets(project)
    assert list(found) == ["squares-imx8mp", "squares-imx95", "words-imx8mp", "words-imx95"]
    assert (len(found["squares-imx8mp"].inputs.files["*"]), found["words-imx8mp"].inputs.files) == (3, {})
    assert found["squares-imx95"].model == model_path("squares_neutron")
    project.write(SUITE, "mine")
    with pytest.raises(UsageError, match="already exists"):
        init.command(model_path("squares"), inputs=[first], expanded=given)
    assert (project.folder / SUITE).read_text() == "mine"


def test_a_new_suite_names_a_schema_beside_it(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    call(init, model_path("classifier_int8"))
    file = project.folder / "testsuites/test_classifier_int8.yaml"
    beside = file.with_name(file.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema="))
    capsys.readouterr()
    schema.command("suite")
    assert capsys.readouterr().out == beside.read_text()
    assert "max_median_ms" in beside.read_text()
    schema.command("inventory")
    assert set(json.loads(capsys.readouterr().out)["properties"]) == {"version", "profiles", "boards"}
