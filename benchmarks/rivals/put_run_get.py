"""A pytest file that does put, run and get for each case, on one open connection."""

import json
import os
import shlex
import socket
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from fabric import Connection
from numpy.typing import NDArray

from benchmarks.rivals import infer

SETTINGS = json.loads(os.environ["PUT_RUN_GET"])


@pytest.fixture(scope="session")
def board() -> Iterator[Any]:
    ssh = SETTINGS["ssh"]
    keys = {"key_filename": ssh["key"], "look_for_keys": False, "allow_agent": False}
    with Connection(ssh["host"], ssh["user"], ssh["port"], connect_kwargs=keys) as connection:
        connection.put(infer.__file__, "infer.py")
        connection.transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, SETTINGS["no_delay"])
        yield connection


@cache
def inputs_and_reference(model: str, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    details = Interpreter(model).get_input_details()[0]
    inputs = np.random.default_rng(seed).uniform(0, 127, (4, *details["shape"])).astype(details["dtype"])
    return inputs, infer.infer(model, inputs)


@pytest.mark.parametrize(("model", "seed"), SETTINGS["cases"])
def test_case(board: Any, model: str, seed: int, tmp_path: Path) -> None:
    inputs, reference = inputs_and_reference(model, seed)
    np.save(tmp_path / "inputs.npy", inputs)
    board.put(model, "model.tflite")
    board.put(str(tmp_path / "inputs.npy"), "inputs.npy")
    board.run(
        f"{shlex.quote(SETTINGS['python'])} infer.py model.tflite inputs.npy outputs.npy", hide=True, in_stream=False
    )
    board.get("outputs.npy", str(tmp_path / "outputs.npy"))
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), reference, atol=1e-4)
