"""Recordings and speech models from outside the checkout. A test is skipped where one is absent."""

import importlib.util
import wave
from pathlib import Path

import numpy as np
import pytest
from tests.support.paths import ROOT

DATA = ROOT.parent / "shared/data"


def existing(path):
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return str(path)


def silero_file(name):
    package = importlib.util.find_spec("silero_vad")
    if package is None:
        pytest.skip("the package silero-vad is not installed")
    return existing(Path(package.origin).parent / "data" / name)


def audio(name):
    with wave.open(existing(DATA / "audio" / name)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
