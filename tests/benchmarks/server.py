"""Round trips to `surrogate serve`, and to the same model on the umbridge package's server.

That server has no option for its address, so this script holds it to loopback.
"""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from surrogate import Surrogate
from surrogate.emulator import Emulator


def serve_peer(path, port):
    import umbridge
    from aiohttp import web

    emulator = Emulator.load(path)

    class Peer(umbridge.Model):
        def get_input_sizes(self, config):
            return [len(emulator.inputs.names)]

        def get_output_sizes(self, config):
            return [emulator.outputs.size]

        def __call__(self, parameters, config):
            return emulator.predict(np.array(parameters)).tolist()

        def supports_evaluate(self):
            return True

    web.run_app = partial(web.run_app, host="127.0.0.1")
    umbridge.serve_models([Peer("forward")], int(port))


def median_round_trip(command):
    """On one open connection, without parsing the reply."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    body, seconds = json.dumps({"name": "forward", "input": [[0.3, 0.6, 0.9]]}).encode(), []
    arguments = [sys.executable, "-u", *map(str, command), str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout.readline():  # each prints once it listens
                raise RuntimeError(f"{arguments} did not start.")
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for _ in range(200):
                start = time.perf_counter()
                connection.request("POST", "/Evaluate", body)
                reply = connection.getresponse().read()
                seconds.append(time.perf_counter() - start)
            assert "output" in json.loads(reply)
            connection.close()
        finally:
            process.terminate()
    return np.median(seconds)


def compare(path):
    X = np.random.default_rng(0).random((100, 3))
    print("| Outputs | `surrogate serve` | `umbridge.serve_models` |\n|---|---|---|")
    for size in (1, 100, 20_000):
        Y = np.sin(X @ [np.linspace(1, 2, size), np.ones(size), np.ones(size)])
        Surrogate("ppca").fit(X, Y).save(path)
        ours = median_round_trip(["-m", "surrogate", "serve", path, "--port"])
        theirs = median_round_trip([__file__, path])
        print(f"| {size:,} | {1e3 * ours:.2f} ms | {1e3 * theirs:.2f} ms |")


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_peer(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder) / "model.h5")
