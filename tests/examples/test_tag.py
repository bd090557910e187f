import gzip
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import lodrt as lr

SCRIPT = Path(__file__).parents[2] / "examples/tag.py"
ENDINGS = {"NOUN": "tion", "VERB": "ing", "ADV": "ly", "ADJ": "é"}


def line(number, form, tag):
    return "\t".join([str(number), form, "_", tag, *"______"]) + "\n"


def made_up_treebank(rng, sentences):
    """Nearly every word is new, so only its ending can tell its tag."""
    text = ""
    for _ in range(sentences):
        for i, tag in enumerate(rng.choice(list(ENDINGS), rng.integers(1, 6)), 1):
            text += line(i, "".join(rng.choice(list("bcdfkmpr"), 4)) + ENDINGS[tag], tag)
        text += "\n"
    return text


def run_script(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", ["t.conllu", "t.conllu.gz"])
@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "byte_order_mark"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_treebank_reads_as_its_words_however_it_was_saved(name, start, line_end, tmp_path):
    text = "".join(
        [
            line("1-2", "don't", "_"),
            line(1, "do", "AUX"),
            line(2, "n't", "PART"),
            line("2.1", "go", "VERB"),
            "\n# text = # _ café\n",
            line(1, "#", "SYM"),
            line(2, "_", "PUNCT"),
            line(3, "café", "NOUN"),
        ]
    )
    data = (start + text.replace("\n", line_end)).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert runpy.run_path(SCRIPT)["read_treebank"](tmp_path / name) == {
        "words": [["do", "n't"], ["#", "_", "café"]],
        "tags": [["AUX", "PART"], ["SYM", "PUNCT", "NOUN"]],
    }


def test_the_tagger_learns_from_spelling_and_the_runner_agrees(tmp_path, rng, runner):
    train, dev, model = (
        tmp_path / "train.conllu.gz",
        tmp_path / "dev.conllu",
        tmp_path / "a/m.lodrt",
    )
    train.write_bytes(gzip.compress(made_up_treebank(rng, 700).encode()))
    unseen = line(1, "☃", "SYM")  # Neither the character nor the tag is in the training data.
    dev.write_text(made_up_treebank(rng, 49) + unseen, "utf-8-sig", newline="\r\n")
    done = run_script(train, dev, f"--model={model}", "--epochs=3")
    assert done.returncode == 0, done.stderr
    accuracies = re.findall(r"dev accuracy ([\d.]+)%", done.stdout)
    assert len(accuracies) == 3
    assert 95 < float(accuracies[-1]) < 100
    assert "agrees with Python on 50 of 50 sentences" in done.stdout

    words = ["mmmming", "ccccly"]
    served = subprocess.check_output([runner, model], input=json.dumps({"words": words}).encode())
    assert json.loads(served) == {"tags": ["VERB", "ADV"]}
    assert lr.load(model).run({"words": [words]})["tags"].tolist() == [["VERB", "ADV"]]


@pytest.mark.parametrize(
    "content", [None, "", "Just some text.\n", "1\tuntagged\n", line(1, "blank", "_")]
)
def test_a_file_that_is_no_treebank_gets_a_message(content, tmp_path):
    path = tmp_path / "t.conllu"
    if content is not None:
        path.write_text(content)
    done = run_script(path, path)
    assert done.returncode != 0
    assert f"cannot read {path} as CoNLL-U" in done.stderr
    assert "Traceback" not in done.stderr
