"""`contention`, `startup` and `energy` on an arm64 kernel, under the board's own small Python."""

from fixtures import standins
from tests.support.product_cases import CHECKS, assert_measured, healthy
from tests.support.virtual_board import inventory_entry, results


def test_a_healthy_case_is_measured(virtual_board, project):
    virtual_board.shell("mkdir -p /tmp/sensor && echo 1000000 > /tmp/sensor/power1_input")
    vx = {"path": {"push": standins.build("vx", "aarch64")}}
    project.boards(
        virtual=inventory_entry(virtual_board, soc="imx8mp", delegates={"vx": vx}, meter={"hwmon": "/tmp/sensor"})
    )
    project.suite(healthy=healthy("/tmp/sensor/power1_input", window_s=0.6))
    project.pytest("-m", CHECKS, timeout=800)
    assert_measured(results(project))
