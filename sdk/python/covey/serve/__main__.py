"""Imports an application and runs it. `covey serve run` and the gRPC service both use this."""

from __future__ import annotations

import argparse
import inspect
import os
import signal
import sys
import time
import traceback
from typing import Any, NoReturn

import covey
from covey import _alias, _errors, _native, _session, serve
from covey.serve import _checks, _control
from covey.serve.exceptions import BadOptionError

_FAILED, _BAD_USAGE, _INTERRUPTED = 1, 2, 130

# How often it looks whether the application is still there.
_WATCH_PERIOD_S = 1


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m covey.serve", allow_abbrev=False)
    add = parser.add_argument
    add("import_path", help="MODULE:ATTRIBUTE, a bound deployment or a function that gives one")
    add("arguments", nargs="*", metavar="KEY=VALUE", help="for that function, as a dict")
    add("--name", default="default", help="the application's")
    routes = parser.add_mutually_exclusive_group()
    routes.add_argument("--route-prefix", help='where it takes HTTP requests; by default "/"')
    routes.add_argument("--no-route", action="store_true", help="take no HTTP requests")
    add("--address", help="the head's; by default as for covey.init")
    add("--cpus", type=float, help="what a private cluster offers")
    add("--gpus", type=float, help="likewise")
    add("--working-dir", help="a folder of which replicas get a copy, to start in")
    add("--app-dir", help="where the module is; by default the working directory")
    add("--host", help="on which workers listen")
    add("--port", type=int, help="likewise")
    add("--request-timeout-s", type=float, help="after which a request gets 408")
    add("--http-json", help="all the options of HTTP, as covey.v1.HttpOptions in JSON")
    add("--non-blocking", action="store_true", help="exit once it runs, and leave it running")
    return parser.parse_intermixed_args()


def _say(message: object) -> None:
    print(f"covey: {message}", file=sys.stderr)


def _exit(status: int, message: object) -> NoReturn:
    # The last of what replicas have printed comes first, so that the cause is at the end.
    covey.shutdown()
    _say(message)
    sys.exit(status)


def _http_changes(given: argparse.Namespace) -> dict[str, Any] | None:
    """None if HTTP is to stay as it is."""
    flags = {name: getattr(given, name) for name in ("host", "port", "request_timeout_s")}
    changes = {name: value for name, value in flags.items() if value is not None}
    if given.http_json is not None:
        changes = _native.parse_http_options(given.http_json) | changes
    elif not changes:
        return None
    _native.complete_http_options(changes)
    return changes


def _import(import_path: str, folder: str) -> Any:
    if import_path.endswith((".yaml", ".yml")):
        raise BadOptionError(
            "Covey does not support Serve's YAML files; give each application's import_path, such"
            ' as "app:model", and set its options in Python'
        )
    module, _, name = import_path.rpartition(":" if ":" in import_path else ".")
    if not module or not name or "py" in (name, module.rpartition(".")[2]) or "/" in module:
        raise BadOptionError(f'give MODULE:ATTRIBUTE, such as "app:model", not "{import_path}"')
    if not os.path.isdir(folder):
        raise BadOptionError(f"there is no folder at {folder}")
    sys.path.insert(0, os.path.abspath(folder))
    # Python would take an edit for none, if it kept the size and came in the same second.
    sys.dont_write_bytecode = True
    try:
        # Unlike import_module, this leaves no frames of its own in a traceback.
        __import__(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise BadOptionError(
            f"there is no module {module} in {sys.path[0]}, or installed"
        ) from None
    found = sys.modules[module]
    for part in name.split("."):
        if not hasattr(found, part):
            hint = _native.did_you_mean(part, dir(found))
            raise BadOptionError(f'the module {module} has no attribute "{name}"{hint}')
        found = getattr(found, part)
    return found


def _application(given: argparse.Namespace) -> serve.Application:
    for argument in given.arguments:
        _checks.require("=" in argument[1:], "an argument", "KEY=VALUE", argument)
    arguments = dict(argument.split("=", 1) for argument in given.arguments)
    found = _import(given.import_path, given.app_dir or given.working_dir or os.curdir)
    if inspect.isfunction(found):
        found = _build(found, arguments)
    elif arguments:
        raise BadOptionError(f"{given.import_path} is no function, so it takes no KEY=VALUE")
    if not isinstance(found, serve.Application):
        raise BadOptionError(
            f"{given.import_path} must be an application, which a deployment's bind() returns, or a"
            f" function that gives one; it gives {found!r:.80}"
        )
    return found


def _build(builder: Any, arguments: dict[str, str]) -> object:
    """As in Ray, a parameter whose type is a pydantic model gets one."""
    parameters = list(inspect.signature(builder, eval_str=True).parameters.values())
    if not parameters and not arguments:
        return builder()
    kind = parameters[0].annotation if parameters else None
    is_model = hasattr(kind, "model_validate") or hasattr(kind, "parse_obj")
    return builder(kind(**arguments) if kind and is_model else arguments)


def _join(given: argparse.Namespace) -> None:
    # The module may have called init itself.
    if not covey.is_initialized():
        covey.init(
            given.address or None,
            num_cpus=given.cpus,
            num_gpus=given.gpus,
            runtime_env={"working_dir": given.working_dir},
        )
    if given.non_blocking and _session.require().facts["is_private"]:
        raise BadOptionError(
            "--non-blocking needs a standing cluster, since a private one ends with this command;"
            " start one with `covey head` and `covey worker`, or give its --address"
        )


def _run(given: argparse.Namespace, application: serve.Application, http: Any) -> None:
    if http is not None:
        _control.start(http)
    route: dict[str, Any] = {}
    if given.no_route or given.route_prefix is not None:
        route = {"route_prefix": given.route_prefix}
    serve.run(application, name=given.name, **route)
    status = serve.status()
    prefix = status.applications[given.name].route_prefix
    urls = [
        f"http://{each.address}{prefix}" for each in status.listeners if each.address and prefix
    ]
    _say(f"the application {given.name} is running" + (f" at {', '.join(urls)}" if urls else ""))


def _serve(given: argparse.Namespace, application: serve.Application, http: Any) -> None:
    """Until it is interrupted, or somebody else deletes the application."""
    # If a rollout is interrupted, what was there before is not this command's to delete.
    is_ours = given.name not in _control.applications()
    try:
        _run(given, application, http)
        is_ours = True
        while given.name in _control.applications():
            time.sleep(_WATCH_PERIOD_S)
    except KeyboardInterrupt:
        if not is_ours:
            raise
        if given.name in _control.applications():
            serve.delete(given.name)
    _say(f"the application {given.name} has been deleted")


def _prepare(given: argparse.Namespace) -> tuple[serve.Application, Any]:
    with _checks.refusing():
        _checks.application_name(given.name)
        _checks.route_prefix(given.route_prefix)
        http = _http_changes(given)
    try:
        return _application(given), http
    except BadOptionError:
        raise
    except Exception as error:
        trace = _errors.users_frames(error.__traceback__)
        traceback.print_exception(error.with_traceback(trace))
        _exit(_BAD_USAGE, f"cannot load {given.import_path}: {type(error).__name__}: {error}")


def main() -> None:
    given = _parse()
    _alias.install()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        application, http = _prepare(given)
        _join(given)
        (_run if given.non_blocking else _serve)(given, application, http)
    except KeyboardInterrupt:
        _exit(_INTERRUPTED, "interrupted; on a standing cluster, what was under way goes on")
    except ValueError as error:
        _exit(_BAD_USAGE, error)
    except (covey.exceptions.RayError, RuntimeError, OSError) as error:
        _exit(_FAILED, error)


if __name__ == "__main__":
    main()
