"""`serve.ingress`, which gives a deployment's HTTP requests to an ASGI application."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from covey._errors import public

_Class = TypeVar("_Class", bound=type)

_ATTRIBUTE = "_covey_ingress"


@public
def ingress(app: Callable[..., Any]) -> Callable[[_Class], _Class]:
    """Has a class answer HTTP with `app`: a FastAPI or any other ASGI application, or a function
    that builds one in each replica. FastAPI's routes can be methods of the class.

    It goes below `serve.deployment`. The class's methods can still be called through handles.
    """
    if isinstance(app, type) or not (_takes(app, 3) or _is_builder(app)):
        raise TypeError(
            "serve.ingress takes an ASGI application or a function that builds one, as in"
            f" @serve.ingress(app), not {app!r:.100}"
        )

    @public
    def decorate(cls: Any = None) -> Any:
        if cls is None:
            cls = type("ASGIIngressDeployment", (), {"__init__": lambda self, *_, **__: None})
        if not isinstance(cls, type):
            raise ValueError(
                f"serve.ingress decorates a class, not a {type(cls).__name__}; if there is a"
                " @serve.deployment, put that above it"
            )
        if issubclass(cls, Callable):  # type: ignore[arg-type]
            raise ValueError(
                f"{cls.__name__} cannot have both a __call__ method and serve.ingress, since each"
                " would answer its HTTP requests; make the method a route, or rename it"
            )
        members = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
        members[_ATTRIBUTE] = _Ingress(app, _methods_among_routes(app, cls))
        return type(cls)(cls.__name__, (cls,), members)

    return decorate


def app_of(servable: object) -> Any:
    """In a replica: its ASGI application, ready for requests, or None."""
    found = getattr(type(servable), _ATTRIBUTE, None)
    if found is None:
        return None
    app = found.app() if _is_builder(found.app) else found.app
    if not callable(app):
        raise TypeError(
            f"the function given to serve.ingress returned {app!r:.100}, not an ASGI application"
        )
    if "starlette.routing" in sys.modules:
        from covey.serve import _routes

        return _routes.prepare(app, servable, found.methods)
    return app


class _Ingress:
    """What a class takes to its replicas. Only their copies of the application are changed."""

    def __init__(self, app: Callable[..., Any], methods: list[Callable[..., Any]]) -> None:
        self.app = app
        self.methods = methods
        if "starlette.routing" in sys.modules:
            from covey.serve import _routes

            _routes.allow_pickling()

    # Through __init__, since a process that is sent the class may send it on.
    def __reduce__(self) -> tuple[Any, ...]:
        return _Ingress, (self.app, self.methods)


def _is_builder(app: Callable[..., Any]) -> bool:
    """An application may be a function too, but of a scope, `receive` and `send`."""
    return _takes(app, 0) and not any(map(inspect.iscoroutinefunction, (app, type(app).__call__)))


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _methods_among_routes(app: object, cls: type) -> list[Callable[..., Any]]:
    if "starlette.routing" not in sys.modules:
        return []
    from covey.serve import _routes

    _routes.refuse_websockets(app)
    return _routes.methods_of(cls, app)
