"""python infer.py MODEL INPUTS.npy OUTPUTS.npy"""

import sys
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray


def infer(model: str, inputs: NDArray[Any]) -> NDArray[Any]:
    interpreter = Interpreter(model)
    interpreter.allocate_tensors()
    outputs = []
    for sample in inputs:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return np.stack(outputs)


if __name__ == "__main__":
    np.save(sys.argv[3], infer(sys.argv[1], np.load(sys.argv[2])))
