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
def test_scores_add_up_to_one(board, delegate, camera_frame):  # conftest.py has `camera_frame`
    pixels = np.asarray(camera_frame.resize((32, 32)), np.int16)
    image = (pixels - 128).astype(np.int8)[np.newaxis]

    run = board.run(MODEL, delegates=[delegate], inputs=[image])

    assert run.placement.delegates[0].node_indices
    assert run.dequantised["scores"].sum() == pytest.approx(1, abs=0.05)
