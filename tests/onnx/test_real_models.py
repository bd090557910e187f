"""Models that people use, from their makers' files, beside ONNX Runtime on recorded audio."""

import itertools

import numpy as np
import pytest
from tests.support.onnx_models import assert_close, check_ragged, check_session, judge_of
from tests.support.paths import ROOT
from tests.support.speech import DATA, audio, existing, silero_file

import lodrt as lr
import lodrt.onnx


def frames_of(signal, size, hop):
    return np.lib.stride_tricks.sliding_window_view(signal, size)[::hop]


def spectrum(signal, size, hop):
    return np.fft.rfft(frames_of(signal, size, hop) * np.hanning(size) ** 0.5).astype("complex64")


def run_frames(session, name, frames, feed, states):
    """The first output at each frame, with the caller's usual loop. `feed` gets the last states."""
    outputs = []
    for frame in frames:
        output, *following = session.run(None, {name: np.ascontiguousarray(frame), **feed})
        feed.update(zip(states, following, strict=True))
        outputs.append(output[0])
    return np.array(outputs)


def check_streams(model, name, signals, wanted):
    """All streams run together, in chunks that differ, and one of which is empty."""
    cuts = [[0, 1 + i, 1 + i, 9, len(signal)] for i, signal in enumerate(signals)]
    states, parts = {}, []
    for k in range(4):
        chunks = [signal[at[k] : at[k + 1]] for signal, at in zip(signals, cuts, strict=True)]
        states = model.run({name: chunks, **states})
        parts.append(states.pop(model.outputs[0].name))
    for i, want in enumerate(wanted):
        assert_close(np.concatenate([part[i] for part in parts]), want)
    return states


@pytest.mark.parametrize(
    ("name", "rate"),
    [("silero_vad.onnx", 16000), ("silero_vad.onnx", 8000), ("silero_vad_16k_op15.onnx", 16000)],
)
def test_silero_vad(name, rate):
    path, speech = silero_file(name), audio("speech.wav")[:: 16000 // rate]
    hop, old = rate * 32 // 1000, rate // 250
    signals = [speech[start * hop : stop * hop] for start, stop in [(0, 120), (300, 340)]]
    ours, judge = lodrt.onnx.InferenceSession(path), judge_of(path)

    def probabilities(session, signal):
        feed = {"state": np.zeros((2, 1, 128), "float32"), "sr": np.array(rate)}
        frames = frames_of(np.pad(signal, (old, 0)), old + hop, hop)[:, None]
        return run_frames(session, "input", frames, feed, ["state"])

    wanted = [probabilities(judge, signal) for signal in signals]
    assert wanted[0].min() < 0.1 < 0.9 < wanted[0].max()
    assert_close(probabilities(ours, signals[0]), wanted[0])

    translations = ours._translations
    feed = {"input": frames_of(speech, old + hop, hop)[:7].copy(), "sr": np.array(rate)}
    feed["state"] = np.full((2, 7, 128), 0.1, "float32")
    for got, want in zip(ours.run(None, feed), judge.run(None, feed), strict=True):
        assert_close(got, want)
    assert ours._translations == translations

    model = lodrt.onnx.load(
        path,
        shapes={"input": ["batch", old + hop]},
        fixed={"sr": rate},
        states={"state": "stateN"},
        overlap={"input": old},
    )
    check_streams(model, "input", [signal.reshape(-1, hop) for signal in signals], wanted)


def test_silero_vad_sequence_graph():
    path, zeros = silero_file("silero_vad_16k_sequence.onnx"), np.zeros((1, 1, 128), "float32")
    frames = frames_of(audio("speech.wav"), 576, 512).copy()
    feeds = [{"input": frames[a:b], "h": zeros, "c": zeros} for a, b in [(0, 60), (90, 110)]]
    assert check_session(path, feeds) == 1
    check_ragged(path, feeds, {"input": 0, "speech_probs": 0})
    wanted = [judge_of(path).run(None, feed)[0] for feed in feeds]
    model = lodrt.onnx.load(path, states={"h": "hn", "c": "cn"})
    check_streams(model, "input", [feed["input"] for feed in feeds], wanted)


def test_pyannote_segmentation():
    path, speech = (
        existing(ROOT / "build/models/pyannote-segmentation-3.0.onnx"),
        audio("speech.wav"),
    )
    feeds = [{"input_values": speech[None, None, a:b]} for a, b in [(0, 48000), (70000, 87001)]]
    pair = {"input_values": speech[:20000].reshape(2, 1, -1)}
    assert check_session(path, [*feeds, pair]) == 1
    shapes = {"input_values": ["batch", 1, "time"]}
    check_ragged(path, feeds, {"input_values": 2, "logits": 1}, shapes=shapes)


def denoiser_frames(name):
    noisy = audio("noisy.wav")[16000:40000]
    if name == "gtcrn":
        return spectrum(noisy, 512, 256).view("float32").reshape(-1, 1, 257, 1, 2)
    frames = abs(spectrum(noisy, 512, 128)) if name == "dtln_1" else frames_of(noisy, 512, 128)
    return frames[:, None, None]


@pytest.mark.parametrize("name", ["dtln_1", "dtln_2", "gtcrn"])
def test_denoisers_of_one_frame(name):
    path, frames = existing(DATA / f"onnx/{name}.onnx"), denoiser_frames(name)
    judge, signals = judge_of(path), [frames[:40], frames[40:55]]
    (first, *states), outputs = judge.get_inputs(), judge.get_outputs()[1:]
    pairs = {state.name: output.name for state, output in zip(states, outputs, strict=True)}

    def denoise(session, signal):
        feed = {state.name: np.zeros(state.shape, "float32") for state in states}
        return run_frames(session, first.name, signal, feed, pairs), feed

    wanted, last_states = zip(*(denoise(judge, signal) for signal in signals), strict=True)
    assert_close(denoise(lodrt.onnx.InferenceSession(path), signals[0])[0], wanted[0])
    feeds = [{first.name: frames[60 + i], **state} for i, state in enumerate(last_states)]
    check_ragged(path, feeds, {}, states={})
    model = lodrt.onnx.load(path, states=pairs)
    ends = check_streams(model, first.name, [signal[:, 0] for signal in signals], wanted)
    for key, end in ends.items():
        assert_close(end[1].reshape(-1), last_states[1][key].reshape(-1))


def deep_filter_features(start, stop):
    bins = spectrum(audio("noisy.wav"), 960, 480)[start:stop]
    bands = np.log10(1e-10 + (abs(bins[:, :480]) ** 2).reshape(-1, 32, 15).mean(-1)) / 4
    low = bins[:, :96] / np.sqrt(abs(bins[:, :96]).mean(0))
    return {"feat_erb": bands[None, None], "feat_spec": np.stack([low.real, low.imag])[None]}


DEEP_FILTER_TIME = dict.fromkeys(["feat_erb", "feat_spec", "e0", "e1", "e2", "e3", "c0", "m"], 2)
DEEP_FILTER_TIME |= dict.fromkeys(["emb", "lsnr", "coefs", "235"], 1)


@pytest.mark.parametrize("name", ["enc", "erb_dec", "df_dec"])
def test_deep_filter_net(name, tmp_path):
    path, encoder = (existing(DATA / f"onnx/dfn3_{part}.onnx") for part in (name, "enc"))
    feeds = [deep_filter_features(*span) for span in [(30, 70), (100, 101), (150, 163)]]
    if name != "enc":
        names, judge = [port.name for port in judge_of(path).get_inputs()], judge_of(encoder)
        feeds = [dict(zip(names, judge.run(names, feed), strict=True)) for feed in feeds]
    assert check_session(path, feeds) == 1
    model = check_ragged(path, feeds, DEEP_FILTER_TIME)

    model.save(tmp_path / "stream.lodrt", stream=True)
    stream = lr.load(tmp_path / "stream.lodrt")
    rows = {key: np.moveaxis(x, DEEP_FILTER_TIME[key], 0)[:, 0] for key, x in feeds[0].items()}
    whole, states, chunks = model.run({key: [x] for key, x in rows.items()}), {}, []
    for start, stop in itertools.pairwise([0, 1, 2, 2, 17, 40]):
        states = stream.run({key: [x[start:stop]] for key, x in rows.items()} | states)
        chunks.append({key: states.pop(key)[0] for key in whole})
    for key, want in whole.items():
        np.testing.assert_array_equal(np.concatenate([chunk[key] for chunk in chunks]), want[0])
