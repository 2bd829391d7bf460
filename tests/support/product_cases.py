"""A healthy case for `contention`, `startup` and `energy`, and what its results must show on any board."""

from fixtures.models import model_path

CHECKS = "contention or startup or energy"
CACHED_VX = {"name": "vx", "options": {"allowed_cache_mode": True}}
SLEEP_MS, COMPILE_MS = 20, 400


def on_vx(fault, env=(), delegate=CACHED_VX, **expect):
    return {
        "model": model_path("classifier_int8"),
        "delegates": [delegate],
        "env": {"STANDIN_FAULT": fault, **dict(env)},
        "expect": expect,
        "targets": {"imx8mp": {}},
    }


def beside(*others, **keys):
    return {"with": list(others), "runs": 12, "duration_s": 0, **keys}


def healthy(power_file, window_s=0.5):
    """Its limits are too wide for a loaded machine to matter."""
    return on_vx(
        f"sleep={SLEEP_MS},compile={COMPILE_MS}",
        {"STANDIN_POWER_FILE": str(power_file)},
        contention=beside(model_path("healthy_source"), model_path("classifier_int8"), max_slowdown=10_000),
        startup={"starts": 1, "max_cold_ms": 600_000, "max_memory_mb": 200},
        energy={"window_s": window_s, "max_mj": 100_000},
    )


def assert_measured(results, case="healthy"):
    """The stand-in's sleeps are floors that no load can lower."""
    contention, startup, energy = (results[f"{case}-imx8mp-{check}"] for check in CHECKS.split(" or "))
    assert [each.verdict.outcome for each in (contention, startup, energy)] == ["pass"] * 3, [
        each.verdict for each in (contention, startup, energy)
    ]
    figures = contention.verdict.figures
    assert min(figures["alone_ms"], figures["together_ms"] / 1.5, figures["with2_together_ms"] / 1.5) >= SLEEP_MS
    assert min(figures["overlap"], figures["with1_overlap"]) > 0.5
    cold = dict(startup.verdict.kept["cold"])
    assert list(cold) == ["load runtime", "load model", "apply vx", "allocate", "first invoke"]
    assert startup.verdict.figures["cold_ms"] >= cold["first invoke"] >= COMPILE_MS
    assert 1 < startup.verdict.figures["memory_mb"] < 200
    assert "1 file, read by the warm start" in "".join(startup.verdict.details)
    figures = energy.verdict.figures
    assert (figures["idle_w"], figures["peak_w"]) == (1, 3)
    # The stand-in draws 2 W more than at idle while it sleeps.
    assert figures["mj"] > 2 * SLEEP_MS / 3
