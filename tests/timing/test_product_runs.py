"""`contention`, `startup` and `energy` through pytest, with the stand-ins' shared queue, caches and power."""

from contextlib import closing
from xml.etree import ElementTree

import pytest

from fixtures.models import model_path
from hil.checks import Recorded
from hil.checks.registry import CHECKS as REGISTRY
from tests.support.product_cases import CHECKS, assert_measured, beside, healthy, on_vx
from tests.support.project import Project, simulated
from tests.support.sshd import Sshd
from tests.support.virtual_board import results

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

OTHER, ONCE = model_path("healthy_source"), {"starts": 1}


def own_vx(fault, **keys):
    """The other model, on a stand-in that has a fault of its own."""
    return {"model": OTHER, "delegates": [{"name": "vx", "options": {"fault": fault}}], **keys}


FAULTS = {
    "crosstalk": (on_vx("sleep=5,crosstalk", contention=beside(OTHER)), "models-interfere", "ran together"),
    "idle": (on_vx("", contention=beside(own_vx("nothing"))), "nothing-delegated", "of healthy_source"),
    "dies": (on_vx("", contention=beside(own_vx("after=9,segfault"))), "crash", "healthy_source.tflite, from `with`"),
    "fails": (on_vx("", contention=beside(own_vx("fail"))), "delegate-failed", "In healthy_source.tflite"),
    "for_neutron": (on_vx("", contention=beside(model_path("classifier_neutron"))), "bad-input", "Neutron NPU"),
    "stale": (on_vx("stale-cache", startup=ONCE), "cache-mismatch", "answers differently"),
    "recompiles": (on_vx("ignore-cache", startup=ONCE), "cache-unused", "written anew"),
    "never_writes": (
        on_vx("", {"VIV_VX_ENABLE_CACHE_GRAPH_BINARY": "1"}, "vx", startup=ONCE),
        "cache-unused",
        "wrote nothing",
    ),
    "greedy": (
        on_vx("reload-leak-memory=60000", delegate="vx", startup=ONCE | {"max_memory_mb": 50}),
        "too-much-memory",
        "limit 50 MB",
    ),
    "stuck": (on_vx("", energy={"window_s": 0.3}), "bad-meter", "the meter cannot be used"),
}


def power_file(folder):
    (file := folder / "power1_input").write_text("1000000\n")
    return file


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("product"))) as project:
        # Only one of the two boards has a meter, and `energy` finds it.
        metered = simulated("imx8mp", "vx", meter={"hwmon": str(project.folder)})
        project.boards(a=simulated("imx8mp", "vx"), b=metered)
        cases = {name: case for name, (case, *_) in FAULTS.items()}
        cases["soak"] = on_vx("", stability={"runs": 40, "reloads": 0, "cpu_load": False})
        project.suite(healthy=healthy(power_file(project.folder)), **cases)
        project.pytest("-m", f"{CHECKS} or stability", timeout=550)
        return results(project)


def test_a_healthy_case_is_measured(local):
    assert_measured(local)


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_has_its_cause(local, name):
    case, code, words = FAULTS[name]
    verdict = local[f"{name}-imx8mp-{next(iter(case['expect']))}"].verdict
    assert (verdict.outcome, verdict.causes[0].code) == ("lab-fault" if name == "stuck" else "fail", code), verdict
    assert words in verdict.summary


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ("healthy-imx8mp-contention", "healthy_source together"),
        ("healthy-imx8mp-startup", "apply vx"),
        ("healthy-imx8mp-energy", "mean while idle"),
        ("soak-imx8mp-stability", "memory, MiB"),
    ],
)
def test_pictures_are_drawn_from_the_record(local, item, words):
    result = local[item]
    pictures = REGISTRY[result.subject.check].pictures(
        Recorded(result.verdict, result.job, result.evidence, "simulated")
    )
    texts = ["".join(ElementTree.fromstring(picture.svg).itertext()) for picture in pictures]
    assert words in texts[0]
    assert all("SIMULATED" in text for text in texts)


def test_over_ssh_with_a_meter_on_the_host(project, tmp_path):
    file = power_file(tmp_path)
    meter = {"command": f"echo watts; while read microwatts < {file}; do echo $microwatts uW; sleep 0.01; done"}
    with Sshd(tmp_path / "sshd") as sshd:
        project.boards(a=simulated("imx8mp", "vx", meter=meter, **sshd.board("a")))
        project.suite(healthy=healthy(file, window_s=1))
        project.pytest("-m", CHECKS, timeout=550)
    assert_measured(results(project))


def test_a_board_without_a_meter_fails(project):
    project.boards(a=simulated("imx8mp", "vx"))
    project.suite(net=on_vx("", energy={}))
    run = project.pytest("-m", "energy")
    assert (run.status, "has no power meter" in run.messages["net-imx8mp-energy"]) == (1, True)
