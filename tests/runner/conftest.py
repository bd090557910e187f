import json
import subprocess

import pytest

import lodrt as lr


class Runner:
    """The installed lodrt-run, and a folder to save models in."""

    def __init__(self, program, folder):
        self.program = program
        self.model = folder / "model.lodrt"

    def save(self, program, **fetch):
        lr.save(self.model, program, lr.Executor("cpu", seed=0), fetch=fetch)

    def save_identity(self, **declaration):
        with lr.Program() as program:
            x = lr.data("x", **declaration)
        self.save(program, x=x)

    def command(self, *flags):
        return [self.program, self.model, *flags]

    def run(self, text, *flags, **options):
        data = text.encode() if isinstance(text, str) else text
        options.setdefault("stdout", subprocess.PIPE)
        done = subprocess.run(
            self.command(*flags), input=data, stderr=subprocess.PIPE, timeout=120, **options
        )
        return done.returncode, (done.stdout or b"").decode(), done.stderr.decode()

    def results(self, samples, *flags):
        """Reads from a file, so that the batches do not depend on timing."""
        path = self.model.with_name("samples.jsonl")
        path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
        status, output, error = self.run("", f"--input={path}", *flags)
        assert (status, error) == (0, "")
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def runner(runner, tmp_path):
    """Wraps the path that the outer fixture of this name gives."""
    return Runner(runner, tmp_path)
