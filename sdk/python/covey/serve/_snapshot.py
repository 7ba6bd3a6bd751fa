"""The files and the settings with which the replicas of one rollout start, however much later."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import NamedTuple

from covey import _environment, _session, _shipping
from covey._environment import MODULES, WORKING_DIRECTORY, Environment, Settings
from covey.runtime_env import RuntimeEnv


class Surroundings(NamedTuple):
    environment: Environment

    # Where this process can read the user's modules that a replica would import, in its order.
    roots: list[str]

    # What a replica may depend on besides those. One program gives the same in any process.
    facts: object


class Snapshot(_environment.Source):
    """Each has its own copy of any working_dir, where a session keeps the first that it took."""

    def __init__(self, session: _session.Session) -> None:
        super().__init__()
        self.own_folder = session.source.own_folder
        self._contents: dict[tuple[str, ...], bytes] = {}
        settings = _environment.with_replicas(session.context(look_for_edits=True).settings)
        if MODULES in settings.attachments and not session.is_driver:
            # The originals may be on another host.
            self._roots = [_environment.modules_copy(i) for i in range(len(settings.shipped))]
        else:
            self._roots = [entry for entry in settings.path if not _environment.is_installed(entry)]
            _, self._archive = session.source.pinned_modules.snapshot(self._roots, must_look=True)
            modules = {MODULES: self._archive.hex()} if self._archive else {}
            settings = settings._replace(
                shipped=self._roots, attachments=settings.attachments | modules
            )
        self._settings = settings._replace(pins_modules=True)

    def surroundings(self, given: RuntimeEnv) -> Surroundings:
        own = RuntimeEnv(**given if "working_dir" in given else self.own_folder | given)
        settings = self._with(self._settings, own)
        variables = settings.runtime_env.get("env_vars", {})
        chosen = [entry for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry]
        folder = [os.path.realpath(own["working_dir"])] if "working_dir" in own else []
        place = self._digest(*folder, *own.get("excludes", ())) if folder else _place_of(settings)
        return Surroundings(
            self.environment(settings, None),
            roots=[*folder, *chosen, *self._roots],
            facts=(settings.python, sorted(variables.items()), place),
        )

    def _digest(self, root: str, *excludes: str) -> bytes:
        """Of all in a working_dir but its modules, which count only for those that use them."""
        key = root, *excludes
        if key not in self._contents:
            digest = hashlib.sha256()
            for name in _shipping.files_in(root, excludes):
                if not name.endswith(".py"):
                    with contextlib.suppress(OSError), open(f"{root}/{name}", "rb") as file:
                        content = hashlib.file_digest(file, "sha256").digest()
                        digest.update(os.fsencode(name) + b"\0" + content)
            self._contents[key] = digest.digest()
        return self._contents[key]


def _place_of(settings: Settings) -> str:
    """An inherited working_dir, or else the folder from which relative paths start."""
    return settings.attachments.get(WORKING_DIRECTORY, settings.directory)
