"""The demo's errors, file size and training time in float32 and in FP8, for docs/fp8.md."""

import sys
import tempfile
import time
from pathlib import Path

import lodrt as lr

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import pronounce

SEEDS, PASSES = (0, 1, 2), 2
NAMES = {False: "float32", True: "FP8"}


def trained(batches, seed, fp8):
    """As the demo trains."""
    with lr.Program() as program, lr.fp8.autocast(enabled=fp8):
        loss, spoken = pronounce.pronouncer()
        rate = lr.optim.LinearDecay(8e-3, batches.count(PASSES))
        update = lr.optim.Adam(rate, clip=lr.optim.ClipByGlobalNorm(5.0)).minimize(loss)
    exe, start = lr.Executor(seed=seed), time.process_time()
    lr.fit(program, exe, batches, loss=loss, update=update, epochs=PASSES)
    print(f"Seed {seed}, trained in {NAMES[fp8]}: {time.process_time() - start:.1f} s of CPU time")
    return program, exe, {"phonemes": spoken}


def main(path):
    lr.set_flags({"num_threads": 1})
    train, held_out = pronounce.hold_out(pronounce.read_lexicon())
    for seed in SEEDS:
        for trains_in_fp8 in (False, True):
            model = trained(lr.Batches(train, size=pronounce.BATCH), seed, trains_in_fp8)
            for fp8 in {trains_in_fp8, True}:
                lr.save(path, *model, fp8=fp8)
                print(f"  saved in {NAMES[fp8]}, {path.stat().st_size:,} bytes.", end=" ")
                spoken = lr.load(path).run({"letters": list(held_out)})["phonemes"]
                pronounce.report(spoken.tolist(), held_out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "pronounce.lodrt"))
