"""Starts a server on a free port of loopback."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def running(command: list[str | Path], cores: set[int] | None = None) -> Iterator[tuple[int, int]]:
    """Gives its process id and its port."""
    pin = None if cores is None else lambda: os.sched_setaffinity(0, cores)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=pin) as server:
        try:
            assert server.stderr
            log = ""
            while not (address := re.search(r"Serving http://127.0.0.1:(\d+)/", log)):
                if not (line := server.stderr.readline()):
                    raise SystemExit(f"{command[0]} did not start:\n{log}")
                log += line
            yield server.pid, int(address[1])
        finally:
            server.terminate()
