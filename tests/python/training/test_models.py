import re
import runpy
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from tests.support.paths import ROOT

import lodrt as lr

VOCABULARY, TAGS = ["<unk>", "a", "cat"], ["DET", "NOUN"]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1, symbols=VOCABULARY, unknown="<unk>")
        tags = lr.data("tags", dtype="int64", lod_level=1, symbols=TAGS)
        x = lr.nn.Embedding(len(VOCABULARY), 128)(words)
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t = rnn.step_input(x)
            h = rnn.memory(shape=[128])
            h_next = lr.tanh(lr.nn.Linear(128)(lr.concat([x_t, h])))
            rnn.update_memory(h, h_next)
            rnn.output(h_next)
        scores = lr.nn.Linear(len(TAGS))(rnn())
        loss = lr.mean(lr.cross_entropy(scores, tags))
        update = lr.optim.Adam(1e-3, clip=lr.optim.ClipByGlobalNorm(5.0)).minimize(loss)
        best = lr.argmax(scores, symbols=TAGS)

    exe = lr.Executor("cpu", seed=0)
    feed = {"words": [["a", "cat"], []], "tags": [["DET", "NOUN"], []]}
    losses = [exe.run(program, feed=feed, fetch=[loss, update])[0] for _ in range(20)]
    assert losses[-1] < losses[0] / 10
    path = tmp_path_factory.mktemp("tagger") / "tagger.lodrt"
    lr.save(path, program, exe, fetch={"tags": best})
    return path, program, exe, loss


def test_a_trained_tagger_runs_from_python_and_from_the_runner(tagger, runner):
    path = tagger[0]
    assert lr.load(path).run({"words": [["a", "cat"], []]})["tags"].tolist() == [TAGS, []]
    line = '{"words": ["a", "cat"]}'
    # With no environment, the runner has only its own relative path to the library.
    output = subprocess.check_output([runner, path], input=line, text=True, env={})
    assert output == '{"tags":["DET","NOUN"]}\n'
    assert runner.read_bytes().startswith(b"\x7fELF")


def test_a_model_describes_its_inputs_and_outputs(tagger):
    model = lr.load(str(tagger[0]))
    (words,), (tags,) = model.inputs, model.outputs
    assert (words.name, words.dtype, words.shape, words.depth) == ("words", "int64", (), 1)
    assert (words.symbols, words.unknown, words.source) == (VOCABULARY, "<unk>", "words")
    assert (tags.name, tags.depth, tags.symbols) == ("tags", 1, TAGS)
    with pytest.raises(KeyError, match="'word', which no input reads"):
        model.run({"word": [["a"]]})


def test_the_safetensors_package_reads_the_weights(tagger):
    path, _, exe, _ = tagger
    weights = safetensors.numpy.load_file(path)
    del weights["lodrt.program"]
    assert len(weights) == 5
    np.testing.assert_equal(weights, {name: exe.state_dict()[name] for name in weights})


def test_every_kind_of_output_comes_back_in_its_own_type(tmp_path):
    with lr.Program() as program:
        x = lr.data("x", [2], lod_level=1)
        label = lr.argmax(lr.sequence_pool(x, "sum"), symbols=["left", "right"])
        fetch = {"rows": "x", "label": label, "order": lr.lod_rank_table(x)}
    lr.save(tmp_path / "modèle", program, lr.Executor(), fetch)
    model = lr.load(tmp_path / "modèle")
    results = model.run({"x": [[], [[0, 1]]]})
    assert [port.name for port in model.outputs] == list(results) == list(fetch)
    assert results["rows"].tolist() == [[], [[0, 1]]]
    np.testing.assert_array_equal(results["label"], np.array(["left", "right"]), strict=True)
    assert list(results["order"]) == [(1, 1), (0, 0)]


def test_a_refused_save_keeps_the_old_file(tagger):
    path, program, exe, loss = tagger
    before = path.read_bytes()
    with pytest.raises(ValueError, match="mixes samples"):
        lr.save(path, program, exe, {"loss": loss})
    with pytest.raises(TypeError, match="fetch must be a dict"):
        lr.save(path, program, exe, [loss])
    with pytest.raises(ValueError, match="null character"):
        lr.save(f"{path}\0.new", program, exe, {"words": "words"})
    assert path.read_bytes() == before


def test_file_errors_have_the_fitting_types(tagger, tmp_path):
    path, program, exe, _ = tagger
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-1])
    calls = [
        (lambda: lr.load(tmp_path / "absent\udcff"), FileNotFoundError, "absent"),
        (
            lambda: lr.save(tmp_path / "no/m", program, exe, {"w": "words"}),
            FileNotFoundError,
            "no/",
        ),
        (lambda: lr.load(tmp_path), OSError, tmp_path.name),
        (lambda: lr.load(tmp_path / "cut"), ValueError, "cut"),
        (lambda: lr.load(None), TypeError, "a file name"),
    ]
    for call, kind, message in calls:
        with pytest.raises(kind, match=message) as caught:
            call()
        assert isinstance(caught.value, lr.Error)


def test_the_demo_learns_from_a_slice_of_the_dictionary(tmp_path, capsys):
    demo = runpy.run_path(ROOT / "examples/pronounce.py")
    lexicon = dict(list(demo["read_lexicon"]().items())[::12])
    demo["main"](lexicon, tmp_path / "pronounce.lodrt", passes=2)
    printed = capsys.readouterr().out
    assert float(re.search(r"phoneme error ([\d.]+)%", printed)[1]) < 25
    assert '{"letters":"seed"} -> {"phonemes":["S","IY","D"]}' in printed
