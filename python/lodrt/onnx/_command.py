"""The command line of the converter."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lodrt._errors import Error, InvalidValueError
from lodrt.onnx._file import OnnxFile
from lodrt.onnx._load import Options, convert
from lodrt.onnx._translation import Rounding


def _pair(read: Callable[[str], Any], example: str) -> Callable[[str], tuple[str, Any]]:
    def parse(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        try:
            if name:
                return name, read(value)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form {example}")

    return parse


def _shape(text: str) -> list[int | str]:
    return [int(size) if size.isdecimal() else size for size in text.split(",") if size]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m lodrt.onnx",
        description="Converts an ONNX file to a lodrt file, which takes samples of unequal length. "
        "Start with no options: if the file leaves something open, the error shows what to add.",
    )
    parser.add_argument("source", metavar="IN", help="the ONNX file")
    parser.add_argument("target", metavar="OUT", help="the lodrt file to write")
    for flag, form, read, example, meaning in (
        ("shape", "INPUT=SIZE,...", _shape, "x=batch,time,80", "the axes of an input"),
        ("fixed", "INPUT=JSON", json.loads, "sr=16000", "an input that always has one value"),
        ("state", "INPUT=OUTPUT", str, "h=hn", "an input, and the output that is its next value"),
        ("overlap", "INPUT=N", int, "x=64", "how much of a frame repeats the frame before"),
    ):
        parser.add_argument(
            f"--{flag}",
            action="append",
            metavar=form,
            type=_pair(read, example),
            help=f"{meaning}, such as {example}; may be repeated",
        )
    parser.add_argument("--no-state", action="store_true", help="no input is a state")
    parser.add_argument("--stream", action="store_true", help="make a causal model take chunks")
    parser.add_argument("--precision", help="float32, bf16 or int8, for the weights and products")
    parser.add_argument(
        "--keep-float32",
        action="append",
        default=[],
        metavar="NODE",
        help="a node that is not rounded; may be repeated",
    )
    return parser


def main(arguments: Sequence[str]) -> int:
    given = _parser().parse_args(arguments)
    options = Options(
        shapes=dict(given.shape or []),
        fixed=dict(given.fixed or []),
        states=dict(given.state or []) if given.state or given.no_state else None,
        overlap=dict(given.overlap or []),
        as_flags=True,
    )
    try:
        file = OnnxFile(given.source)
        if os.path.exists(given.target) and os.path.samefile(given.source, given.target):
            raise InvalidValueError(f'OUT is the ONNX file itself, "{given.target}". Name another.')
        model = convert(file, options)
        stream = given.stream and not model.state  # With states, it streams.
        model.write(given.target, Rounding(given.precision, given.keep_float32), stream)
    except Error as error:
        print(f"lodrt.onnx: {error}", file=sys.stderr)
        return 1
    return 0
