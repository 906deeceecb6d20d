"""A path or a URI, behind pyarrow's file systems."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyarrow import ArrowException, fs
from safetensors import SafetensorError

from raysst.core.errors import InputError, StorageError

_HARMLESS = (
    "region",
    "scheme",
    "endpoint_override",
    "allow_bucket_creation",
    "project_id",
    "enable_tls",
)


def is_uri(location: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(location)


def without_secrets(location: str | os.PathLike[str]) -> str:
    """A location that is safe to show and to store, and means the same from any folder."""
    if is_uri(location):
        base, _, query = re.sub(r"://[^/@]*:[^@]*@", "://", os.fspath(location)).partition("?")
        kept = [part for part in query.split("&") if part.partition("=")[0] in _HARMLESS]
        return f"{base}?{'&'.join(kept)}" if kept else base
    return os.path.abspath(os.path.expanduser(location))


@dataclass(frozen=True)
class StoragePath:
    filesystem: Any
    path: str
    shown: str  # for messages

    @classmethod
    def of(cls, location: str | os.PathLike[str]) -> "StoragePath":
        if not is_uri(location):
            return cls(fs.LocalFileSystem(), without_secrets(location), os.fspath(location))
        shown = without_secrets(location).partition("?")[0].rstrip("/")
        try:
            filesystem, path = fs.FileSystem.from_uri(os.fspath(location))
        except (ArrowException, OSError) as error:
            reason = str(error).replace(os.fspath(location), shown)
            raise InputError(f"Cannot open {shown}: {reason}") from error
        return cls(filesystem, path.rstrip("/"), shown)

    @classmethod
    def for_output(cls, location: str | os.PathLike[str]) -> "StoragePath":
        """As `of`, but a Ray job's relative path goes under ~/raysst-runs.

        Such a job runs in a temporary copy of its working directory, which Ray deletes.
        """
        relative = not is_uri(location) and not Path(location).expanduser().is_absolute()
        if relative and "working_dir_files" in Path.cwd().parts:
            return cls.of(Path.home() / "raysst-runs" / location)
        return cls.of(location)

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> "StoragePath":
        return replace(self, path=f"{self.path}/{name}", shown=f"{self.shown.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def exists(self) -> bool:
        return bool(self._type() != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self._type() == fs.FileType.Directory)

    def files(self) -> list[str]:
        """The files in this folder, as sorted relative paths."""
        selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        found = [info.path for info in self.filesystem.get_file_info(selector) if info.is_file]
        return sorted(path[len(self.path) :].lstrip("/") for path in found)

    def open(self) -> Any:
        """A seekable binary file."""
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    @contextmanager
    def writing(self) -> Iterator[Any]:
        """A binary stream whose file appears whole or not at all."""
        # These show an object only once it is closed, and S3 cannot move one of over 5 GB.
        direct = self.filesystem.type_name in ("s3", "gcs")
        partial = self.path if direct else f"{self.path}.partial"
        try:
            if self.is_local:
                Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            with self.filesystem.open_output_stream(partial, compression=None) as stream:
                yield stream
            if self.is_local:
                with open(partial, "r+b") as file:
                    os.fsync(file.fileno())
            if not direct:
                self.filesystem.move(partial, self.path)
        except BaseException as error:
            with suppress(OSError):
                self.filesystem.delete_file(partial)
            if isinstance(error, OSError):
                raise StorageError(f"Cannot write {self}: {error}") from error
            raise

    def write(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)

    def remove(self) -> None:
        if self.is_folder():
            for name in () if self.is_local else self.files():
                self.filesystem.delete_file(f"{self.path}/{name}")
            if self.is_folder():  # in an object store, a folder may be only its files
                self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)

    def copy_files_to(self, target: "StoragePath") -> None:
        for name in self.files():
            with (self / name).open() as source, (target / name).writing() as stream:
                stream.upload(source)

    def move_files_to(self, target: "StoragePath") -> None:
        """From a local folder. A local target must be on the same disk.

        Each file gets the mode of a new one: safetensors writes for the owner alone.
        """
        if not target.is_local:
            self.copy_files_to(target)
            return
        # Reading the umask would mean setting it, for every thread.
        (probe := Path(self.path, ".mode")).touch()
        mode = probe.stat().st_mode
        probe.unlink()
        for name in self.files():
            os.chmod((self / name).path, mode)
            with open((self / name).path, "r+b") as file:
                os.fsync(file.fileno())
            Path(target.path, name).parent.mkdir(parents=True, exist_ok=True)
            os.replace((self / name).path, (target / name).path)

    def _type(self) -> Any:
        try:
            return self.filesystem.get_file_info(self.path).type
        except OSError as error:
            raise InputError(f"Cannot open {self}: {error}") from error


@contextmanager
def staged(target: StoragePath) -> Iterator[Path]:
    """A local folder whose files go to `target` if the block succeeds."""
    try:
        if target.is_local:
            Path(target.path).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            ".partial", ".", target.path if target.is_local else None
        ) as folder:
            yield Path(folder)
            StoragePath.of(folder).move_files_to(target)
    except (OSError, SafetensorError) as error:
        raise StorageError(f"Cannot write {target}: {error}") from error


@contextmanager
def fetched(source: StoragePath) -> Iterator[Path]:
    """`source` as a local folder."""
    if source.is_local:
        yield Path(source.path)
    else:
        with tempfile.TemporaryDirectory() as folder:
            source.copy_files_to(StoragePath.of(folder))
            yield Path(folder)


@contextmanager
def local_model(name: str) -> Iterator[str]:
    """A model's name as transformers takes it: one in an object store is fetched."""
    if not is_uri(name):
        yield name
        return
    if not (StoragePath.of(name) / "config.json").exists():
        raise InputError(f"{StoragePath.of(name)} holds no model: it has no config.json.")
    with fetched(StoragePath.of(name)) as folder:
        yield str(folder)
