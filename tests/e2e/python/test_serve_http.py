"""What a Python deployment makes of HTTP: plain handlers, and applications behind serve.ingress."""

import asyncio
import contextlib
import dataclasses
import datetime
import itertools
import json
from pathlib import Path

import numpy
import pydantic
import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, HTTPException, Request
from serving import SMALL, Server, wait_for_load
from standing import run_driver
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, JSONResponse, StreamingResponse

from covey import serve

TEXT = "text/plain; charset=utf-8"


def run(target, *args, **options):
    return serve.run(serve.deployment(**SMALL)(target).bind(*args), **options)


def test_a_handler_gets_a_starlette_request_that_it_can_pass_on(server):
    @serve.deployment(**SMALL)
    class Reader:
        async def __call__(self, request):
            return await request.json()

    class Front:
        def __init__(self, reader):
            self.reader = reader

        async def __call__(self, request):
            return {
                "is_starlettes": isinstance(request, Request),
                "is_disconnected": await request.is_disconnected(),
                "line": [request.method, str(request.url), request.scope["root_path"]],
                "given": [request.query_params["q"], request.headers["X-Kind"]],
                "body": [len(await request.body()), await self.reader.remote(request)],
            }

    run(Front, Reader.bind(), route_prefix="/front")
    body = json.dumps({"padding": "x" * 300_000})
    assert server.request("/front/a?q=b%20c", body.encode(), headers={"x-kind": "d"}).json() == {
        "is_starlettes": True,
        "is_disconnected": False,
        "line": ["POST", f"http://127.0.0.1:{server.port}/front/a?q=b%20c", "/front"],
        "given": ["b c", "d"],
        "body": [len(body), json.loads(body)],
    }

    run(lambda: "no argument", name="bare", route_prefix="/bare")
    assert server.request("/bare").text == "no argument"


def test_what_a_handler_returns_becomes_the_response(server, marks):
    @dataclasses.dataclass
    class Score:
        value: float

    class Label(pydantic.BaseModel):
        day: datetime.date

    async def numbered():
        yield {"n": 1}
        yield {"n": numpy.int8(2)}

    def noting():
        return JSONResponse([], 201, background=BackgroundTask(marks.add, "after"))

    cases = {
        "text": (lambda: "é", TEXT, "é".encode()),
        "bytes": (lambda: b"\xff", "text/plain", b"\xff"),
        "none": (lambda: None, "text/plain", b""),
        "data": (lambda: {"a": [1, None]}, "application/json", b'{"a":[1,null]}'),
        "numpy": (lambda: {numpy.int64(1): numpy.eye(1)}, "application/json", b'{"1":[[1.0]]}'),
        "objects": (
            lambda: (Score(numpy.float32(0.5)), Label(day="2020-01-02")),
            "application/json",
            b'[{"value":0.5},{"day":"2020-01-02"}]',
        ),
        "generator": (lambda: (letter for letter in "abc"), TEXT, b"abc"),
        "lines": (numbered, "application/x-ndjson", b'{"n":1}\n{"n":2}\n'),
        "streaming": (lambda: StreamingResponse(iter("ab"), media_type="a/b"), "a/b", b"ab"),
        "file": (
            lambda: FileResponse(__file__, media_type="a/b"),
            "a/b",
            Path(__file__).read_bytes(),
        ),
    }
    makers = {name: make for name, (make, _, _) in cases.items()} | {"response": noting}
    run(lambda request: makers[request.url.path[1:]]())

    for name, (_, content_type, body) in cases.items():
        answer = server.request(f"/{name}")
        assert (answer.status, answer.headers["content-type"], answer.body) == (
            200,
            content_type,
            body,
        ), name
    assert server.request("/response")[:2] == (201, b"[]")
    marks.wait_for("after")


@pytest.mark.parametrize("wrap", [iter, StreamingResponse])
def test_an_endless_stream_shares_its_replica_and_ends_with_its_client(server, marks, wrap):
    def forever():
        try:
            yield from itertools.repeat(b"x" * 1000)
        finally:
            marks.add("closed")

    async def forever_without_awaiting():
        for item in forever():
            yield item

    def answer(request):
        if request.url.path == "/other":
            return "served"
        return forever() if wrap is iter else wrap(forever_without_awaiting())

    run(answer)
    with contextlib.closing(server.connect()) as connection:
        connection.request("GET", "/")
        with connection.getresponse() as response:
            assert response.read(3_000_000) == b"x" * 3_000_000
            assert server.request("/other").text == "served"
    wait_for_load("answer", queued=0, ongoing=0)
    marks.wait_for("closed")


def test_a_fastapi_application_is_served_under_its_prefix(server, gate, marks):
    app, router, mounted = FastAPI(), APIRouter(prefix="/routed"), FastAPI()

    class Order(pydantic.BaseModel):
        count: int = pydantic.Field(gt=0)

    @app.on_event("startup")
    def start():
        app.state.price = 3

    @app.on_event("shutdown")
    def stop():
        marks.add("stopped")

    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-stamp"] = "seen"
        return response

    @app.exception_handler(LookupError)
    def explain(request, error):
        return JSONResponse("looked in vain", 410)

    def doubled(n: int):
        return 2 * n

    class Base:
        @app.get("/inherited")
        def inherited(self):
            return self.name

        @app.get("/overridden")
        def overridden(self):
            return "base"

    @serve.ingress(app)
    class Shop(Base):
        def __init__(self, name):
            self.name = name

        @app.get("/overridden")
        def overridden(self):
            return f"{super().overridden()} and more"

        @app.post("/orders", response_model=Order)
        async def order(self, order: Order, request: Request, tasks: BackgroundTasks):
            tasks.add_task(gate.wait_async)
            tasks.add_task(marks.add, "ordered")
            return {"count": order.count * request.app.state.price}

        @app.get("/errors/{kind}")
        async def fail(self, kind: str):
            if kind == "nested":
                await serve.get_deployment_handle("Gone", "nowhere", _check_exists=False).remote()
            raise KeyError if kind == "handled" else HTTPException(418)

        @router.get("/")
        async def routed(self, n: int = Depends(doubled)):  # noqa: B008
            return [self.name, n]

        @mounted.get("/where")
        async def where(self, request: Request):
            return [self.name, request.url.path]

        def greet(self, whom):
            return f"{self.name} greets {whom}"

    app.include_router(router)
    app.mount("/mounted", mounted)
    handle = run(Shop, "Ann", route_prefix="/shop")

    assert server.request("/shop/inherited").json() == "Ann"
    assert server.request("/shop/overridden").json() == "base and more"
    assert server.request("/shop/routed/?n=4").json() == ["Ann", 8]
    assert server.request("/shop/mounted/where").json() == ["Ann", "/shop/mounted/where"]
    assert handle.greet.remote("Bo").result() == "Ann greets Bo"

    as_json = {"content-type": "application/json"}
    answer = server.request("/shop/orders", b'{"count": 2}', headers=as_json)
    assert (answer.json(), answer.headers["x-stamp"]) == ({"count": 6}, "seen")
    wait_for_load("Shop", queued=0, ongoing=0)
    gate.open()
    marks.wait_for("ordered")
    assert server.request("/shop/orders", b'{"count": 0}', headers=as_json).status == 422
    kinds = ["http", "handled", "nested"]
    assert [server.request(f"/shop/errors/{kind}").status for kind in kinds] == [418, 410, 503]

    assert "/shop/openapi.json" in server.request("/shop/docs").text
    schema = server.request("/shop/openapi.json").json()
    assert schema["servers"] == [{"url": "/shop"}]
    assert [each["name"] for each in schema["paths"]["/routed/"]["get"]["parameters"]] == ["n"]

    serve.delete("default")
    marks.wait_for("stopped")


def test_classes_that_share_an_application_each_serve_their_own_routes(server):
    app = FastAPI()
    app.get("/common")(lambda: "common")

    def make(number):
        @serve.ingress(app)
        class Numbered:
            @app.get("/number")
            def tell(self):
                return number

        return Numbered

    @serve.ingress(app)
    class Other:
        @app.get("/other")
        def other(self):
            return "other"

    classes = {"one": make(1), "two": make(2), "other": Other}
    for name, cls in classes.items():
        run(cls, name=name, route_prefix=f"/{name}")
    assert [server.request(f"/{name}/common").json() for name in classes] == ["common"] * 3
    assert [server.request(f"/{name}/number").json() for name in ("one", "two")] == [1, 2]
    assert [server.request(f"/{name}/other").status for name in classes] == [404, 404, 200]


def test_any_asgi_application_can_be_built_in_the_replica(cluster):
    def build():
        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                await receive()
                scope["state"]["lock"] = asyncio.Lock()
                await send({"type": "lifespan.startup.complete"})
                return
            said = [scope["root_path"], *scope["state"], (await receive())["body"].decode()]
            await send({"type": "http.response.start", "status": 202})
            await send({"type": "http.response.body", "body": json.dumps(said).encode()})

        return app

    server = Server.start(root_path="/proxied")
    run(serve.ingress(build)(), route_prefix="/raw")
    assert server.request("/raw", b"hello")[:2] == (202, b'["/proxied/raw", "lock", "hello"]')
    serve.shutdown()


def test_an_application_that_cannot_be_served_is_refused(server):
    app = FastAPI()

    class Plain:
        pass

    with pytest.raises(TypeError, match=r"as in @serve.ingress\(app\)"):
        serve.ingress(Plain)
    with pytest.raises(ValueError, match="put that above it"):
        serve.ingress(app)(serve.deployment(Plain))
    with pytest.raises(ValueError, match="both a __call__ method and serve.ingress"):
        serve.ingress(app)(type("Called", (), {"__call__": print}))

    def failing():
        built = FastAPI()
        built.on_event("startup")(lambda: {}["the weights"])
        return built

    failing_once = serve.deployment(max_constructor_retry_count=1, **SMALL)
    with pytest.raises(RuntimeError, match="KeyError: 'the weights'"):
        serve.run(failing_once(serve.ingress(failing)(Plain)).bind())

    app.websocket("/live")(lambda: None)
    with pytest.raises(ValueError, match="does not support WebSocket routes.*'/live'"):
        serve.ingress(app)(Plain)


def test_only_failures_are_logged_and_no_client_is_told_of_them(sandbox):
    source = """
        import asyncio, sys
        from fastapi import FastAPI
        from serving import SMALL, Server, wait_for_load
        from covey import serve

        @serve.deployment(**SMALL)
        async def plain(request):
            if request.url.path == "/plain/wait":
                await asyncio.Event().wait()
            raise ValueError("plain secret")

        app = FastAPI()

        @serve.deployment(**SMALL)
        @serve.ingress(app)
        class Routed:
            @app.get("/wait")
            async def wait(self):
                await asyncio.Event().wait()

            @app.get("/fail")
            async def fail(self):
                raise ValueError("routed secret")

        @serve.deployment(**SMALL)
        class Bare:
            def __init__(self):
                sys.modules["starlette"] = sys.modules["starlette.requests"] = None

            def __call__(self, request):
                return request

        server = Server.start()
        for name, deployment in ("plain", plain), ("routed", Routed):
            serve.run(deployment.bind(), name=name, route_prefix=f"/{name}")
            waiting = server.send(f"/{name}/wait")
            wait_for_load(deployment.name, queued=0, ongoing=1, application=name)
            waiting.hang_up()
            wait_for_load(deployment.name, queued=0, ongoing=0, application=name)
            print(*server.request(f"/{name}/fail")[:2])
        handle = serve.run(Bare.bind())
        print(server.request().status, server.request().status, handle.remote("fine").result())
        serve.shutdown()
    """
    driver = run_driver(sandbox, source)
    *failures, without_starlette = driver.out.splitlines()
    assert [line[:3] for line in failures] == ["500", "500"] and "secret" not in driver.out
    assert without_starlette == "500 500 fine"
    assert driver.err.count("Traceback") == 2
    for once in "ValueError: plain secret", "ValueError: routed secret", "install starlette":
        assert driver.err.count(once) == 1
