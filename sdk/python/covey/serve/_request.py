"""The request that a plain handler is given. Only this module needs Starlette."""

from __future__ import annotations

from typing import Any

import starlette.requests

from covey._native import Call
from covey.serve._asgi import Inbox, Scope


class Request(starlette.requests.Request):
    """It can be passed through a handle, body and all."""

    def __init__(self, scope: Scope, body: bytes, call: Call | None = None) -> None:
        self.inbox = Inbox(body)
        self._whole_body = body
        self._call = call
        super().__init__(scope, self.inbox.receive)

    async def is_disconnected(self) -> bool:
        """Starlette's own would throw away a body that has not been read yet."""
        return self._call is not None and self._call.is_cancelled()

    def __reduce__(self) -> tuple[Any, ...]:
        return Request, (self.scope, self._whole_body)
