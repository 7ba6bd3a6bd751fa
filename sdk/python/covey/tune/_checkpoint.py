"""A folder with the state of a trial."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, Self

from covey import _native, _session
from covey._errors import public
from covey.tune.tune_config import refuse_filesystem

_METADATA = ".metadata.json"


class Checkpoint:
    """That of a result lies on the head's host, and is fetched if it is used on another."""

    filesystem = None

    # The folder of the experiment that keeps it.
    _experiment: str | None = None

    @public
    def __init__(self, path: str | os.PathLike[str], filesystem: None = None) -> None:
        refuse_filesystem(filesystem)
        self.path = os.fsdecode(path)

    @classmethod
    def from_directory(cls, path: str | os.PathLike[str]) -> Self:
        return cls(path)

    @contextlib.contextmanager
    def as_directory(self) -> Iterator[str]:
        """A local folder with its files, to read within the block."""
        if os.path.isdir(self.path):
            yield self.path
            return
        import tempfile

        with tempfile.TemporaryDirectory(prefix="checkpoint_") as folder:
            yield self.to_directory(folder)

    @public
    def to_directory(self, path: str | os.PathLike[str] | None = None) -> str:
        """Copies its files to `path`, or else to a new temporary folder, and returns that."""
        import shutil
        import tempfile

        target = tempfile.mkdtemp(prefix="checkpoint_") if path is None else os.fsdecode(path)
        if not os.path.isdir(self.path):
            self._fetch(os.fsencode(target))
        elif os.path.realpath(target) != os.path.realpath(self.path):
            shutil.copytree(self.path, target, dirs_exist_ok=True)
        return target

    def get_metadata(self) -> dict[str, Any]:
        with self.as_directory() as folder:
            try:
                with open(f"{folder}/{_METADATA}") as file:
                    return dict(json.load(file))
            except FileNotFoundError:
                return {}

    def set_metadata(self, metadata: dict[str, Any]) -> None:
        with open(f"{self.path}/{_METADATA}", "w") as file:
            json.dump(metadata, file)

    def update_metadata(self, metadata: dict[str, Any]) -> None:
        self.set_metadata(self.get_metadata() | metadata)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkpoint) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        return f"Checkpoint(path={self.path})"

    def _fetch(self, target: bytes) -> None:
        if self._experiment is None or _session.current is None:
            advice = "; one on the head's host can be read until covey.shutdown()"
            raise FileNotFoundError(
                f"there is no checkpoint at {self.path}{advice if self._experiment else ''}"
            )
        os.makedirs(target, exist_ok=True)
        request: dict[str, Any] = {"name": self._experiment, "path": self.path}
        while request.get("cursor") != b"":
            try:
                page = _native.call_experiments({"read_files": request})["files"]
            except ValueError as error:
                raise FileNotFoundError(f"cannot fetch the checkpoint: {error}") from None
            for piece in page["pieces"]:
                _write(os.path.join(target, piece["path"]), piece)
            request["cursor"] = page["cursor"]


def _write(path: bytes, piece: dict[str, Any]) -> None:
    if piece["is_folder"]:
        os.makedirs(path, exist_ok=True)
        return
    with open(path, "r+b" if piece["offset"] else "wb") as file:
        file.seek(piece["offset"])
        file.write(piece["data"])
