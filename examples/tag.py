"""Trains a part-of-speech tagger on CoNLL-U files. It reads sentences of words of characters.

Under mpirun, the ranks share each batch.
"""

import argparse
import collections
import gzip
import json
import subprocess
import sysconfig
from pathlib import Path

import conllu
from conllu.exceptions import ParseException

import lodrt as lr

UNKNOWN = "<unk>"


def read_treebank(path):
    """The words and tags of each sentence, without multiword ranges (1-2) or empty nodes (1.1)."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        parsed = conllu.parse_incr(file, fields=["id", "form", "lemma", "upos"])
        sentences = [[token for token in s if isinstance(token["id"], int)] for s in parsed]
    if not any(sentences):
        raise ValueError("it has no sentences")
    if any(token.get("upos") in (None, "", "_") for sentence in sentences for token in sentence):
        raise ValueError("a word has no tag in the fourth column")
    return {
        "words": [[token["form"] for token in sentence] for sentence in sentences],
        "tags": [[token["upos"] for token in sentence] for sentence in sentences],
    }


def vocabulary(sequences):
    """What occurs only once counts as unknown, so that the model learns what to do with that."""
    counts = collections.Counter(item for sequence in sequences for item in sequence)
    return [UNKNOWN, *(item for item, count in counts.items() if count > 1 and item != UNKNOWN)]


def tagger(known_words, known_characters, tag_names):
    """Builds the model in the current program, and returns its loss and its best tags."""
    # Both read one feed, so a client sends its words once.
    words = lr.data("words", (), "int64", 1, known_words, UNKNOWN)
    characters = lr.data("characters", (), "int64", 2, known_characters, UNKNOWN, source="words")
    tags = lr.data("tags", (), "int64", 1, tag_names)

    letters = lr.nn.Embedding(len(known_characters), 64)(characters)
    _, (spelling, _) = lr.nn.LSTM(64, bidirectional=True)(letters)  # One row for each word.
    small = lr.ParamAttr(initializer=lr.initializers.Normal(std=0.1))
    meaning = lr.nn.Embedding(len(known_words), 64, weight_attr=small)(words)
    meaning *= lr.dropout(lr.ones_like(meaning[0]), 0.25)  # Whole words, so that spelling counts.
    x = lr.dropout(lr.concat([spelling, meaning]), 0.25)
    context, _ = lr.nn.LSTM(128, 2, bidirectional=True, dropout=0.25)(x)
    scores = lr.nn.Linear(len(tag_names))(lr.dropout(context, 0.25))
    return lr.mean(lr.cross_entropy(scores, tags)), lr.argmax(scores, symbols=tag_names)


def main(train, dev, path, device="cpu", epochs=5):
    batches = lr.Batches(train, max_tokens=512)
    with lr.Program() as program:
        loss, best = tagger(
            vocabulary(train["words"]),
            vocabulary(map("".join, train["words"])),
            sorted({tag for tags in train["tags"] for tag in tags}),
        )
        rate = lr.optim.LinearDecay(6e-3, batches.count(epochs))
        update = lr.optim.Adam(rate, clip=lr.optim.ClipByGlobalNorm(5.0)).minimize(loss)
    exe = lr.distributed.Executor(device, seed=0)

    def predict():
        feeds = lr.Batches({"words": dev["words"]}, size=64, shuffle=False).epoch(0)
        return [tags for feed in feeds for tags in exe.run(program, feed, [best])[0].tolist()]

    def report(record):
        if lr.distributed.rank() > 0:
            return
        sentences = zip(predict(), dev["tags"], strict=True)
        right = [a == b for sentence in sentences for a, b in zip(*sentence, strict=True)]
        print(f"Epoch {record['epoch']}: dev accuracy {sum(right) / len(right):.2%}", flush=True)

    lr.fit(program, exe, batches, loss=loss, update=update, epochs=epochs, after_epoch=report)

    if lr.distributed.rank() > 0:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    lr.save(path, program, exe, fetch={"tags": best})
    runner = [Path(sysconfig.get_path("scripts"), "lodrt-run"), path, f"--device={device}"]
    lines = "".join(json.dumps({"words": words}) + "\n" for words in dev["words"])
    results = subprocess.check_output(runner, input=lines.encode()).splitlines()
    same = [json.loads(line)["tags"] == tags for line, tags in zip(results, predict(), strict=True)]
    print(f"Saved {path}. lodrt-run agrees with Python on {sum(same)} of {len(same)} sentences.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a .conllu or .conllu.gz file to learn from")
    parser.add_argument("dev", type=Path, help="another, to measure the accuracy on")
    parser.add_argument("--model", type=Path, default="build/tagger.lodrt", help="where to save")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    treebanks = []
    for path in (args.train, args.dev):
        try:
            treebanks.append(read_treebank(path))
        except (OSError, EOFError, ValueError, ParseException) as error:
            parser.error(f"cannot read {path} as CoNLL-U. {type(error).__name__}: {error}")
    main(*treebanks, args.model, args.device, args.epochs)
