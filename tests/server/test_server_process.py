"""Starting, replacing a model, and stopping."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from tests.support.paths import ROOT
from tests.support.serving import ENDLESS, PATIENCE, count_request, http_request


def test_sigterm_finishes_what_has_arrived(serve):
    server = serve("counter")
    idle, partial, *clients = server.connect(8)
    with server.paused():
        clients.append(server.connect())  # The server has yet to accept this one.
        for i, client in enumerate(clients):
            client.send(count_request([i], turns=200))
        partial.send(count_request([1])[:-1])
        server.process.terminate()
    for i, client in enumerate(clients):
        reply = client.reply()
        assert (reply["sums"], reply["counted"]) == ([i], 200)
    partial.reply().refuses(503, "stopping")
    assert idle.is_closed()
    assert server.process.wait(PATIENCE) == 0


def test_sigterm_waits_for_a_run_until_its_time_is_up(serve):
    server = serve("counter", "--request_seconds=2")
    server.ask(count_request([1], sequence_id=1, sequence_start=True))
    endless = server.connect().send(count_request([1], ENDLESS))
    server.wait_for("queued_requests", 1)
    server.process.terminate()
    reply = endless.reply()
    reply.refuses(504)
    assert reply.headers["Connection"] == "close"
    assert server.process.wait(PATIENCE) == 0
    assert "1 streams had not ended" in server.log()


def test_open_streams_end_on_the_old_model_and_a_bad_file_changes_nothing(serve, models, tmp_path):
    path = Path(shutil.copy(models / "counter.lodrt", tmp_path))
    server = serve(path)
    server.ask(count_request([1], sequence_id="old", sequence_start=True))

    path.write_bytes(path.read_bytes()[:-1])
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("failed_reloads_total", 1)
    assert "stays at version 1" in server.log()
    assert server.ask(count_request([1]))["sums"] == [1]

    shutil.copy(models / "doubler.lodrt", path)
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("model_version", 2)
    old, new, plain = server.connect(3)
    with server.paused():
        old.send(count_request([10], sequence_id="old", sequence_end=True))
        new.send(count_request([10], sequence_id="new", sequence_start=True))
        plain.send(count_request([1]))
    replies = old.reply(), new.reply(), plain.reply()
    assert [reply["sums"] for reply in replies] == [[11], [20], [2]]
    assert [reply.json()["model_version"] for reply in replies] == ["1", "2", "2"]
    assert server.ask(count_request([1], sequence_id="old", sequence_start=True))["sums"] == [2]


def test_the_precision_is_the_runners_also_after_a_reload(serve, runner, models, rng):
    path, line = models / "layers.lodrt", json.dumps({"x": rng.random(64).tolist()}).encode()
    choices = [], ["--precision=int8"], ["--precision=int8", "--keep_float32=first"]
    results = [subprocess.check_output([runner, path, *flags], input=line) for flags in choices]
    assert len(set(results)) == 3
    server, request = serve(path, *choices[2]), http_request("/v2/models/layers/lines", line)
    assert server.ask(request).body == results[2]
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("model_version", 2)
    assert server.ask(request).body == results[2]


def test_it_listens_on_loopback_alone(server):
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [
        row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{server.port:04X}")
    ]
    assert listening == [f"0100007F:{server.port:04X}"]


def test_a_fluid_folder_is_served_under_its_name(serve, runner, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fluid/fixtures/gru", tmp_path / "gru-2.1")
    line = subprocess.check_output([runner, folder, "--describe"]).splitlines()[-1]
    reply = serve(f"{folder}/").ask(http_request(f"/v2/models/{folder.name}/lines", line))
    assert reply.body == subprocess.check_output([runner, folder], input=line)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No model file is given. Run lodrt-serve --help"),
        (["--port=0", "absent.lodrt"], "No such file"),
        (["--port=0", "echo.lodrt", "./echo.lodrt"], 'the name "echo"'),
        (["echo.lodrt", "--port=70000"], "up to 65535"),
        (["echo.lodrt", "--max_queue=0"], '--max_queue cannot be "0"'),
        (["echo.lodrt", "--request_seconds=nan"], "above 0"),
        (["echo.lodrt", "--host=somewhere"], "an IP address"),
        (["echo.lodrt", "--precision=int4"], "Use float32, bf16 or int8"),
        (["echo.lodrt", "--keep_float32=a,,b"], "--keep_float32 cannot be"),
        (
            ["--port=0", "layers.lodrt", "echo.lodrt", "--precision=int8", "--keep_float32=first"],
            'The model "echo" did not load',
        ),
        (["echo.lodrt", "--prot=1"], "There is no flag"),
        (["echo.lodrt", "--port={port}"], "Address already in use"),
    ],
)
def test_a_bad_start_says_why(program, models, server, arguments, message):
    command = [program, *(word.format(port=server.port) for word in arguments)]
    done = subprocess.run(command, cwd=models, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert message in done.stderr


def test_the_manual_has_each_flag_with_its_default(program):
    manual = (ROOT / "docs/server.md").read_text()
    own = subprocess.check_output([program, "--help"], text=True).partition("These can also")[0]
    flags = [line.strip().split("=") for line in own.splitlines() if line.startswith("  --")]
    assert len(flags) > 10
    for name, default in flags:
        assert re.search(rf"\| `{name}` \| {default} ?\|", manual)
