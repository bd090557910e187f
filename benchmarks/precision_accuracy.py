"""What int8 and bf16 cost the examples in accuracy, for docs/precision.md.

It reads the models that `make demo` and examples/tag.py have saved in build/, and Silero VAD as
examples/find_speech.py does.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import lodrt as lr

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))
import find_speech  # noqa: E402
import pronounce  # noqa: E402
import tag  # noqa: E402


def in_each_precision(path):
    """Prints the size of each file, and yields the model that it holds."""
    with tempfile.TemporaryDirectory() as folder:
        for precision in ("float32", "bf16", "int8"):
            saved = Path(folder, precision)
            lr.load(path, precision=precision).save(saved)
            print(f"{path.name} in {precision}, {saved.stat().st_size:,} bytes.", end=" ")
            yield lr.load(saved)


def main(dev, frames):
    _, held_out = pronounce.hold_out(pronounce.read_lexicon())
    for model in in_each_precision(ROOT / "build/pronounce.lodrt"):
        pronounce.report(model.run({"letters": list(held_out)})["phonemes"].tolist(), held_out)

    for model in in_each_precision(ROOT / "build/tagger.lodrt"):
        sentences = zip(
            model.run({"words": dev["words"]})["tags"].tolist(), dev["tags"], strict=True
        )
        right = [a == b for sentence in sentences for a, b in zip(*sentence, strict=True)]
        print(f"On {len(right):,} words: accuracy {sum(right) / len(right):.2%}")

    find_speech.load_model().save(ROOT / "build/silero.lodrt")
    exact = None
    for model in in_each_precision(ROOT / "build/silero.lodrt"):
        is_speech = model.run({"input": [frames]})["output"].values >= 0.5
        exact = is_speech if exact is None else exact
        print(f"On {len(frames):,} frames: {(is_speech != exact).mean():.2%} of decisions change")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path, help="the CoNLL-U file to measure the tagger on")
    parser.add_argument("speech", help="the WAV file to measure Silero VAD on")
    given = parser.parse_args()
    main(tag.read_treebank(given.dev), find_speech.read_frames(given.speech))
