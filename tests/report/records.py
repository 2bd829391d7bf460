"""Run records made by hand. Only these ever claim a real i.MX 95: no board is mislabelled to get one."""

import itertools
from dataclasses import replace

from fixtures.models import model_path
from hil.checks import Change
from hil.checks.placement import off_accelerator
from hil.checks.verdict import ClassScore, Verdict
from hil.diagnosis.cause import Cause
from hil.inputs.models import model_of
from hil.protocol.board import BoardInfo, Fingerprint
from hil.protocol.evidence import EngineInfo, Evidence
from hil.protocol.files import Blob
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement
from hil.release.entry import Header, PytestOutcome
from hil.release.recorder import Recorder
from hil.runner.finish import finish
from hil.runner.result import Entry, Result
from hil.suite import Subject

SUITE = "test_models.yaml"
CHECKS = ("ops_resolved", "delegation", "parity")
MODEL = Blob.of_file(model_path("classifier_int8"))
FINGERPRINT = Fingerprint("constructed", bsp="6.6", cores=4, hashes={"firmware:npu": "a" * 64})
REAL = BoardInfo("evk-a", "imx95", identified=True, fingerprint=FINGERPRINT)
SIBLING = replace(REAL, name="evk-b")
SIMULATED = replace(REAL, name="sim", simulated=True)
HOSTILE = (
    '</script><img src=x onerror="window.owned=1"><b id="owned">\x1b[2J\x00\u202e]]>[a](//x.example) `|@all \udc80'
)
_FIGURES = {
    "delegation": {"share": 1.0, "nodes": 9, "partitions": 1},
    "parity": {"max_steps": 1, "max_abs": 0.004, "min_cosine": 0.99999},
    "latency": {"median_ms": 10.0, "median_low_ms": 9.9, "median_high_ms": 10.1},
}
_CLOCK = itertools.count(1_700_000_000)


def subject(check="parity", case="net", soc="imx95"):
    return Subject(SUITE, case, soc, soc, check)


def placement(on_cpu=(), model=MODEL):
    operators = model_of(model).subgraphs[0].operators
    taken = tuple(op.index for op in operators if op.index not in on_cpu)
    rest = tuple(CpuNode(index, operators[index].name) for index in on_cpu)
    return Placement(len(operators), (DelegatedNodes("npu", "Npu", taken, 1),), rest)


def entry(check="parity", outcome="pass", *, case="net", soc="imx95", board=REAL, figures=None, **more):
    """`more` holds `on_cpu`, `model`, `invoke_ms`, `text` for every free text, and any field of a Result."""
    model, text = more.pop("model", MODEL), more.pop("text", f"{check}: {outcome}")
    job = Job(model, (), (DelegateSpec("npu"),))
    placed = placement(more.pop("on_cpu", ()), model)
    evidence = Evidence(engine=EngineInfo("c", "2.17.1", "lib.so"), placement=placed, log=text, board=board)
    evidence = replace(evidence, invoke_ms=more.pop("invoke_ms", ()))
    causes = (Cause("output-mismatch", text, f"{text}: mend it", (text,)),) if outcome == "fail" else ()
    verdict = Verdict(outcome, text, causes, (text,), _FIGURES.get(check, {}) if figures is None else figures)
    verdict = replace(verdict, reference=more.pop("reference", ()))
    result = replace(Result(subject(check, case, soc), verdict, 1.7e9, 1.0, board, model, job, evidence), **more)
    item = f"{SUITE}::{result.subject.name}"
    return Entry(item, result, off_accelerator(job, placed, model_of(model)), met_expectation=outcome == "pass")


def scored(outcome="pass", reference=None, **scores):
    """A result of `accuracy`, with ten examples of each class."""
    made = entry("accuracy", outcome, figures={"top1": sum(scores.values()) / len(scores), "samples": 10 * len(scores)})
    by_class = tuple(ClassScore(name, 10, reference and reference[name], score) for name, score in scores.items())
    return replace(made, result=replace(made.result, verdict=replace(made.result.verdict, by_class={"top1": by_class})))


def judged(baselines, *entries):
    """The first entry as the runner would finish it. The next stands for a second run."""
    return finish(entries[0].item, iter([one.result for one in entries + entries[:1]]).__next__, baselines)


def passing(case="net", soc="imx95", **keys):
    return [entry(check, case=case, soc=soc, **keys) for check in CHECKS]


def write_suite(root, cases=("net",), socs=("imx95",), name=SUITE):
    targets = ", ".join(f"{soc}: {{delegates: [npu]}}" for soc in socs)
    lines = [f"  {case}: {{model: net.tflite, targets: {{{targets}}}}}" for case in cases]
    (root / name).write_text("\n".join(["version: 1", "cases:", *lines, ""]))


def write_run(root, entries, **header):
    """Each is later than the one before. Unless told otherwise, it planned what it ran."""
    started = float(next(_CLOCK))
    plan = tuple(one.result.subject for one in entries)
    fields = {"started": started, "finished": started + 1, "root": str(root), "suite_paths": (".",), "plan": plan}
    fields["account"] = PytestOutcome(0)
    folder = root / "reports" / f"run-{started:.0f}"
    recorder = Recorder(folder, Header(folder.name, **fields | header))
    for one in entries:
        recorder.append([one])
    recorder.close()
    return folder


def hostile_run(root):
    board = replace(SIMULATED, name=HOSTILE, fingerprint=replace(FINGERPRINT, bsp=HOSTILE))
    failed = entry("delegation", "fail", case=HOSTILE, board=board, text=HOSTILE, lab_faults=(HOSTILE,))
    known = entry(outcome="fail", board=board, text=HOSTILE, known_failure=HOSTILE)
    return write_run(root, [replace(failed, change=Change("regressed", HOSTILE, HOSTILE)), known], label=HOSTILE)
