"""What int8 and bf16 cost the examples in accuracy, for docs/precision.md.

It reads the models that `make demo` and examples/tag.py have saved in build/.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import lodrt as lr

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))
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


def main(dev):
    _, held_out = pronounce.hold_out(pronounce.read_lexicon())
    for model in in_each_precision(ROOT / "build/pronounce.lodrt"):
        pronounce.report(model.run({"letters": list(held_out)})["phonemes"].tolist(), held_out)

    for model in in_each_precision(ROOT / "build/tagger.lodrt"):
        sentences = zip(
            model.run({"words": dev["words"]})["tags"].tolist(), dev["tags"], strict=True
        )
        right = [a == b for sentence in sentences for a, b in zip(*sentence, strict=True)]
        print(f"On {len(right):,} words: accuracy {sum(right) / len(right):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path, help="the CoNLL-U file to measure the tagger on")
    main(tag.read_treebank(parser.parse_args().dev))
