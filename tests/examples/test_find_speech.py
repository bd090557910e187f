import runpy
import wave

import numpy as np
import pytest
from tests.support.paths import ROOT
from tests.support.speech import audio, silero_file


@pytest.fixture
def main():
    silero_file("silero_vad.onnx")
    return runpy.run_path(ROOT / "examples/find_speech.py")["main"]


def write(path, samples, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 32768).astype("<i2").tobytes())
    return str(path)


def test_it_finds_the_speech_in_each_file(main, tmp_path, capsys):
    speech = np.pad(audio("speech.wav")[8000:24000], 32000)[:, None]
    signals = [speech, np.hstack([speech, speech]), speech[:1000], speech[:0]]
    main([write(tmp_path / f"{i}.wav", signal) for i, signal in enumerate(signals)])
    mono, stereo, *silent = (line.split(": ")[1] for line in capsys.readouterr().out.splitlines())
    assert [*map(float, mono.split("-"))] == pytest.approx([2, 3], abs=0.15)
    assert stereo == mono
    assert silent == ["no speech"] * 2


def test_another_rate_is_refused(main, tmp_path):
    with pytest.raises(SystemExit, match="44100 Hz, but the model needs 16 bits at 16000 Hz"):
        main([write(tmp_path / "cd.wav", np.zeros((9, 1)), 44100)])
