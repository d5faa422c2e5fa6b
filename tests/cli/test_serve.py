"""The real command on loopback, called by the real UM-Bridge client."""

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import requests
import umbridge
from click.testing import CliRunner

from surrogate import Surrogate
from surrogate.cli import main
from surrogate.server import Bridge

POINT = [0.4, 1, 230.0]  # the second input is a category: 1 = steel
ROW = {"a": [0.4], "metal": ["steel"], "b": [230.0]}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    rng = np.random.default_rng(0)
    a, b, metal = rng.random(60), rng.uniform(200, 300, 60), rng.choice(["brass", "steel"], 60)
    y = np.column_stack([a**2 + b / 100, a * b, np.sin(a) + (metal == "steel"), b])
    model = Surrogate("combination", n_jobs=1).fit({"a": a, "metal": metal, "b": b}, y)
    folder = tmp_path_factory.mktemp("served")
    model.save(folder / "model.h5")
    command = [sys.executable, "-X", "importtime", "-m", "surrogate", "serve", "model.h5"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*command, "--port", "0"], cwd=folder, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            banner = "".join(process.stdout.readline() for _ in range(4))
            url = re.search(r"http://127\.0\.0\.1:\d+", banner)[0]
            yield SimpleNamespace(model=model, url=url, banner=banner, folder=folder)
        finally:
            process.terminate()
    assert "Traceback" not in (folder / "log").read_text()


@pytest.fixture
def client(served):
    return umbridge.HTTPModel(served.url, "forward")


def test_it_describes_itself_and_needs_no_scikit_learn(served, client):
    assert umbridge.supported_models(served.url) == ["forward"]
    assert (client.get_input_sizes(), client.get_output_sizes()) == ([3], [4])
    assert client.supports_gradient() and not client.supports_apply_hessian()
    assert "a, metal, b" in served.banner and "0 = brass, 1 = steel" in served.banner
    imported = (served.folder / "log").read_text()
    assert "aiohttp" in imported and "sklearn" not in imported


def test_values_keep_every_digit(served, client):
    assert client([POINT]) == served.model.predict(ROW).tolist()


def test_derivatives_are_products_with_the_jacobian(served, client):
    jacobian, sens, vec = served.model.gradient(ROW)[0], [1.0, -2, 0.5, 3], [0.3, 0, -4.0]
    np.testing.assert_allclose(client.gradient(0, 0, [POINT], sens), sens @ jacobian)
    np.testing.assert_allclose(client.apply_jacobian(0, 0, [POINT], vec), jacobian @ vec)


def test_coverage_adds_the_bounds(served, client):
    config = {"coverage": 0.8}
    assert client.get_output_sizes(config) == [4, 4, 4]
    bounds = np.vstack(served.model.predict_interval(ROW, 0.8))
    np.testing.assert_allclose(client([POINT], config)[1:], bounds)


def test_the_client_understands_an_error(client):
    with pytest.raises(Exception, match=r"InvalidInput: input\[0\] has 2 numbers.* takes 3"):
        client([[1.0, 0]])


def body(**changes):
    fields = {"name": "forward", "input": [POINT], "inWrt": 0, "outWrt": 0}
    return json.dumps(fields | {"sens": [1] * 4, "vec": [1] * 3} | changes)


MISTAKES = {
    "two vectors": ("Evaluate", body(input=[POINT, POINT]), "InvalidInput"),
    "flat input": ("Evaluate", body(input=POINT), "InvalidInput"),
    "nan": ("Evaluate", body(input=[[np.nan, 1, 230]]), "InvalidInput"),
    "infinity": ("Gradient", body(sens=[np.inf, 0, 0, 0]), "InvalidInput"),
    "too large a float": ("Evaluate", body().replace("0.4", "1e999"), "InvalidInput"),
    "too large an integer": ("Evaluate", body(input=[[10**400, 1, 230]]), "InvalidInput"),
    "null": ("Evaluate", body(input=[[None, 1, 230]]), "InvalidInput"),
    "text": ("Evaluate", body(input=[["0.4", 1, 230]]), "InvalidInput"),
    "between labels": ("Evaluate", body(input=[[0.4, 0.5, 230]]), "InvalidInput"),
    "short sens": ("Gradient", body(sens=[1]), "InvalidInput"),
    "long vec": ("ApplyJacobian", body(vec=[1] * 4), "InvalidInput"),
    "inWrt": ("Gradient", body(inWrt=1), "InvalidInput"),
    "outWrt": ("ApplyJacobian", body(outWrt=-1), "InvalidInput"),
    "coverage": ("Evaluate", body(config={"coverage": 0.999}), "InvalidInput"),
    "coverage in percent": ("OutputSizes", body(config={"coverage": 90}), "InvalidInput"),
    "cut off": ("Evaluate", body()[:30], "InvalidInput"),
    "empty": ("Evaluate", "", "InvalidInput"),
    "no object": ("Evaluate", "[]", "InvalidInput"),
    "not utf-8": ("Evaluate", b"\xff\xfe", "InvalidInput"),
    "deep": ("Evaluate", "[" * 100_000, "InvalidInput"),
    "oversized": ("Evaluate", body(config="x" * 8_000_000), "InvalidInput"),
    "other model": ("Evaluate", body(name="other"), "ModelNotFound"),
    "hessian": ("ApplyHessian", body(), "UnsupportedFeature"),
    "overflow": ("Gradient", body(sens=[1e308] * 4), "InvalidOutput"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_the_protocols_error_and_the_server_stays_up(served, client, mistake):
    endpoint, data, kind = MISTAKES[mistake]
    response = requests.post(f"{served.url}/{endpoint}", data=data, timeout=30)
    assert response.status_code == (500 if kind == "InvalidOutput" else 400)
    assert response.json() == {"error": {"type": kind, "message": AnyText()}}
    assert len(client([POINT])[0]) == 4


class AnyText:
    def __eq__(self, other):
        return isinstance(other, str) and 10 < len(other) < 300


def test_a_client_that_stalls_and_leaves_holds_up_no_other(served, client):
    with socket.create_connection(("127.0.0.1", int(served.url.rsplit(":")[-1]))) as stalled:
        stalled.sendall(b"POST /Evaluate HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(client, [[[a, 1, 230.0]] for a in (0.1, 0.2, 0.3, 0.4)]))
    assert answers[-1] == client([POINT]) != answers[0]


def test_a_port_in_use_is_one_clear_line(served):
    port = served.url.rsplit(":")[-1]
    result = CliRunner().invoke(main, ["serve", str(served.folder / "model.h5"), "--port", port])
    assert result.exit_code == 1
    assert result.output.startswith(f"Error: Cannot listen on 127.0.0.1, port {port}")


@pytest.mark.parametrize("given", [0.25, [0.25], [[0.25]]])
def test_a_bare_number_is_a_vector_of_one(given):
    x = np.linspace(0, 1, 9)[:, None]
    bridge = Bridge(Surrogate("combination", n_jobs=1).fit(x, 3 * x[:, 0]).emulator)
    request = json.loads(body(input=given, sens=2, vec=-1.0))
    for endpoint, value in {"Evaluate": 0.75, "Gradient": 6, "ApplyJacobian": -3}.items():
        assert np.ravel(bridge.answer(endpoint, request)["output"]) == pytest.approx([value], 1e-4)


def test_a_complex_field_is_flat_with_its_parts_side_by_side():
    x = np.linspace(0, 1, 30)[:, None]
    model = Surrogate("combination", n_jobs=1).fit(x, np.exp(1j * x * range(6)).reshape(-1, 2, 3))
    bridge, request = Bridge(model.emulator), json.loads(body(input=[[0.3]], vec=[2]))
    assert bridge.answer("OutputSizes", request) == {"outputSizes": [12]}
    (values,) = bridge.answer("Evaluate", request)["output"]
    np.testing.assert_allclose(values[::2] + 1j * values[1::2], model.predict([[0.3]]).ravel())
    slopes = bridge.answer("ApplyJacobian", request)["output"].view(complex)
    np.testing.assert_allclose(slopes, 2 * model.gradient([[0.3]]).ravel())
