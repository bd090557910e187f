"""Saves each case as an inference model, with the results that Paddle gets from the saved files.

Run it through record.sh. Arguments choose cases by name. The scripts are always recorded.
"""

import json
import shutil
import sys
import warnings
from pathlib import Path

import all_cases
import paddle.fluid as fluid
import scripts
from case import build, describe, set_weights
from paddle.fluid.proto import framework_pb2

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
BOOKKEEPING = ("op_role", "op_role_var", "op_namescope", "op_device", "use_mkldnn", "use_cudnn")
LAYOUTS = {
    "separate": {"model_filename": "__model__", "params_filename": None},
    "combined": {"model_filename": "__model__", "params_filename": "__params__"},
    "pdmodel": {"model_filename": "model.pdmodel", "params_filename": "model.pdiparams"},
}


def remove_attributes(path, names):
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for block in program.blocks:
        for op in block.ops:
            for attr in [attr for attr in op.attrs if attr.name in names]:
                op.attrs.remove(attr)
    path.write_bytes(program.SerializeToString())


def record(case, folder):
    built = build(case)
    files = dict(LAYOUTS[case.layout])
    parameters = built.main.global_block().all_parameters()
    if not parameters:
        files["params_filename"] = None
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.scope_guard(fluid.Scope()):
        executor.run(built.startup)
        set_weights(built.main)
        names, targets = list(built.inputs.declared), list(built.results.values())
        fluid.io.save_inference_model(str(folder), names, targets, executor, built.main, **files)
    # Call stacks name the folders of whoever recorded them. To keep the fixtures small, only the
    # few models in the other layouts keep the rest of Paddle's bookkeeping.
    bookkeeping = BOOKKEEPING if case.layout == "combined" else ()
    remove_attributes(folder / files["model_filename"], {"op_callstack", *bookkeeping})

    runs = []
    for batch in case.batches:
        with fluid.scope_guard(fluid.Scope()):
            program, _, targets = fluid.io.load_inference_model(str(folder), executor, **files)
            feed = built.inputs.feed(batch)
            described = {name: describe(value) for name, value in feed.items()}
            results = executor.run(program, feed, targets, return_numpy=False)
            runs.append({"feed": described, "fetch": [describe(result) for result in results]})
    expected = {
        "labels": list(built.results),
        "parameters": {parameter.name: list(parameter.shape) for parameter in parameters},
        "runs": runs,
    }
    write_json(folder / "expected.json", expected)


def write_json(path, value):
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main():
    warnings.filterwarnings("ignore", "no variable in your model|There are no operators")
    for name in sys.argv[1:] or all_cases.CASES:
        print(name, flush=True)
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
        record(all_cases.CASES[name], FIXTURES / name)
    results = {name: scripts.run(case) for name, case in scripts.SCRIPTS.items()}
    write_json(FIXTURES.parent / "script_results.json", results)


if __name__ == "__main__":
    main()
