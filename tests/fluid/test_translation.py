"""What the translator must work out: LoDs, unknown dims, loops, and who depends on the batch."""

import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.fluid.writing import fill, op, var, write_model

import lodrt as lr
from lodrt import _core

ROWS = var("x", [-1, 2])
SEQUENCES = var("x", [-1, 1], lod_level=1)
PADDED = var("x", [-1, -1, 2])


@pytest.fixture
def run(tmp_path, device):
    def run(inputs, ops, feed, **options):
        return lr.load(write_model(tmp_path, inputs, ops, **options), device).run(feed)["out"]

    return run


def serve(runner, folder, samples):
    path = folder / "samples.jsonl"
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    return subprocess.run(
        [runner, folder, f"--input={path}"], capture_output=True, text=True, timeout=60
    )


def test_inputs_go_by_column_and_ids_are_scalars(tmp_path):
    inputs = [var("ids", [-1, 1], "int64", 1), var("weights", [-1, 1], lod_level=1)]
    model = lr.load(write_model(tmp_path, inputs, [], fetches=["weights", "ids"]))
    assert [(port.name, port.shape) for port in model.inputs] == [("ids", ()), ("weights", (1,))]
    assert [(port.name, port.shape) for port in model.outputs] == [("weights", (1,)), ("ids", ())]


def test_an_input_gets_the_lod_that_its_declaration_forgot(run):
    ops = [
        op("elementwise_mul", {"X": "x", "Y": "y"}, "product"),
        op("sequence_pool", "product", "out", pooltype="SUM"),
    ]
    feed = {"x": [[[1], [2]], []], "y": [[[3], [4]], []]}
    assert run([var("x", [-1, 1]), var("y", [-1, 1])], ops, feed).tolist() == [[11], [0]]


def test_attention_over_a_time_axis_that_the_run_decides(run, rng):
    ops = [
        op("shape", {"Input": "x"}, "shape"),
        op("slice", {"Input": "shape"}, "steps", axes=[0], starts=[1], ends=[2]),
        op("reshape2", "x", "flat", shape=[-1, 2]),
        op("mul", {"X": "flat", "Y": "w"}, "flat_scores"),
        fill("rest", -1, "int32"),
        op("reshape2", {"X": "flat_scores", "ShapeTensor": ["rest", "steps"]}, "scores"),
        op("softmax", "scores", "shares"),
        op("sequence_mask", {"X": "n", "MaxLenTensor": "steps"}, {"Y": "mask"}, out_dtype=5),
        op("elementwise_mul", {"X": "shares", "Y": "mask"}, "masked"),
        op("elementwise_mul", {"X": "x", "Y": "masked"}, "terms", axis=0),
        op("reduce_sum", "terms", "out", dim=[1]),
    ]
    x, w, n = np.float32(rng.normal(size=(3, 4, 2))), rng.normal(size=(2, 1)), np.array([4, 0, 2])
    got = run([PADDED, var("n", [-1], "int64")], ops, {"x": x, "n": n}, weights={"w": w})
    shares = np.exp(x @ w) / np.exp(x @ w).sum(1, keepdims=True)
    mask = np.arange(4) < n[:, None]
    assert_allclose(got, (x * shares * mask[..., None]).sum(1), atol=1e-6)


CUBE = np.arange(24, dtype="float32").reshape(4, 3, 2)


@pytest.mark.parametrize(
    ("dims", "operator", "expected"),
    [
        (
            [-1, 3, 2],
            op("slice", {"Input": "x"}, "out", axes=[0], starts=[1], ends=[-1]),
            CUBE[1:3],
        ),
        ([-1, 3, 2], op("split", "x", ["first", "out"], num=2), CUBE[2:]),
        ([-1, 3, 2], op("split", "x", ["first", "out"], sections=[1, -1]), CUBE[1:]),
        ([-1, 3, 2], op("reduce_max", "x", "out", dim=[0, 2]), CUBE.max((0, 2))),
        ([-1, 3, 2], op("reshape2", "x", "out", shape=[-1, 12]), CUBE.reshape(2, 12)),
        ([-1, 3, 2], op("reshape2", "x", "out", shape=[3, 8]), CUBE.reshape(3, 8)),
        ([-1, 3, 2], op("expand", "x", "out", expand_times=[2, 1, 1]), np.tile(CUBE, (2, 1, 1))),
        ([4, 3, 2], op("transpose2", "x", "out", axis=[2, 0, 1]), CUBE.transpose(2, 0, 1)),
        ([4, 3, 2], op("transpose2", "x", "out", axis=[1, 0, 2]), CUBE.transpose(1, 0, 2)),
        ([-1, -1, 2], op("shape", {"Input": "x"}, "out"), CUBE.shape),
        ([-1, -1, 2], op("reduce_mean", "x", "out", dim=[1]), CUBE.mean(1)),
        ([-1, -1, 2], op("mean", "x", "out"), [CUBE.mean()]),
        (
            [-1, -1, 2],
            op("slice", {"Input": "x"}, "out", axes=[1], starts=[-1], ends=[99], decrease_axis=[1]),
            CUBE[:, -1],
        ),
    ],
)
def test_operators_on_the_unknown_dims(dims, operator, expected, run):
    assert_allclose(run([var("x", dims)], [operator], {"x": CUBE}), expected)


def test_a_fixed_batch_size_is_checked(run):
    with pytest.raises(lr.Error, match="has 1 rows, but the program is written for exactly 3"):
        run([var("x", [3, 2])], [op("softmax", "x", "out", axis=0)], {"x": [[1, 2]]})


def recurrence(step):
    """What DynamicRNN writes for a `step` from "x_t" and "h" to "new"."""
    at = {"I": "i", "RankTable": "table"}
    before = [
        fill("i", 0),
        op("lod_rank_table", "x", "table"),
        op("max_sequence_len", {"RankTable": "table"}, "longest"),
        op("less_than", {"X": "i", "Y": "longest"}, "go"),
        op("lod_tensor_to_array", {"X": "x", "RankTable": "table"}, "steps"),
        op("sequence_pool", "x", "h0", pooltype="FIRST"),
        op("reorder_lod_tensor_by_rank", {"X": "h0", "RankTable": "table"}, "ranked"),
        op("write_to_array", {"X": "ranked", "I": "i"}, "states"),
        op("while", {"Condition": "go"}, {}, sub_block=1),
        op("array_to_lod_tensor", {"X": "results", "RankTable": "table"}, "out"),
    ]
    body = [
        op("read_from_array", {"X": "steps", "I": "i"}, "x_t"),
        op("read_from_array", {"X": "states", "I": "i"}, "all_h"),
        op("shrink_rnn_memory", {"X": "all_h", **at}, "h"),
        *step,
        op("write_to_array", {"X": "new", "I": "i"}, "results"),
        op("increment", "i", "i"),
        op("write_to_array", {"X": "new", "I": "i"}, "states"),
        op("less_than", {"X": "i", "Y": "longest"}, "go"),
    ]
    return before, body


STEPS = {
    "plain": ([op("sum", ["x_t", "h"], "new")], [[2], [], [4, 7]]),
    "reads_the_counter": (
        [op("cast", "i", "t", out_dtype=5), op("elementwise_add", {"X": "h", "Y": "t"}, "new")],
        [[1], [], [2, 3]],
    ),
    "mixes_sequences": (
        [op("mean", "x_t", "m"), op("elementwise_add", {"X": "h", "Y": "m"}, "new")],
        [[2.5], [], [3.5, 6.5]],
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_that_is_no_recurrence_runs_as_while(name, tmp_path, device):
    ops, body = recurrence(STEPS[name][0])
    model = lr.load(write_model(tmp_path, [SEQUENCES], ops, blocks=[body]), device)
    out = model.run({"x": [[[1]], [], [[2], [3]]]})["out"]
    assert out.tolist() == [[[value] for value in sequence] for sequence in STEPS[name][1]]
    assert ("while" in model.explain()) == (name != "plain")


def test_a_look_at_a_loops_counter_makes_it_a_while(run):
    ops, body = recurrence(STEPS["plain"][0])
    ops[-1] = op("assign", "i", "out")
    assert run([SEQUENCES], ops, {"x": [[[1], [2], [3]]]}, blocks=[body]).tolist() == [3]


def test_the_runner_gives_each_line_of_a_mixing_model_its_own_batch(runner, tmp_path):
    folder = write_model(tmp_path, [ROWS], [op("mean", "x", "out")])
    assert lr.load(folder).run({"x": [[1, 3], [5, 7]]})["out"].tolist() == [4]
    done = serve(runner, folder, [{"x": [1, 3]}, {"x": [5, 7]}])
    assert done.stdout == '{"out":[2.0]}\n{"out":[6.0]}\n'


@pytest.mark.parametrize(
    ("ops", "cause"),
    [
        ([op("concat", ["x", "x"], "out")], "has 2 entries for 1 samples"),
        ([op("slice", {"Input": "x"}, "out", axes=[0], starts=[1], ends=[2])], "has 0 entries"),
        ([fill("i", 0), op("write_to_array", {"X": "x", "I": "i"}, "out")], "is a tensor array"),
    ],
)
def test_the_runner_refuses_an_output_that_is_not_one_for_each_sample(ops, cause, runner, tmp_path):
    done = serve(runner, write_model(tmp_path, [ROWS], ops), [{"x": [1, 3]}])
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_type_inference_knows_shapes_and_survives_a_mistake():
    inference = _core.FluidTypeInference()
    inference.declare(var("ids", [-1, 1], "int64", 1))
    inference.declare(var("table", [5, 3], persistable=True))
    inference.append(op("lookup_table_v2", {"W": "table", "Ids": "ids"}, "x"))
    with pytest.raises(lr.Error, match=r'mul \(for "y"\)'):
        inference.append(op("mul", {"X": "x", "Y": "table"}, "y"))
    inference.append(op("sequence_pool", "x", "y"))
    assert inference.describe("x") == ("float32", [-1, 1, 3], 1)
    assert inference.describe("y") == ("float32", [-1, 1, 3], 0)


def test_simple_operators_that_no_record_has(run):
    statistics = {"Mean": [1, 2], "Variance": [4, 16], "Scale": [2, 3], "Bias": [0, 1]}
    norm = op("batch_norm", {"X": "x", **{k: k for k in statistics}}, {"Y": "out"}, epsilon=0.0)
    assert_allclose(run([ROWS], [norm], {"x": [[3, 6]]}, weights=statistics), [[2, 4]])

    loss = op("sigmoid_cross_entropy_with_logits", {"X": "x", "Label": "y"}, "out")
    feed = {"x": [[0, 5]], "y": [[1, -100]]}
    assert_allclose(run([ROWS, var("y", [-1, 2])], [loss], feed), [[np.log(2), 0]], rtol=1e-6)

    score = op("accuracy", {"Indices": "x", "Label": "y"}, {"Accuracy": "out"})
    inputs = [var("x", [-1, 2], "int64"), var("y", [-1, 1], "int64")]
    assert run(inputs, [score], {"x": [[0, 1], [2, 3]], "y": [1, 1]}).tolist() == [0.5]

    quotient = op("elementwise_div", {"X": "x", "Y": "y"}, "out")
    assert run(inputs, [quotient], {"x": [[7, -7]], "y": [2]}).tolist() == [[3, -3]]

    pick = op("gather", {"X": "x", "Index": "y"}, "out")
    assert run(inputs, [pick], {"x": [[0, 1], [2, 3]], "y": [1, 1]}).tolist() == [[2, 3], [2, 3]]

    piece = op("sequence_slice", {"X": "x", "Offset": "y", "Length": "y"}, "out")
    feed = {"x": [[[1], [2], [3]], [[4]]], "y": [1, 0]}
    assert run([SEQUENCES, inputs[1]], [piece], feed).tolist() == [[[2]], []]


def test_an_array_may_be_first_written_inside_a_loop_and_past_its_end(run):
    less = op("less_than", {"X": "i", "Y": "limit"}, "go")
    body = [
        op("increment", "i", "i"),
        op("scale", "x", "x", scale=2.0),
        op("write_to_array", {"X": "x", "I": "i"}, "out"),
        less,
    ]
    ops = [fill("i", 0), fill("limit", 2), less, op("while", {"Condition": "go"}, {}, sub_block=1)]
    array = run([ROWS], ops, {"x": [[1, 2]]}, blocks=[body])
    assert [element.tolist() for element in array[1:]] == [[[2, 4]], [[4, 8]]]


def test_softmax_raises_scores_to_within_64_of_the_largest(run):
    inputs, feed = [ROWS, var("y", [-1, 1], "int64")], {"x": [[0, -500]], "y": [1]}
    apart = [op("softmax", "x", "p"), op("cross_entropy2", {"X": "p", "Label": "y"}, {"Y": "out"})]
    fused = [op("softmax_with_cross_entropy", {"Logits": "x", "Label": "y"}, {"Loss": "out"})]
    for ops in (apart, fused):
        assert_allclose(run(inputs, ops, feed), [[64]], rtol=1e-6)

    program = lr.Program()
    fed, (loss,) = _core.translate_fluid(program._native, [(-1, inputs, fused)], ["out"], False)
    with program:
        gradient = lr.gradients(lr.Variable(program, loss[0]), [lr.Variable(program, fed["x"][0])])
    (got,) = lr.Executor().run(program, {**feed, "y": [[1]]}, gradient)
    assert_allclose(got, [[1, -1]])
