"""Text that is canonically equivalent to a symbol counts as that symbol."""

import json
import subprocess
import unicodedata

import pytest

import lodrt as lr

ACUTE, CIRCUMFLEX, DOT = "\u0301", "\u0302", "\u0323"
E_ACUTE, ANGSTROM, A_RING, KELVIN = "\u00e9", "\u212b", "\u00c5", "\u212a"

# The symbols, what is fed, and the symbols that it gives.
CASES = {
    "decomposed_word": (["caf" + E_ACUTE], ["cafe" + ACUTE, "cafe"], ["caf" + E_ACUTE, "<unk>"]),
    "composed_word": (["cafe" + ACUTE], ["caf" + E_ACUTE], ["cafe" + ACUTE]),
    "symbol_in_neither_form": (["xa" + CIRCUMFLEX + DOT], ["x\u1ead"], ["xa" + CIRCUMFLEX + DOT]),
    "exact_word_wins": (["ae" + ACUTE, "a" + E_ACUTE],) * 3,
    "first_equivalent_wins": ([ANGSTROM, A_RING], ["A\u030a"], [ANGSTROM]),
    "ascii_for_a_sign": ([KELVIN], ["K"], [KELVIN]),
    "look_alikes_stay_apart": (["fi", "22"], ["\ufb01", "2\u00b2"], ["<unk>"] * 2),
    "letters_compose": (["e", E_ACUTE], "ee" + ACUTE, ["e", E_ACUTE]),
    "letters_decompose": (["e", ACUTE], E_ACUTE + "e", ["e", ACUTE, "e"]),
    "exact_letters_win": (["e", ACUTE, E_ACUTE], "e" + ACUTE + "?", ["e", ACUTE, "<unk>"]),
    "decomposed_letter_as_a_symbol": (["e" + ACUTE, "x"], "x" + E_ACUTE, ["x", "e" + ACUTE]),
    "letters_compose_in_part": (["\u00ea", ACUTE], "\u1ebf", ["\u00ea", ACUTE]),
    "accents_change_places": (["\u00e2", DOT], "\u1ead", ["\u00e2", DOT]),
    "accents_above_keep_their_order": ([E_ACUTE, CIRCUMFLEX], "\u1ebf", ["<unk>"]),
    "letter_that_nfc_leaves_apart": (["\u0958", "\u093f"], "\u0915\u093c\u093f", "\u0958\u093f"),
    "hangul": (["한", "글"], unicodedata.normalize("NFD", "한글"), ["한", "글"]),
    "unknown_accent": (["e"], "e" + ACUTE, ["e", "<unk>"]),
    "unknown_joiner": (["e", E_ACUTE], "e" + ACUTE + "\u200d", [E_ACUTE, "<unk>"]),
    "endless_accents_in_a_word": ([E_ACUTE], ["e" + (ACUTE + DOT) * 500_000], ["<unk>"]),
}


@pytest.mark.parametrize("case", CASES)
def test_python_and_the_runner_find_the_symbols(case, runner, tmp_path):
    symbols, text, want = CASES[case]
    with lr.Program() as program:
        x = lr.data("x", (), "int64", 1, symbols=["<unk>", *symbols], unknown="<unk>")
    assert lr.Executor().run(program, {"x": [text]}, [x])[0].tolist() == [list(want)]
    lr.save(tmp_path / "model", program, lr.Executor(), {"x": x})
    line = subprocess.check_output(
        [runner, tmp_path / "model"], input=json.dumps({"x": text}).encode()
    )
    assert json.loads(line) == {"x": list(want)}


def test_a_symbol_in_the_program_may_have_either_form():
    with lr.Program() as program:
        x = lr.data("x", (), "int64", 1, symbols=["a", E_ACUTE])
        same = x == "e" + ACUTE
    ids, equal = lr.Executor().run(program, {"x": [[0, 1], []]}, [x, same])
    assert equal.tolist() == [[False, True], []]
    assert ids.to_padded(fill="e" + ACUTE).tolist() == [[0, 1], [1, 1]]
