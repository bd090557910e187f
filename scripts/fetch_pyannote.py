"""Downloads pyannote's segmentation model (MIT, 6 MB), for the tests and the benchmark."""

import sys
import urllib.request
from pathlib import Path

URL = "https://huggingface.co/onnx-community/pyannote-segmentation-3.0/resolve/main/onnx/model.onnx"
TARGET = Path(__file__).parents[1] / "build/models/pyannote-segmentation-3.0.onnx"

if __name__ == "__main__" and not TARGET.exists():
    try:
        with urllib.request.urlopen(URL, timeout=60) as response:
            content = response.read()
    except OSError as error:
        sys.exit(f"Cannot download {URL}: {error}. What needs it will be skipped.")
    TARGET.parent.mkdir(parents=True, exist_ok=True)
    TARGET.with_suffix(".part").write_bytes(content)
    TARGET.with_suffix(".part").rename(TARGET)
