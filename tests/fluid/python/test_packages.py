"""jieba and LAC, unchanged. Each runs in a process of its own, as `install` is for good."""

import json
import subprocess
import sys
import textwrap

import pytest

# If `import paddle` failed, jieba would run pip.
PRELUDE = """
import json, lodrt.fluid
lodrt.fluid.install()
import paddle.fluid
assert paddle.fluid is lodrt.fluid
def show(*values): print(json.dumps(values))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # jieba caches its dictionary there.

    def run_script(script):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run_script


def test_jieba_cuts_and_tags(run):
    used, words, tagged, empty, blank = run("""
        import jieba, jieba.posseg
        jieba.enable_paddle()
        cut = lambda text: jieba.lcut(text, use_paddle=True)
        tagged = [list(pair) for pair in jieba.posseg.cut("我爱北京天安门", use_paddle=True)]
        used = jieba._compat.check_paddle_install["is_paddle_installed"]
        show(used, cut("我来到北京清华大学"), tagged, cut(""), cut(" "))
    """)
    assert used
    assert words == ["我", "来到", "北京清华大学"]
    assert tagged == [["我", "r"], ["爱", "v"], ["北京", "LOC"], ["天安门", "LOC"]]
    assert empty == blank == []  # On Paddle the blank one raises.


def test_lac_segments_tags_and_ranks(run):
    tagged, segmented, ranked, empty, blank, batch = run("""
        from LAC import LAC
        text, lac = "百度是一家高科技公司", LAC(mode="lac")
        others = [LAC(mode=mode).run(text) for mode in ("seg", "rank")]
        show(lac.run(text), *others, lac.run(""), lac.run(" "), lac.run(["", text]))
    """)
    words, tags = ["百度", "是", "一家", "高科技", "公司"], ["ORG", "v", "m", "n", "n"]
    assert tagged == [words, tags]
    assert segmented == words
    assert ranked == [words, tags, [3, 0, 2, 3, 1]]
    assert empty == [[], []]
    assert blank == [[" "], ["w"]]
    assert batch == [[[], []], [words, tags]]
