"""What `serve.ingress` knows of Starlette and FastAPI: their routes, and how to pickle them.

It is imported only once Starlette has been. FastAPI may be missing.
"""

from __future__ import annotations

import http
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import State
from starlette.responses import PlainTextResponse
from starlette.routing import Host, Mount, Router, WebSocketRoute

from covey import _serialization
from covey._unsupported import refusal
from covey.serve.exceptions import (
    BackPressureError,
    DeploymentUnavailableError,
    RequestTimeoutError,
)

_Function = Callable[..., Any]

# What a call through a handle may raise that is no fault of the route's.
_STATUSES = {BackPressureError: 503, DeploymentUnavailableError: 503, RequestTimeoutError: 408}

_DERIVED_FROM_A_FIELD = ("validators", "pre_validators", "post_validators")


def allow_pickling() -> None:
    # Unpickled in the usual way, it looks for its attributes in itself for ever.
    _serialization.register_serializer(State, serializer=lambda s: s._state, deserializer=State)
    # From FastAPI 0.137 on. It also has a lock, and routes that it derives from these two.
    included: Any = getattr(sys.modules.get("fastapi.routing"), "_IncludedRouter", None)
    if included is not None:
        _serialization.register_serializer(
            included,
            serializer=lambda each: (each.original_router, each.include_context),
            deserializer=lambda parts: included(*parts),
        )
    # The validators of a compiled pydantic 1 cannot be pickled, but can be derived again.
    if field := getattr(sys.modules.get("pydantic.fields"), "ModelField", None):
        kept = [name for name in field.__slots__ if name not in _DERIVED_FROM_A_FIELD]
        _serialization.register_serializer(
            field,
            serializer=lambda each: (field, {name: getattr(each, name) for name in kept}),
            deserializer=_restore_field,
        )


def _restore_field(parts: tuple[Any, dict[str, Any]]) -> Any:
    cls, attributes = parts
    field = cls.__new__(cls)
    for name, value in attributes.items():
        setattr(field, name, value)
    field.validators = []
    field.populate_validators()
    return field


def refuse_websockets(app: object) -> None:
    for _, route in _routes(app):
        if isinstance(route, WebSocketRoute):
            raise refusal(f"WebSocket routes, and the application has one at {route.path!r}")


def methods_of(cls: type, app: object) -> list[_Function]:
    """The endpoints written in `cls` or its bases. By name, since one may hide another there."""
    names = {base.__name__ for base in cls.__mro__}
    methods = [route.endpoint for _, route in _routes(app) if _class_of(route) in names]
    for method in methods:
        is_static = isinstance(inspect.getattr_static(cls, method.__name__, None), staticmethod)
        if not is_static and not inspect.signature(method).parameters:
            raise TypeError(f"{method.__qualname__} is a route and a method, but takes no `self`")
    return methods


def prepare(app: Any, instance: object, methods: list[_Function]) -> Any:
    """Fits a replica's own copy of an application to its instance."""
    refuse_websockets(app)
    _bind_routes(app, instance, methods)
    fastapi = sys.modules.get("fastapi")
    if fastapi is not None and isinstance(app, fastapi.APIRouter):
        # A router counts on an application's middleware.
        router, app = app, fastapi.FastAPI()
        app.router = router
    for part in _parts(app):
        if isinstance(part, Starlette):
            _handle_refusals(part)
    return app


def _parts(app: object) -> Iterator[Any]:
    """It and all that is in it: what middleware wraps, routers, and mounted applications."""
    parts, seen = [app], {id(app)}
    for part in parts:
        yield part
        if isinstance(part, Starlette):
            inner: list[Any] = [part.router]
        elif isinstance(part, Router):
            inner = [route.app for route in part.routes if isinstance(route, Mount | Host)]
            inner += [getattr(route, "original_router", None) for route in part.routes]
        else:
            inner = [getattr(part, "app", None)]
        for each in inner:
            if each is not None and id(each) not in seen:
                seen.add(id(each))
                parts.append(each)


def _routes(app: object) -> list[tuple[Router, Any]]:
    routers = [part for part in _parts(app) if isinstance(part, Router)]
    return [(router, route) for router in routers for route in router.routes]


def _class_of(route: Any) -> str | None:
    """The name of the class in whose body the endpoint of a FastAPI route was written."""
    if not hasattr(route, "dependant") or not inspect.isfunction(route.endpoint):
        return None
    scope = route.endpoint.__qualname__.split(".")[-2:-1]
    return scope[0] if scope and scope != ["<locals>"] else None


def _bind_routes(app: object, instance: object, methods: list[_Function]) -> None:
    """Several classes may share an application, and each serves only its own methods."""
    cls = type(instance)
    # A router may have been included after `methods` were listed.
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    functions: list[_Function] = [member for member in members if inspect.isfunction(member)]
    own = {id(inspect.unwrap(each)) for each in methods + functions}
    taken = set()
    # The later of two at one path wins, so that a subclass can override its base.
    for router, route in reversed(_routes(app)):
        if _class_of(route) is None:
            continue
        endpoint = route.endpoint
        first = next(iter(inspect.signature(endpoint).parameters), None)
        member = inspect.getattr_static(cls, endpoint.__name__, None)
        place = id(router), route.path, frozenset(route.methods)
        if id(inspect.unwrap(endpoint)) not in own or isinstance(member, staticmethod):
            is_kept = first != "self"
        elif is_kept := place not in taken:
            taken.add(place)
            _bind(route, first, cls if isinstance(member, classmethod) else instance)
        if not is_kept:
            router.routes[:] = [other for other in router.routes if other is not route]


def _bind(route: Any, first_parameter: str | None, owner: object) -> None:
    """FastAPI took `self` for a query parameter. The route is mended rather than made again, since
    annotations that are strings cannot be evaluated once their function has been pickled."""
    dependant = route.dependant
    dependant.call = route.endpoint = types.MethodType(route.endpoint, owner)
    dependant.query_params[:] = [p for p in dependant.query_params if p.name != first_parameter]


def _handle_refusals(app: Starlette) -> None:
    """Or else its last resort would answer 500 before the replica could see the exception."""
    for kind, status in _STATUSES.items():

        async def answer(request: object, error: Exception, status: int = status) -> Any:
            return PlainTextResponse(http.HTTPStatus(status).phrase, status)

        if not any(
            base in app.exception_handlers for base in kind.__mro__ if base is not Exception
        ):
            app.add_exception_handler(kind, answer)
    # It is there already if the application was tried out before it was deployed.
    if app.middleware_stack is not None:
        app.middleware_stack = app.build_middleware_stack()
