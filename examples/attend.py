"""Pronounces English with an attention encoder-decoder and beam search, on the demo's data."""

import argparse
import json
from pathlib import Path

from pronounce import LETTERS, PHONEMES, SHOWN, ask_runner, hold_out, read_lexicon, report

import lodrt as lr

EDGE = "<edge>"  # Before the first phoneme, and after the last.
SOUNDS = [EDGE, *PHONEMES[1:]]
WIDTH, BATCH, BEAM = 192, 64, 5


def encoder_decoder():
    """Builds the model in the current program, and returns its loss and its n-best lists."""
    letters = lr.data("letters", dtype="int64", lod_level=1, symbols=LETTERS)
    phonemes = lr.data("phonemes", dtype="int64", lod_level=1, symbols=SOUNDS)
    encoder = lr.nn.LSTM(WIDTH // 2, bidirectional=True)
    memory, (h, c) = encoder(lr.nn.Embedding(len(LETTERS), 64)(letters))
    start = (h, c, lr.zeros_like(h))

    embed, cell = lr.nn.Embedding(len(SOUNDS), 64), lr.nn.LSTMCell(WIDTH)
    mix, classify = lr.nn.Linear(WIDTH), lr.nn.Linear(len(SOUNDS))

    def step(previous, state):
        """Scores the next phoneme. Training and the search both run this very function."""
        h, c, attended = state
        _, (h, c) = cell(lr.concat([embed(previous), attended]), (h, c))
        context, _ = lr.attention(h, memory, scale=0.5)
        attended = lr.tanh(mix(lr.concat([h, context])))
        return classify(attended), (h, c, attended)

    scores, _ = lr.nn.RNN(step)(lr.sequence_shift(phonemes, 1, fill=EDGE, grow=True), start)
    wanted = lr.sequence_shift(phonemes, -1, fill=EDGE, grow=True)
    loss = lr.mean(lr.cross_entropy(scores, wanted))
    best, log_probabilities = lr.beam_search(
        step, start, start=EDGE, end=EDGE, beam_size=BEAM, max_length=32, symbols=SOUNDS
    )
    return loss, best, log_probabilities


def main(lexicon, path, device="cpu", passes=5):
    train, held_out = hold_out(lexicon)
    batches = lr.Batches(train, size=BATCH)
    with lr.Program() as program:
        loss, best, log_probabilities = encoder_decoder()
        rate = lr.optim.LinearDecay(5e-3, batches.count(passes))
        update = lr.optim.Adam(rate, clip=lr.optim.ClipByGlobalNorm(1.0)).minimize(loss)
    exe = lr.Executor(device, seed=0)
    lr.fit(program, exe, batches, loss=loss, update=update, epochs=passes)

    feeds = lr.Batches({"letters": list(held_out)}, size=BATCH, shuffle=False).epoch(0)
    lists = [n_best for feed in feeds for n_best in exe.run(program, feed, [best])[0].tolist()]
    report([n_best[0] for n_best in lists], held_out)

    path.parent.mkdir(exist_ok=True)
    lr.save(path, program, exe, fetch={"phonemes": best, "scores": log_probabilities})
    answers = [json.loads(line) for line in ask_runner(path, device, [*SHOWN, *held_out])]
    same = sum(a["phonemes"] == b for a, b in zip(answers[len(SHOWN) :], lists, strict=True))
    print(f"Saved {path}. lodrt-run gives Python's lists for {same} of {len(lists)} words.")
    for word, answer in zip(SHOWN, answers, strict=False):
        ways = zip(answer["phonemes"][:2], answer["scores"], strict=False)
        print(f"{word}:", ", or ".join(f"{' '.join(way)} ({score:.2f})" for way, score in ways))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default="build/attend.lodrt", help="where to save")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    main(read_lexicon(), args.model, args.device)
