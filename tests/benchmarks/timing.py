"""Wall-clock times of calls, commands and requests, and tables of them."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

COMMAND = Path(sys.executable).with_name("surrogate")


def seconds(function, *arguments, patience=0.5):
    """The median time of as many calls as fit in `patience` seconds."""
    times = []
    while sum(times) < patience:
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return np.median(times)


def duration(time):
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{time * scale:.{int(time * scale < 10)}f} {unit}"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def command(folder, line, *more):
    """Run `surrogate`, as a process of its own."""
    words = [COMMAND, *line.split(), *more]
    ended = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr


@contextmanager
def served(folder, line):
    """A function that posts to a server of the model, on this machine."""
    words = [COMMAND, "serve", *line.split(), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127.0.0.1:(\d+)", line) for line in server.stdout)
            connection = HTTPConnection("127.0.0.1", int(next(filter(None, addresses))[1]))

            def post(route, body):
                connection.request("POST", route, body, {"Content-Type": "application/json"})
                answer = connection.getresponse()
                text = answer.read()
                assert answer.status == 200, text

            yield post
        finally:
            server.terminate()
