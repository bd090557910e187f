"""Paddle 1.8.5's predictor, in a process of its own. A whole turn takes one message."""

import json
import os
import subprocess
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness.rows import BUILD_DIR, Arrays

# Each batch's ids, and the offsets of its sentences.
Turn = list[tuple[list[int], list[int]]]

PYTHON = BUILD_DIR / "paddle" / "bin" / "python"
VARIANTS = ("fused", "unfused", "MKL-DNN")


class PaddlePeer:
    def __init__(self, model: Path, variant: str) -> None:
        self.name = f"Paddle {variant}"
        self._process = subprocess.Popen(
            [PYTHON, Path(__file__).with_name("paddle_worker.py"), model, variant],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,  # MKL-DNN's passes print there, whatever they are told.
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
        )
        weakref.finalize(self, self._process.__exit__, None, None, None)  # Ends its input.

    def results(self, turn: Turn) -> Arrays:
        self._ask(turn)
        return {"tags": np.array(self._ask("results"))}

    def prepare(self, turn: Turn) -> Callable[[], object]:
        self._ask(turn)
        return lambda: self._ask("run")

    def _ask(self, request: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise SystemExit(f"{self.name} stopped:\n{self._process.communicate()[1]}")
        return json.loads(reply)
