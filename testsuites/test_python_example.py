"""What YAML cannot say goes in Python: the `board` fixture leases a board of the marked SoC."""

from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).parents[1] / "fixtures/models/classifier_int8.tflite"


@pytest.mark.parametrize(
    "delegate",
    [
        pytest.param("xnnpack", marks=pytest.mark.host),
        pytest.param("xnnpack", marks=pytest.mark.imx95, id="xnnpack-imx95"),
        pytest.param("vx", marks=pytest.mark.imx8mp),
        pytest.param("qnn", marks=pytest.mark.snapdragon),
    ],
)
def test_scores_add_up_to_one(board, delegate):
    image = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), dtype=np.int8)

    run = board.run(MODEL, delegates=[delegate], inputs=[image])

    (scores,) = run.outputs
    assert run.placement.delegates[0].node_indices
    assert ((scores.astype(float) + 128) / 256).sum() == pytest.approx(1, abs=0.05)
