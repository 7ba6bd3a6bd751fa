"""The serving measures of program.py. Each has one replica of each deployment."""

import importlib
import json
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Callable
from typing import Any

from programs import rate

WRK_SECONDS = 3
CONNECTIONS = 32
LARGE_BYTES = 1_000_000
PARTS = 2000

# A replica takes all that the connections send, and two fit beside a package's own actors.
OPTIONS = {"max_ongoing_requests": CONNECTIONS, "ray_actor_options": {"num_cpus": 0.5}}


def start(package: str) -> tuple[Any, str]:
    """The package's serve module, and the URL of a free port on which it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = importlib.import_module(f"{package}.serve")
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    return serve, f"http://127.0.0.1:{port}/"


def bound(serve: Any, target: Any, *args: object) -> Any:
    # Ray writes a line for each request unless it is told not to.
    is_ray = serve.__name__ == "ray.serve"
    quiet = {"logging_config": {"enable_access_log": False}} if is_ray else {}
    return serve.deployment(**OPTIONS, **quiet)(target).bind(*args)


def doubler(serve: Any) -> Any:
    class Doubler:
        async def __call__(self, x: int) -> int:
            return 2 * x

    return bound(serve, Doubler)


def fetch(url: str, body: bytes | None = None) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with direct.open(request) as response:
        return bytes(response.read())


def load(url: str, right: bytes, body: str | None = None) -> float:
    """Requests a second from wrk. The first answer is checked in full, the others by status."""
    if fetch(url, None if body is None else body.encode()) != right:
        raise SystemExit("an answer is wrong")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        if body is not None:
            script.write('wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n')
            script.write(f"wrk.body = [==[{body}]==]\n")
            script.flush()
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{WRK_SECONDS}s", "--script", script.name]
        report = subprocess.check_output(["wrk", *options, url], text=True)
    figure = re.search(r"Requests/sec:\s+([\d.]+)", report)
    if not figure or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"some requests failed:\n{report}")
    return float(figure[1])


def deploy(package: str) -> float:
    """It includes the import of serve, and the start of whatever serving needs."""
    began = time.perf_counter()
    serve, _ = start(package)
    if serve.run(doubler(serve)).remote(21).result() != 42:
        raise SystemExit("an answer is wrong")
    return 1000 * (time.perf_counter() - began)


def calls(package: str, at_once: int) -> float:
    serve, _ = start(package)
    handle = serve.run(doubler(serve))

    def step() -> list[int]:
        responses = [handle.remote(x) for x in range(at_once)]
        return [response.result() for response in responses]

    return rate(step, [2 * x for x in range(at_once)], at_once)


def composed(package: str) -> float:
    class Front:
        def __init__(self, child: Any) -> None:
            self.child = child

        async def __call__(self, x: int) -> int:
            return int(await self.child.remote(x)) + 1

    serve, _ = start(package)
    handle = serve.run(bound(serve, Front, doubler(serve)))
    return rate(lambda: handle.remote(21).result(), 43)


def plain(package: str) -> float:
    async def greet(request: Any) -> str:
        return "ok"

    serve, url = start(package)
    serve.run(bound(serve, greet))
    return load(url, b"ok")


def through_fastapi(package: str) -> float:
    import fastapi

    api = fastapi.FastAPI()

    class Adder:
        @api.post("/sum")
        async def add(self, numbers: list[int]) -> dict[str, int]:
            return {"sum": sum(numbers)}

    serve, url = start(package)
    serve.run(bound(serve, serve.ingress(api)(Adder)))
    return load(url + "sum", b'{"sum":45}', json.dumps(list(range(10))))


def large(package: str) -> float:
    async def measure(request: Any) -> int:
        return len(await request.body())

    serve, url = start(package)
    serve.run(bound(serve, measure))
    return load(url, str(LARGE_BYTES).encode(), "x" * LARGE_BYTES)


def streamed(package: str) -> float:
    from starlette.responses import StreamingResponse

    count = PARTS

    async def lines() -> AsyncIterator[str]:
        for number in range(count):
            yield f"{number}\n"

    async def stream(request: Any) -> StreamingResponse:
        return StreamingResponse(lines())

    serve, url = start(package)
    serve.run(bound(serve, stream))
    return rate(lambda: fetch(url), "".join(f"{n}\n" for n in range(count)).encode(), count)


MEASURES: dict[str, Callable[[str], float]] = {
    "deploy": deploy,
    "handle-call": lambda package: calls(package, 1),
    "handle-calls": lambda package: calls(package, 500),
    "composed-call": composed,
    "http": plain,
    "http-fastapi": through_fastapi,
    "http-large": large,
    "http-stream": streamed,
}
