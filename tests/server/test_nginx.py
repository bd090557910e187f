"""The manual's configuration of nginx, in front of two servers."""

import contextlib
import re
import shutil
import socket
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
from tests.support.paths import ROOT
from tests.support.serving import Client, http_request, tensor, wait_for

NGINX = shutil.which("nginx", path=ROOT / "build/nginx/usr/sbin") or shutil.which("nginx")

pytestmark = pytest.mark.skipif(not NGINX, reason="it needs nginx, which `make test` fetches")


@contextlib.contextmanager
def proxy(servers, folder):
    (site,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/server.md").read_text(), flags=re.S)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ports = {"8001": servers[0].port, "8002": servers[1].port, "8080": port}
    site = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda match: str(ports[match[0]]), site)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}}"
        f"http {{ access_log off; {paths} {site} }}"
    )
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            # It writes this file once it listens.
            wait_for(lambda: (folder / "pid").exists() or nginx.poll() is not None)
            assert nginx.poll() is None
            yield port
        finally:
            nginx.kill()


def test_a_header_keeps_each_stream_on_one_replica(serve, tmp_path):
    servers = serve("counter"), serve("counter")
    x = triton.InferInput("x", [1], "FP32")
    turns = triton.InferInput("turns", [], "INT64").set_data_from_numpy(np.array(0))
    with (
        proxy(servers, tmp_path) as port,
        triton.InferenceServerClient(f"127.0.0.1:{port}") as client,
    ):
        for step in range(3):
            for stream in range(1, 41):
                result = client.infer(
                    "counter",
                    [x.set_data_from_numpy(np.array([stream], np.float32)), turns],
                    sequence_id=stream,
                    sequence_start=step == 0,
                    headers={"Sequence-Id": str(stream)},
                )
                assert result.as_numpy("sums").tolist() == [stream * (step + 1)]
        shares = [server.metric("open_streams") for server in servers]
        assert sum(shares) == 40
        assert min(shares) > 0

        # The streams of a replica that has gone fail, and do not start afresh on the other.
        servers[0].stop()
        statuses = []
        with contextlib.closing(Client(port)) as plain:
            for stream in range(1, 41):
                body = {
                    "inputs": [tensor("x", [0]), tensor("turns", 0)],
                    "parameters": {"sequence_id": stream},
                }
                request = http_request("/v2/models/counter/infer", body, Sequence_Id=stream)
                statuses.append(plain.ask(request).status)
        assert statuses.count(200) == shares[1]
        assert set(statuses) <= {200, 404, 502}
