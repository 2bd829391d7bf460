"""hil.runtime.compat beside the real tflite_runtime and ai_edge_litert."""

import json
import shutil
import sys

import numpy as np
import pytest

from fixtures import standins, tools
from fixtures.models import model_path
from hil.runtime.compat import Interpreter, OpResolverType, load_delegate
from tests.runtime import models
from tests.runtime.jobs import C_LIBRARIES, ROOT
from tests.runtime.side_by_side import PROGRAMS

LIBRARIES = ("wheel", *C_LIBRARIES)


def path_of(library):
    return library if library == "wheel" else str(tools.c_library(library))


@pytest.fixture(scope="module", params=["tflite_runtime", "ai_edge_litert"])
def results(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compat")
    for name in ("add_one", "sparse_add", "gather_strings", "running_sum", "two_signatures"):
        (folder / f"{name}.tflite").write_bytes(getattr(models, name)())
    for name in ("classifier_int8", "classifier_float16", "classifier_neutron"):
        shutil.copy(model_path(name), folder)
    python = tools.tflite_runtime_python() if request.param == "tflite_runtime" else sys.executable
    arguments = (request.param, folder, standins.build("neutron"), folder / "results.json", *map(path_of, LIBRARIES))
    tools.run(python, "-m", "tests.runtime.side_by_side", *arguments, cwd=ROOT)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("program", [program.__name__ for program in PROGRAMS])
def test_a_program_gives_the_same_under_either_import(results, program):
    theirs = results["theirs"][program]
    assert not str(theirs).startswith("raised")
    for library in LIBRARIES:
        ours = results[path_of(library)][program]
        if (library, program) == ("2.9.0", "signatures"):
            assert "does not export TfLiteInterpreterGetSignatureRunner" in ours
        else:
            assert ours == theirs, library


@pytest.mark.parametrize(
    ("resolver", "partitions"), [(OpResolverType.AUTO, 1), (OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, 0)]
)
def test_xnnpack_is_the_default(library_path, resolver, partitions):
    interpreter = Interpreter(
        model_content=models.add_one(), experimental_op_resolver_type=resolver, library_path=library_path
    )
    interpreter.allocate_tensors()
    assert len(interpreter._executor.ledger.plan(0).partitions) == partitions


def test_a_graph_that_the_default_xnnpack_cannot_take_still_runs():
    interpreter = Interpreter(model_content=models.dynamic_fill(), library_path=tools.c_library("2.9.0"))
    interpreter.allocate_tensors()
    for count in (2, 5000):
        interpreter.set_tensor(0, np.array([count], "int32"))
        interpreter.set_tensor(1, np.float32(1))
        interpreter.invoke()
        assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist() == [2] * count


def test_constants_cannot_be_written(library_path):
    interpreter = Interpreter(model_path("classifier_twin_float"), library_path=library_path)
    weights = interpreter.get_tensor(1)
    assert weights.any()
    assert not interpreter.tensor(1)().flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        interpreter.set_tensor(1, weights)


def test_a_plugin_that_refuses_is_a_value_error():
    with pytest.raises(ValueError, match="Failed to load delegate from"):
        load_delegate(standins.build("vx"), {"fault": "fail=create"})


def test_the_default_xnnpack_waits_for_a_view_that_a_static_delegate_made_possible(library_path):
    gpu = load_delegate(standins.build("qnn"), {"backend_type": "gpu", "fault": "nothing"})
    interpreter = Interpreter(model_content=models.add_one(), experimental_delegates=[gpu], library_path=library_path)
    held = interpreter.tensor(0)()
    with pytest.raises(RuntimeError, match="reference to internal data"):
        interpreter.allocate_tensors()
    assert not interpreter._executor.ledger.plan(0).partitions
    del held
    interpreter.allocate_tensors()
    assert interpreter._executor.ledger.plan(0).partitions
