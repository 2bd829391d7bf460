"""Programs written for tflite_runtime, run under it and under hil.runtime.compat, by the Python that has the wheel."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np


def plain(value):
    """Something that `==` can compare, with the types of arrays kept."""
    if isinstance(value, np.ndarray):
        return [value.dtype.kind if value.dtype.kind in "OS" else value.dtype.name, value.shape, value.tolist()]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if key != "block_size"}  # only in ai-edge-litert
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    return repr(value) if isinstance(value, (type, np.dtype)) else value


def infer(interpreter, seed=0):
    for details in interpreter.get_input_details():
        values = np.random.default_rng(seed).uniform(0, 100, details["shape"])
        interpreter.set_tensor(details["index"], values.astype(details["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def details(open_model, tflite):
    found = []
    for name in ("classifier_int8", "classifier_float16", "add_one", "sparse_add", "gather_strings"):
        interpreter = open_model(name)
        tensors = interpreter.get_tensor_details()
        weights = [interpreter.get_tensor(each["index"]) for each in tensors if each["name"] == "one"]
        named = [each for each in tensors if each["name"]]
        found.append([interpreter.get_input_details(), interpreter.get_output_details(), named, weights])
    assert any(len(each["quantization_parameters"]["scales"]) > 1 for each in found[0][2])
    assert any(each["sparsity_parameters"] for each in found[3][2])
    return found


def resizing(open_model, tflite):
    interpreter, results = open_model("add_one"), []
    for batch, strict in ((3, True), (1, False), (200, True)):
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [batch, 4], strict)
        interpreter.allocate_tensors()
        results += [infer(interpreter), infer(interpreter, 1), interpreter.get_output_details()]
    return results


def variables(open_model, tflite):
    interpreter = open_model("running_sum")
    interpreter.allocate_tensors()
    results = [infer(interpreter), infer(interpreter)]
    interpreter.reset_all_variables()
    return [*results, infer(interpreter)]


def strings(open_model, tflite):
    interpreter = open_model("gather_strings")
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.array(["a", "café", ""], object))
    interpreter.set_tensor(1, np.array([1, 2], "int32"))
    interpreter.invoke()
    return interpreter.get_tensor(2)


def signatures(open_model, tflite):
    interpreter = open_model("two_signatures")
    results = [interpreter.get_signature_list(), open_model("add_one").get_signature_list()]
    for key in ("sub", "add"):
        runner = interpreter.get_signature_runner(key)
        results += [runner(x=np.full((batch, 4), 7, "float32")) for batch in (2, 1)]
        results += [runner.get_input_details(), runner.get_output_details()]
    return results


def views(open_model, tflite):
    interpreter = open_model("add_one")
    interpreter.allocate_tensors()
    source, result = interpreter.tensor(0), interpreter.tensor(interpreter.get_output_details()[0]["index"])
    source().fill(4)
    interpreter.invoke()
    held = result()[0, :2]
    return [held.copy(), error_of(interpreter.invoke), error_of(interpreter.allocate_tensors)]


def delegates(open_model, tflite):
    neutron = tflite.load_delegate(sys.argv[3], {"level": 1})
    interpreter = open_model("classifier_neutron", experimental_delegates=[neutron], num_threads=2)
    del neutron
    interpreter.allocate_tensors()
    return infer(interpreter)[0].argmax().item()


def debugging(open_model, tflite):
    plain_kernels = {"experimental_op_resolver_type": tflite.OpResolverType.BUILTIN_REF}
    results = [open_model("classifier_int8")._get_ops_details()]
    for switch in (plain_kernels, {"experimental_preserve_all_tensors": True}):
        interpreter = tflite.Interpreter(str(Path(sys.argv[2], "classifier_int8.tflite")), **switch)
        interpreter.allocate_tensors()
        results.append(infer(interpreter))
    keys = ("index", "op_name", "inputs", "outputs")
    results[0] = [[op[key] for key in keys] for op in results[0]]
    return results, [interpreter.get_tensor(op[3][0]) for op in results[0]]


def default_xnnpack(open_model, tflite):
    """The last bits of a float model's answer tell XNNPACK from the plain kernels, of the same build."""
    own_build = {"library_path": "wheel"} if tflite.__name__.startswith("hil") else {}
    interpreter = tflite.Interpreter(str(Path(sys.argv[2], "classifier_float16.tflite")), **own_build)
    interpreter.allocate_tensors()
    return infer(interpreter)


def mistakes(open_model, tflite):
    interpreter = open_model("add_one")
    unallocated = [error_of(interpreter.invoke), error_of(interpreter.get_tensor, 0), error_of(infer, interpreter)]
    interpreter.allocate_tensors()
    infer(interpreter)
    return [
        *unallocated,
        error_of(interpreter.set_tensor, 0, np.zeros((1, 4), "float64")),
        error_of(interpreter.set_tensor, 0, np.zeros(4, "float32")),
        error_of(interpreter.get_tensor, 99),
        error_of(interpreter.resize_tensor_input, 0, [1, 5], True),
        error_of(interpreter.get_signature_runner),
        error_of(open_model("two_signatures").get_signature_runner),
        error_of(open_model("two_signatures").get_signature_runner("add"), z=np.zeros(1)),
        error_of(open_model("classifier_neutron").allocate_tensors),
        error_of(open_model, "missing"),
        error_of(open_model, "add_one", num_threads=0),
        error_of(tflite.Interpreter),
        error_of(tflite.Interpreter, model_content=b"not a model"),
        error_of(tflite.load_delegate, "/missing.so"),
    ]


def error_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Exception as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
    raise AssertionError(f"{function} raised nothing")


PROGRAMS = (details, resizing, variables, strings, signatures, views, delegates, debugging, default_xnnpack, mistakes)


def run_all(tflite, **fixed):
    def open_model(name, **keywords):
        return tflite.Interpreter(str(Path(sys.argv[2], f"{name}.tflite")), **keywords, **fixed)

    def attempt(program):
        try:
            return plain(program(open_model, tflite))
        except Exception as error:
            return f"raised {error!r}"

    return {program.__name__: attempt(program) for program in PROGRAMS}


if __name__ == "__main__":
    # Arguments: the wheel's package, the folder of models, the Neutron stand-in, the result's path, then libraries.
    from hil.runtime import compat

    results = {library: run_all(compat, library_path=library) for library in sys.argv[5:]}
    results["theirs"] = run_all(importlib.import_module(f"{sys.argv[1]}.interpreter"))
    Path(sys.argv[4]).write_text(json.dumps(results, default=repr))
