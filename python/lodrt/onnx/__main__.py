"""Converts an ONNX file to a lodrt file: `python -m lodrt.onnx IN OUT`."""

import sys

from lodrt.onnx._command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
