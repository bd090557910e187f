"""The models' files, and their inputs from recorded audio."""

import wave
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.rows import BUILD_DIR, DATA_DIR, Arrays

MODELS, AUDIO = DATA_DIR / "onnx", DATA_DIR / "audio"
PYANNOTE = BUILD_DIR / "models" / "pyannote-segmentation-3.0.onnx"


@dataclass(frozen=True)
class Job:
    """One graph, and the calls that a peer makes of it.

    Attributes:
        streams: For each stream, the feed of each call, without the states.
        states: The first values of the states, in the order of the outputs after the first.
    """

    path: Path
    streams: list[list[Arrays]]
    states: Arrays = field(default_factory=dict)


def silero_file(name: str) -> Path:
    package = find_spec("silero_vad")
    return (
        Path(package.origin if package and package.origin else "silero_vad/x").parent
        / "data"
        / name
    )


def audio(name: str) -> NDArray[Any]:
    with wave.open(str(AUDIO / name)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)


def frames_of(signal: NDArray[Any], size: int, hop: int) -> NDArray[Any]:
    return np.lib.stride_tricks.sliding_window_view(signal, size)[::hop].copy()


def spectrum(size: int, hop: int) -> NDArray[Any]:
    windowed = frames_of(audio("noisy.wav"), size, hop) * np.hanning(size) ** 0.5
    return np.fft.rfft(windowed).astype("complex64")


def zeros(**shapes: tuple[int, ...]) -> Arrays:
    return {name: np.zeros(shape, "float32") for name, shape in shapes.items()}


def _cut(name: str, frames: NDArray[Any], streams: int, count: int) -> list[list[Arrays]]:
    return [[{name: x} for x in frames[60 + i * 5 :][:count]] for i in range(streams)]


def silero_frames() -> NDArray[Any]:
    return frames_of(np.pad(audio("speech.wav"), (64, 0)), 576, 512)


def silero(batch: int, count: int) -> list[Job]:
    frames = silero_frames()
    calls = [{"input": frames[i::8][:batch].copy(), "sr": np.array(16000)} for i in range(count)]
    return [Job(silero_file("silero_vad_16k_op15.onnx"), [calls], zeros(state=(2, batch, 128)))]


def silero_sequence() -> list[Job]:
    path = silero_file("silero_vad_16k_sequence.onnx")
    return [Job(path, [[{"input": silero_frames()}]], zeros(h=(1, 1, 128), c=(1, 1, 128)))]


def pyannote() -> list[Job]:
    return [Job(PYANNOTE, [[{"input_values": audio("speech.wav")[None, None, :160000]}]])]


def gtcrn(streams: int, count: int) -> list[Job]:
    frames = spectrum(512, 256).view("float32").reshape(-1, 1, 257, 1, 2)
    states = zeros(
        conv_cache=(2, 1, 16, 16, 33), tra_cache=(2, 3, 1, 1, 16), inter_cache=(2, 1, 33, 16)
    )
    return [Job(MODELS / "gtcrn.onnx", _cut("mix", frames, streams, count), states)]


def dtln(streams: int, count: int) -> list[Job]:
    magnitudes = abs(spectrum(512, 128))[:, None, None]
    samples, state = frames_of(audio("noisy.wav"), 512, 128)[:, None, None], (1, 2, 128, 2)
    return [
        Job(
            MODELS / "dtln_1.onnx",
            _cut("input_2", magnitudes, streams, count),
            zeros(input_3=state),
        ),
        Job(MODELS / "dtln_2.onnx", _cut("input_4", samples, streams, count), zeros(input_5=state)),
    ]


def deep_filter_encoder() -> list[Job]:
    bins = spectrum(960, 480)[30:130]
    bands = np.log10(1e-10 + (abs(bins[:, :480]) ** 2).reshape(-1, 32, 15).mean(-1)) / 4
    low = bins[:, :96] / np.sqrt(abs(bins[:, :96]).mean(0))
    feed = {"feat_erb": bands[None, None], "feat_spec": np.stack([low.real, low.imag])[None]}
    return [Job(MODELS / "dfn3_enc.onnx", [[feed] * 4])]
