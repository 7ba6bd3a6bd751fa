"""The native module, from sdk/python/native. Calls that wait release the interpreter lock."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Generic, Literal, TypedDict, TypeVar

from covey._calls import Signature
from covey._environment import Environment
from covey._placement import Shape
from covey._serialization import Subject

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)

VERSION: str

class ObjectRef(Generic[_T_co]):
    def __init__(self, binary: bytes, /) -> None: ...
    def binary(self) -> bytes: ...
    def hex(self) -> str: ...
    def future(self) -> Future[_T_co]: ...
    def __await__(self) -> Generator[Any, None, _T_co]: ...
    def __lt__(self, other: ObjectRef[Any]) -> bool: ...

# The session: module.cc.

class _Facts(TypedDict):
    node: str
    job: str
    namespace: str
    address: str
    is_private: bool

def set_hooks(
    pickle_value: Callable[[Any, Any], Any],
    error_for: Callable[[str, str, Any], BaseException],
    future_of: Callable[[ObjectRef[Any]], Future[Any]],
    /,
) -> None: ...
def join(
    address: str,
    resources: dict[str, float],
    store_bytes: int,
    program: str,
    name: bytes,
    namespace: str,
    wants_output: bool,
    placement_timeout_ms: int | None,
) -> None: ...
def serve_as_template() -> bytes:
    """Returns only in a fork, which has a session, with its CUDA_VISIBLE_DEVICES."""

def close() -> None: ...
def abandon() -> None:
    """Forgets the session without ending it, in the child of a fork."""

def describe() -> _Facts: ...
def home_folder() -> bytes: ...
def holds_secrets(path: bytes, /) -> bool: ...
def did_you_mean(typed: str, known: Sequence[str], /) -> str: ...
def check_resources(amounts: dict[str, float], /) -> dict[str, float]:
    """Those that are not 0, under their proper names."""

class OutputReader:
    def take(self) -> list[tuple[bool, bytes]]:
        """Lines, and whether they are for the error stream. Empty once the session is over."""

# Objects: values.cc and objects.cc.

def set_response_type(cls: type, /) -> None:
    """Has its instances stand for their `_ref` in `get`, `wait` and the arguments of calls."""

def is_encoding() -> bool:
    """Whether it is Covey that is pickling on this thread."""

def put(value: _T, subject: Subject | str | None, is_code: bool, /) -> ObjectRef[_T]: ...
def put_files(archive: memoryview, /) -> ObjectRef[Any]: ...
def get(refs: object, timeout: float | None, /) -> Any: ...
def get_with_size(ref: ObjectRef[_T], /) -> tuple[_T, int]: ...
def wait(refs: list[_T], needed: int, timeout: float | None, /) -> tuple[list[_T], list[_T]]: ...
def is_at_hand(ref: ObjectRef[Any], /) -> bool:
    """Whether `get` would not wait."""

def follow_link(link: ObjectRef[Any], /) -> tuple[ObjectRef[Any] | None, ObjectRef[Any] | None]:
    """A stream's next item and the rest of it. There is no rest at the end, or after a failure."""

def cancel(ref: ObjectRef[Any], force: bool, recursive: bool, /) -> None: ...

class ReadyQueue:
    def watch(self, ref: ObjectRef[Any], token: int, /) -> None: ...
    def take(self) -> list[int]: ...

# Calls: calls.cc and running_call.cc.

class CallTemplate:
    def __init__(
        self,
        name: str,
        signature: Signature,
        code: ObjectRef[Any] | None = None,
        actor: ObjectRef[Any] | None = None,
        profile: int = 0,
        returns: int = 1,
        streaming: bool = False,
        max_retries: int = 0,
        options: bytes = b"",
        wrap: Callable[[list[ObjectRef[Any]]], Any] | None = None,
        deployment: str = "",
    ) -> None: ...
    def submit(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """The first result, or what `wrap` makes of them all."""

    def create_actor(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], plan: bytes, /
    ) -> tuple[ObjectRef[Any], bytes]: ...

class Call:
    def id(self) -> str: ...
    def name(self) -> str: ...
    def code(self) -> bytes: ...
    def options(self) -> bytes: ...
    def is_cancelled(self) -> bool: ...
    def is_finished(self) -> bool: ...
    def must_fetch(self) -> bool:
        """Whether `arguments` or `body` may have to wait, unless `fetch` has done that."""

    def fetch(self) -> None: ...
    def arguments(self) -> tuple[Sequence[Any], dict[str, Any]]: ...
    def send_item(self, item: object, /) -> None: ...
    def finish(self, result: object, /) -> None: ...
    def finish_with_all(self, results: list[Any], /) -> None: ...
    def finish_empty(self) -> None: ...
    def fail(self, kind: str, message: bytes, details: object, retry: bool, /) -> None:
        """Does nothing if the call has ended."""

    def is_http(self) -> bool: ...
    def http(self) -> dict[str, Any] | None:
        """A new ASGI scope, with "covey.route_prefix". Its "path" is the whole path."""

    def body(self) -> bytes: ...
    def respond(
        self,
        status: int,
        headers: Sequence[Sequence[bytes]],
        body: bytes,
        length: int | None,
        last: bool,
        /,
    ) -> None:
        """Parts after the first have status 0 and no headers. The last ends the call."""

    def has_room(self, wake: Callable[[], None], /) -> bool:
        """If the client is behind, the loop calls `wake` once it no longer is, or has gone."""

def next_call() -> Call | None: ...
def signal_on_cancel(signal: int, /) -> None:
    """Has cancellations noted, and the calling thread sent `signal` unless that is 0."""

def run_calls_on_this_thread(current_call: ContextVar[Call | None], slots: int, /) -> None: ...
def leave() -> None: ...

# An event loop's wait, and a replica: poller.cc and replica.cc.

class Poller:
    """One for a process. Its callbacks are called inside `wait`."""

    def __init__(
        self, descriptor: int, on_cancel: Callable[[], None], on_stop: Callable[[], None], /
    ) -> None: ...
    def wait(self, timeout: float | None, room: int, /) -> tuple[bool, int]:
        """Whether the descriptor is readable, and how many calls wait, up to `room`."""

    def take(self) -> Call | None: ...
    def when_ready(self, ref: ObjectRef[Any], callback: Callable[[], None], /) -> None: ...

def assigned_replica() -> tuple[str, str, str, int, str] | None:
    """Its application, deployment, name, max_ongoing_requests and user_config at the start."""

def next_chore(kind: Literal["check", "reconfigure"], /) -> str | None:
    """Waits for one, and gives its user_config, if any. None once the process is to exit."""

def end_chore(kind: Literal["check", "reconfigure"], error: bytes, /) -> None: ...
def pass_checks() -> None: ...
def begin_turn(call: Call | None, /) -> None: ...

# The cluster: control.cc.

def define(shape: Shape, environment: Environment, max_calls: int, /) -> int: ...
def plan_actor(
    shape: Shape,
    environment: Environment,
    name: str,
    namespace: str,
    detached: bool,
    max_restarts: int,
    max_concurrency: int,
    handle: bytes,
    get_if_exists: bool,
) -> bytes: ...
def find_actor(name: str, namespace: str, /) -> tuple[ObjectRef[Any], bytes]: ...
def kill_actor(actor: ObjectRef[Any], may_restart: bool, /) -> None: ...
def actor_names() -> list[tuple[str, str]]: ...
def resource_table(available: bool) -> dict[str, float]: ...
def nodes() -> list[dict[str, Any]]: ...
def new_ref() -> ObjectRef[Any]: ...
def create_group(
    id: ObjectRef[Any],
    ready: object,
    bundles: list[dict[str, float]],
    strategy: str,
    name: str,
    namespace: str,
    detached: bool,
    /,
) -> None: ...
def remove_group(id: str, /) -> None: ...
def find_group(name: str, namespace: str, /) -> list[dict[str, Any]]: ...
def describe_group(id: str, /) -> list[dict[str, Any]]: ...
def list_groups() -> list[dict[str, Any]]: ...
def assigned_actor() -> tuple[bytes, str, bytes, int, int] | None:
    """This process's actor: its id, name, interface, concurrency and restarts so far."""

def assigned_group() -> tuple[str, bool] | None: ...
def assigned_amounts() -> dict[str, float]: ...
def assigned_gpus() -> list[str]: ...

# Experiments: experiments.cc, messages.cc and reports.cc.
#
# A message is a dict with the field names of its .proto, and an enum is its name. A Duration or a
# Timestamp is a float of seconds, a v1.Value is a str, int, float or bool, a v1.Point is a dict of
# those by name, and a v1.Report is a Report. In a request, a field that is None is left unset. An
# answer lacks the messages, `optional` fields and members of a oneof that are unset, and has every
# other field.

class Report:
    """A v1.Report."""

    @property
    def step(self) -> int: ...
    @property
    def number(self) -> int: ...
    @property
    def attempt(self) -> int: ...
    @property
    def date(self) -> float: ...
    @property
    def checkpoint(self) -> str: ...
    @property
    def json(self) -> str: ...
    @property
    def details(self) -> bytes:
        """For `decode`, which gives the dict that was reported. Empty if `json` has it all."""

    @property
    def constants(self) -> str: ...
    @property
    def only_checkpoint(self) -> bool: ...
    @property
    def waits(self) -> bool: ...
    def own_fields(self) -> dict[str, Any]:
        """ "training_iteration", "done" and so on."""

    def metrics(self) -> dict[str, Any]:
        """The own fields, and over them the flat metrics. One that is no number is its text."""

    def find(self, name: str, /) -> float | None:
        """A metric or an own field. NaN if it is no number."""

class TrialProgram:
    """What trials run. Keep it until the experiment has ended, since it holds the objects."""

    def __init__(
        self, name: str, code: ObjectRef[Any], environment: Environment, options: bytes = b""
    ) -> None: ...

def call_experiments(
    request: dict[str, Any], program: TrialProgram | None = None, view: LiveView | None = None
) -> dict[str, Any]:
    """Makes an ExperimentCall, such as {"get": {"name": ...}}, and returns its ExperimentAnswer.

    A submission gets an idempotency key, and `view` gets the answer's "status". A dict that does
    not fit its message raises TypeError or ValueError. A refusal raises what `error_for` makes of
    its status code, such as "NOT_FOUND".
    """

def follow(request: dict[str, Any], view: LiveView | None, /) -> tuple[dict[str, Any], bool]:
    """The FollowResponse to a FollowRequest, and whether the experiment has ended.

    Until it has ended the response lacks its "status", which only `view` gets.
    """

class LiveView:
    """The command line's view of an experiment: see common/view/display.h. It writes nothing."""

    def __init__(
        self,
        medium: Literal["terminal", "log", "notebook", "quiet"],
        resumed: bool,
        place: str,
        resume_advice: str,
    ) -> None: ...
    def draw(self) -> tuple[str, str]:
        """Text for the error stream, and a notebook's block. Call it every second or so."""

    def erase(self) -> str:
        """The text that takes the block off a terminal, until the next `draw`."""

    def expect_stop(self) -> None: ...

def can_redraw(fd: int, /) -> bool:
    """Whether it is a terminal that suits the medium "terminal"."""

def decode(data: bytes, /) -> Any:
    """The value in Report.details or TrialError.exception."""

# Applications: serving.cc. Messages are dicts, as above.

def complete_deployment_options(options: dict[str, Any], /) -> dict[str, Any]:
    """With the defaults filled in: see common/serve_options.h. ValueError if one is bad."""

def complete_http_options(options: dict[str, Any], /) -> dict[str, Any]: ...
def parse_http_options(json: str, /) -> dict[str, Any]: ...
def check_application_name(name: str, /) -> None: ...
def check_deployment_name(name: str, /) -> None: ...
def check_route_prefix(prefix: str, /) -> None: ...
def change_serving(
    request: dict[str, Any], replicas: list[tuple[bytes, ObjectRef[Any]]], /
) -> ObjectRef[None]:
    """Makes a ServeRequest, and gives its `done`. Each deployment has a `plan_actor`, and code."""

def serving_status() -> dict[str, Any]: ...

# A trial's process: trials.cc.

class Trial:
    """One attempt. Any thread may use it."""

    def brief(self) -> dict[str, Any]:
        """Its TrialBrief but for the directive, and "may_be_reused". A bundle is a dict."""

    def set_constants(self, constants: dict[str, Any], /) -> None:
        """For Report.constants. Call it before the first report."""

    def report(
        self, result: dict[Any, Any], checkpoint: bytes | Callable[[], bytes | None] | None, /
    ) -> bool:
        """Sends a report, waits if it must, and says whether the trial is to stop.

        `checkpoint` is the absolute path of a folder, which may be deleted once this returns. A
        function is called for that path only if the experiment wants a checkpoint with this
        report. A true "done" in `result` ends the trial. Once this has said to stop, reports are
        dropped. Signal handlers run only after the wait, which a cancel ends.
        """

    def save(self, checkpoint: bytes, /) -> None:
        """Adds a checkpoint to the last report, even if the trial is to stop."""

    def step(self) -> int:
        """Of the last report, or else of the checkpoint from which it goes on."""

    def is_stopping(self) -> bool:
        """Whether a report has said so, or the call has been cancelled."""

def assigned_trial() -> Trial | None:
    """The trial that the latest call of `next_call` is. End that with `finish_empty` or `fail`."""
