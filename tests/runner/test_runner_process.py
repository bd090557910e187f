import os
import resource
import select
import subprocess
from pathlib import Path

import pytest

LINE = '{"x":1.0}\n'


@pytest.fixture(autouse=True)
def model(runner):
    runner.save_identity()


@pytest.mark.parametrize("blocking", [True, False])
def test_a_waiting_client_gets_its_answer(runner, blocking):
    reading, writing = os.pipe()
    os.set_blocking(reading, blocking)
    with (
        subprocess.Popen(runner.command(), stdin=reading, stdout=subprocess.PIPE) as process,
        open(writing, "wb", buffering=0) as requests,
    ):
        os.close(reading)
        for text, answer in [(b'{"x":1}\n{"x"', b'{"x":1.0}\n'), (b":2}\n", b'{"x":2.0}\n')]:
            requests.write(text)
            assert select.select([process.stdout], [], [], 120)[0], "no answer"
            assert process.stdout.readline() == answer
    assert process.returncode == 0


def test_memory_does_not_grow_with_the_input(runner):
    megabyte = (b'{"x":1,"note":"' + b"a" * 10_000 + b'"}\n') * 100
    with subprocess.Popen(
        runner.command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:

        def peak_kib_after(megabytes):
            for _ in range(megabytes):
                process.stdin.write(megabyte)
                process.stdin.flush()
                assert process.stdout.read(100 * len(LINE)).decode() == LINE * 100
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0])

        early = peak_kib_after(2)
        assert peak_kib_after(40) < early + 10_000


def test_an_output_file_is_replaced(runner, tmp_path):
    output = tmp_path / "results"
    output.write_text("older and longer than the result")
    assert runner.run(LINE, "--output", output) == (0, "", "")
    assert output.read_text() == LINE


@pytest.mark.parametrize("victim", ["input", "model"])
def test_the_output_never_overwrites_what_is_read(runner, tmp_path, victim):
    paths = {"input": tmp_path / "samples", "model": runner.model}
    paths["input"].write_text(LINE)
    before = paths[victim].read_bytes()
    (tmp_path / "link").symlink_to(paths[victim])
    status, _, error = runner.run("", "--input", paths["input"], "--output", tmp_path / "link")
    assert status == 1
    assert f"it is also the {victim}" in error
    assert paths[victim].read_bytes() == before


def test_a_failed_write_is_reported(runner, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4, 4))

    status, _, error = runner.run(LINE, "--output", tmp_path / "results", preexec_fn=limit_files)
    assert status == 1
    assert "Cannot write" in error


def test_a_closed_pipe_ends_the_run_quietly(runner):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as results:
        assert runner.run(LINE, stdout=results) == (1, "", "")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--batch_size=0", "whole number from 1"),
        ("--batch_size=2x", "whole number from 1"),
        ("--num_threads=-1", "num_threads"),
        ("--device=abacus", 'no device "abacus"'),
        ("--keep_going=perhaps", "true or false"),
        ("--flagfile=x", "no flag"),
        ("--nobatch_size", "no flag"),
        ("--nooptimize=false", "no flag"),
        ("--input", "needs a value"),
        ("--input=absent", 'Cannot read "absent": No such file'),
        ("--input=.", "Is a directory"),
        ("samples.jsonl", "use --input"),
    ],
)
def test_a_bad_command_names_its_fault_and_keeps_the_output(runner, tmp_path, flag, message):
    output = tmp_path / "results"
    output.write_text("kept")
    status, _, error = runner.run(LINE, "--output", output, flag, cwd=tmp_path)
    assert (status, output.read_text()) == (1, "kept")
    assert message in error


def test_flags_come_from_the_environment_too(runner):
    status, _, error = runner.run(LINE, env=os.environ | {"FLAGS_optimize": "perhaps"})
    assert status == 1
    assert "FLAGS_ environment variable" in error


def test_the_command_line_turns_off_a_switch_of_the_environment(runner):
    environment = os.environ | {"FLAGS_benchmark": "1"}
    assert "1 run" in runner.run(LINE, env=environment)[2]
    for flag in ("--nobenchmark", "--benchmark=false"):
        assert runner.run(LINE, flag, env=environment) == (0, LINE, "")


def test_help_lists_only_our_flags(runner):
    status, output, _ = runner.run("", "--help")
    assert status == 0
    assert all(f"--{name}=" in output for name in ("input", "batch_size", "num_threads"))
    assert "flagfile" not in output
    assert "logtostderr" not in output
