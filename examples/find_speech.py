"""Prints where there is speech in WAV files, with Silero VAD. All the files run as one batch.

It needs: pip install onnx && pip install --no-deps silero-vad
"""

import argparse
import importlib.util
import sys
import wave
from pathlib import Path

import numpy as np

import lodrt.onnx

# At this rate, the model takes 512 new samples after the 64 before them.
RATE, FRAME, OVERLAP = 16000, 512, 64
SHORTEST_PAUSE, SHORTEST_SPEECH = 0.1, 0.25  # In seconds.


def load_model():
    package = importlib.util.find_spec("silero_vad")  # Importing it would need PyTorch.
    if package is None:
        sys.exit("Silero VAD is missing. Install it with: pip install --no-deps silero-vad")
    return lodrt.onnx.load(
        Path(package.origin).parent / "data/silero_vad.onnx",
        shapes={"input": ["batch", OVERLAP + FRAME]},
        overlap={"input": OVERLAP},
        states={"state": "stateN"},
        fixed={"sr": RATE},
    )


def read_frames(path):
    """The file as rows of FRAME samples, with its channels mixed and its last row filled up."""
    mend = f"Convert it with: ffmpeg -i {path} -ar {RATE} -c:a pcm_s16le converted.wav"
    try:
        with wave.open(path) as file:
            form, content = file.getparams(), file.readframes(file.getnframes())
    except OSError as error:
        sys.exit(f"Cannot read {path}: {error.strerror}.")
    except (wave.Error, EOFError):
        sys.exit(f"{path} is not a WAV file of 16-bit samples. {mend}")
    if (form.framerate, form.sampwidth) != (RATE, 2):
        has = f"{8 * form.sampwidth}-bit samples at {form.framerate} Hz"
        sys.exit(f"{path} has {has}, but the model needs 16 bits at {RATE} Hz. {mend}")
    samples = np.frombuffer(content, "<i2", len(content) // (2 * form.nchannels) * form.nchannels)
    signal = samples.reshape(-1, form.nchannels).mean(axis=1, dtype="float32") / 32768
    return np.pad(signal, (0, -len(signal) % FRAME)).reshape(-1, FRAME)


def segments(probabilities):
    """Speech starts where its probability reaches 0.5, and goes on until that falls below 0.35."""
    found, speaking = [], False
    for i, probability in enumerate(probabilities):
        speaking = probability >= (0.35 if speaking else 0.5)
        start, stop = i * FRAME / RATE, (i + 1) * FRAME / RATE
        if speaking and found and start - found[-1][1] < SHORTEST_PAUSE:
            found[-1][1] = stop
        elif speaking:
            found.append([start, stop])
    return [(start, stop) for start, stop in found if stop - start >= SHORTEST_SPEECH]


def main(paths):
    results = load_model().run({"input": [read_frames(path) for path in paths]})
    for path, probabilities in zip(paths, results["output"], strict=True):
        spans = [f"{start:.2f}-{stop:.2f}" for start, stop in segments(probabilities[:, 0])]
        print(f"{path}: {' '.join(spans) or 'no speech'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="WAV")
    main(parser.parse_args().files)
