"""A fitted model behind the UM-Bridge protocol, version 1.0 (Seelinger et al., 2023).

The `umbridge` package's own server listens on every interface and takes requests of any size,
so the few endpoints are written here on aiohttp.
"""

import socket
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import require
from surrogate.emulator import Emulator

web, orjson = require("aiohttp.web", "server"), require("orjson", "server")

SPARE_BYTES = 1 << 20  # of a request, beside its numbers
BYTES_PER_NUMBER = 64  # every digit, on an indented line of its own
SUPPORT = {"Evaluate": True, "Gradient": True, "ApplyJacobian": True, "ApplyHessian": False}
Message: TypeAlias = dict[str, Any]


@final
class ProtocolError(Exception):
    """One of the protocol's four types of error."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


invalid = partial(ProtocolError, "InvalidInput")


@final
@attrs.frozen(eq=False)
class Bridge:
    """The protocol without the transport: one vector of inputs, and one of flat outputs.

    A category is given as the number of its label. With the config {"coverage": 0.9}, the lower
    and upper bounds are two more output vectors. An output that every run lacked is null.
    """

    emulator: Emulator
    name: str = "forward"

    @property
    def inputs(self) -> int:
        return len(self.emulator.inputs.names)

    @property
    def outputs(self) -> int:
        return self.emulator.outputs.size

    def answer(self, endpoint: str, request: Any) -> Message:
        """The reply to a POST. Raises `ProtocolError`."""
        if not isinstance(request, dict):
            raise invalid('The request must be a JSON object, such as {"name": ...}.')
        if request.get("name") != self.name:
            raise ProtocolError("ModelNotFound", f"The only model here is called '{self.name}'.")
        match endpoint:
            case "ModelInfo":
                return {"support": SUPPORT}
            case "InputSizes":
                return {"inputSizes": [self.inputs]}
            case "OutputSizes":
                return {"outputSizes": [self.outputs] * (1 if _coverage(request) is None else 3)}
            case "Evaluate":
                return {"output": self._evaluate(request)}
            case "Gradient":
                return {"output": _finite(self._gradient(request))}
            case "ApplyJacobian":
                return {"output": self._checked(self._apply_jacobian(request))}
        raise ProtocolError("UnsupportedFeature", f"This model does not offer {endpoint}.")

    def _evaluate(self, request: Message) -> list[Array]:
        predictions, coverage = self.emulator.at(self._table(request)), _coverage(request)
        centre = self._checked(predictions.per_output(lambda each: each.values()[0]))
        if coverage is None:
            return [centre]
        try:
            low, high = predictions.interval(coverage)
        except ValueError as error:
            raise invalid(str(error)) from error
        return [centre, low[0], high[0]]

    def _gradient(self, request: Message) -> Array:
        sens, gradient = _vector(request.get("sens"), self.outputs, "sens"), np.zeros(self.inputs)
        for place, slopes, modes, encoded in self._jacobians(request):
            gradient += modes @ (slopes * sens[place]) @ encoded
        return gradient

    def _apply_jacobian(self, request: Message) -> Array:
        vec, image = _vector(request.get("vec"), self.inputs, "vec"), np.full(self.outputs, np.nan)
        for place, slopes, modes, encoded in self._jacobians(request):
            image[place] = slopes * (encoded @ vec @ modes)
        return image

    def _jacobians(self, request: Message) -> Iterator[tuple[Any, Array, Array, Array]]:
        """Each submodel's place and factors, (m,), (r, m), (r, d): their product is not formed."""
        for key in ("inWrt", "outWrt"):
            if request.get(key) != 0:
                raise invalid(f"{key} must be 0: only the first vector has derivatives.")
        table = self._table(request)
        for submodel in self.emulator.submodels:
            yield submodel.place, *submodel.gradient_factors(table[0])

    def _checked(self, outputs: Array) -> Array:
        """NaN, which is sent as null, may stand only where no submodel predicts."""
        for submodel in self.emulator.submodels:
            _finite(outputs[submodel.place])
        return outputs

    def _table(self, request: Message) -> Array:
        vectors, codec = _as_list(request.get("input")), self.emulator.inputs
        if not isinstance(vectors, list) or len(vectors) != 1:
            raise invalid(f"input must be a list of one vector, which has {self.inputs} numbers.")
        row = _vector(vectors[0], self.inputs, "input[0]")
        for name, labels, value in zip(codec.names, codec.categories, row.tolist(), strict=True):
            if labels and value not in range(len(labels)):
                raise invalid(f"Got {value:.15g} for '{name}'. Give one of: {numbered(labels)}.")
        return row[None]


def numbered(labels: tuple[str, ...]) -> str:
    """The number that stands for each label of a category."""
    return ", ".join(f"{number} = {label}" for number, label in enumerate(labels))


def _as_list(value: Any) -> Any:
    """MATLAB's JSON has a bare number for a vector of one."""
    return [value] if type(value) in (int, float) else value


def _vector(values: Any, size: int, key: str) -> Array:
    """The parser has refused NaN and infinity already."""
    values = _as_list(values)
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        raise invalid(f"{key} must be a list of {size} finite numbers.")
    if len(values) != size:
        raise invalid(f"{key} has {len(values)} numbers, but the model takes {size}.")
    return np.array(values, dtype=float)


def _coverage(request: Message) -> float | None:
    config = request.get("config")
    coverage = config.get("coverage") if isinstance(config, dict) else None
    if coverage is not None and not isinstance(coverage, float):
        raise invalid("coverage must be a share between 0 and 1, such as 0.9.")
    return coverage


def _finite(vector: Array) -> Array:
    if not np.isfinite(vector).all():
        message = "The result overflows. Check that the inputs are near the training range."
        raise ProtocolError("InvalidOutput", message)
    return vector


def application(bridge: Bridge) -> Any:
    """The aiohttp application. A prediction costs less than handing it to a thread would."""
    limit = SPARE_BYTES + BYTES_PER_NUMBER * (2 * bridge.inputs + bridge.outputs)

    async def info(_: Any) -> Any:
        return _reply({"protocolVersion": 1.0, "models": [bridge.name]})

    async def post(request: Any) -> Any:
        try:
            message = await _parse(request.read, limit)
            with np.errstate(all="ignore"):
                return _reply(bridge.answer(request.match_info["endpoint"], message))
        except ProtocolError as error:
            status = 500 if error.kind == "InvalidOutput" else 400
            return _reply({"error": {"type": error.kind, "message": str(error)}}, status)

    app = web.Application(client_max_size=limit)
    app.add_routes([web.get("/Info", info), web.post("/{endpoint}", post)])
    return app


async def _parse(read: Callable[[], Awaitable[bytes]], limit: int) -> Any:
    try:
        return orjson.loads(await read())
    except web.HTTPRequestEntityTooLarge as error:
        raise invalid(f"The request is over this model's limit of {limit} bytes.") from error
    except (orjson.JSONDecodeError, web.RequestPayloadError, ConnectionError) as error:
        raise invalid(f"The request is not JSON with finite numbers: {error}.") from error


def _reply(message: Message, status: int = 200) -> Any:
    body = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    return web.Response(body=body, status=status, content_type="application/json")


def listen(host: str, port: int) -> socket.socket:
    """A socket that accepts connections from now on. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another host or port."
        ) from error


def run(bridge: Bridge, listener: socket.socket) -> None:
    """Answer requests until Ctrl-C or SIGTERM."""
    web.run_app(application(bridge), sock=listener, print=None, access_log=None, shutdown_timeout=1)
