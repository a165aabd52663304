"""A store's folder or bucket."""

import contextlib
import datetime
import functools
import math
import os
import re
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from riskgraph.credentials import safe_url, secrets_in
from riskgraph.credentials import without_credentials as without_credentials
from riskgraph.errors import InputError, RunError, refuse
from riskgraph.outages import Patience, outage

P = ParamSpec("P")
T = TypeVar("T")
_STAMP = "%Y%m%d-%H%M%S-%f"
STAMP_PATTERN = r"\d{8}-\d{6}-\d{6}"
# FTP and the like have one connection, which fsspec shares and threads must not use at once.
_CONNECTION = threading.RLock()


def stamp() -> str:
    """The time now in UTC, as text that sorts in time order."""
    return datetime.datetime.now(datetime.UTC).strftime(_STAMP)


def time_of(name: str) -> datetime.datetime:
    return datetime.datetime.strptime(name[:22], _STAMP).replace(tzinfo=datetime.UTC)


def _patient(
    method: Callable[Concatenate["StoreLocation", P], T],
) -> Callable[Concatenate["StoreLocation", P], T]:
    @functools.wraps(method)
    def call(self: "StoreLocation", /, *arguments: P.args, **options: P.kwargs) -> T:
        return self.outlasting(lambda: method(self, *arguments, **options))

    return call


class StoreLocation:
    """Reads and writes a store's files, in a folder or a bucket, and explains what goes wrong.

    Names are relative to the store. Only names that riskgraph makes are ever written or removed.
    """

    def __init__(self, store: Any) -> None:
        if not isinstance(store, str | os.PathLike) or not os.fspath(store):
            raise refuse("store", "a folder's path or a URL", store, "Try 'results/study'.")
        import fsspec  # here, so that a run without a store never pays for it
        from fsspec.implementations.local import LocalFileSystem

        url = os.fspath(store)
        self.shown, self._secrets = safe_url(url), secrets_in(url)
        if self._secrets and re.match(r"s3a?://", url):
            way_out = "Put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in ~/.aws/credentials."
            raise refuse("store", "an S3 URL without credentials or a query", self.shown, way_out)
        try:
            if "://" in url:
                # Another process may add to the store at any time, so listings must not be remembered.
                self.fs, self.root = fsspec.url_to_fs(url, use_listings_cache=False)
            else:
                self.fs, self.root = LocalFileSystem(), Path(url).expanduser().resolve().as_posix()
        except (ImportError, ValueError) as error:
            is_s3 = url.startswith("s3")
            way_out = "Install the extra: pip install 'riskgraph[s3]'." if is_s3 else self._cause(error)
            raise refuse("store", "on a file system that is installed", self.shown, way_out) from None
        except Exception as error:  # some file systems connect at once
            raise self._failed("reached", error) from None
        self.is_local = isinstance(self.fs, LocalFileSystem)
        # Buckets are what fsspec reaches asynchronously. Wrappers such as dir:: say so of what they wrap.
        self._is_bucket = self.fs.async_impl and getattr(self.fs, "fs", self.fs).async_impl
        self._patience: Patience | None = None

    @contextlib.contextmanager
    def patiently(self, until: float = math.inf) -> Iterator[None]:
        """Inside, any thread's reads and writes wait for a remote store that is away, and do not fail."""
        if self.is_local or self._patience is not None:
            yield
            return
        patience = self._patience = Patience(f"The store {self.shown!r}", until)
        try:
            yield
        finally:
            patience.end()
            self._patience = None

    def stop_waiting(self) -> None:
        if self._patience is not None:
            self._patience.end()

    def outlasting(self, attempt: Callable[[], T]) -> T:
        """Calls it. Inside `patiently`, it calls it again for as long as the store is away."""
        patience = self._patience
        return attempt() if patience is None else patience.call(attempt)

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def url(self, name: str) -> str:
        return self.path(name) if self.is_local else f"{self.shown.rstrip('/')}/{name}"

    def names(self, folder: str, pattern: str) -> list[str]:
        """As `sizes`, but on a disk without asking about each file, of which there may be thousands."""
        if not self.is_local:
            return list(self.sizes(folder, pattern))
        with self.explaining("read"):
            try:
                return sorted(filter(re.compile(pattern).fullmatch, os.listdir(self.path(folder))))  # noqa: PTH208
            except (FileNotFoundError, NotADirectoryError):
                return []

    @_patient
    def sizes(self, folder: str, pattern: str = ".*", deep: bool = False) -> dict[str, int]:
        """The files in a folder whose names match, in order."""
        with self.explaining("read"):
            try:
                if deep:
                    found = self.fs.find(self.path(folder), detail=True)
                else:  # `find` would pass a folder that cannot be read for an empty one
                    listing = self.fs.ls(self.path(folder), detail=True)
                    found = {each["name"]: each for each in listing if each["type"] != "directory"}
            except (FileNotFoundError, NotADirectoryError) as error:
                if outage(error):
                    raise
                return {}
        start = len(self.path(folder)) + 1
        return {
            path[start:]: each["size"]
            for path, each in sorted(found.items())
            if re.fullmatch(pattern, path[start:])
        }

    @_patient
    def read(self, name: str) -> bytes | None:
        with self.explaining("read"):
            try:
                return self.fs.cat_file(self.path(name))
            except (FileNotFoundError, NotADirectoryError) as error:
                if outage(error):
                    raise
                return None

    @_patient
    def write(self, files: dict[str, Any]) -> None:
        paths = {self.path(name): content for name, content in files.items()}
        with self.explaining("written"):
            if not self._is_bucket:
                for folder in {path.rpartition("/")[0] for path in paths}:
                    self.fs.makedirs(folder, exist_ok=True)
            self.fs.pipe(paths)

    @_patient
    def publish(self, name: str, content: bytes) -> None:
        """Writes a file that readers see whole or not at all, as any object in a bucket is."""
        if self._is_bucket:
            self.write({name: content})
            return
        draft = f"{name}.{secrets.token_hex(4)}.part"
        try:
            self.write({draft: content})
            with self.explaining("written"):
                self.fs.mv(self.path(draft), self.path(name))
        finally:
            self.discard(draft)

    @_patient
    def create(self, name: str, content: bytes) -> bool:
        """Writes a whole file, unless there is one of that name. Returns whether it did."""
        with self.explaining("written"):
            try:
                if self.is_local:
                    self._link(name, content)
                elif self._is_bucket:
                    self.fs.pipe_file(self.path(name), content, mode="create")
                elif self.fs.exists(self.path(name)):  # the rest have no way to do both in one step
                    raise FileExistsError(name)
                else:
                    self.publish(name, content)
            except OSError:
                # Stores refuse in different ways, and a retried write may be refused by its own success.
                if (found := self.read(name)) is None:
                    raise
                return found == content
        return True

    def _link(self, name: str, content: bytes) -> None:
        draft = f"{name}.{secrets.token_hex(4)}.part"
        try:
            self.write({draft: content})
            with self.fs.open(self.path(draft), "ab") as file:
                os.fsync(file.fileno())  # or a power cut could leave the name with no content
            try:
                os.link(self.path(draft), self.path(name))
            except FileExistsError:
                raise
            except OSError:  # a file system without hard links
                with contextlib.closing(self.fs.open(self.path(name), "xb")) as file:
                    file.write(content)
        finally:
            self.discard(draft)

    @_patient
    def remove(self, name: str) -> None:
        with self.explaining("written"), contextlib.suppress(FileNotFoundError):
            if not name.endswith(".zarr"):
                self.fs.rm_file(self.path(name))
            elif self.is_local or not re.search(r"[*?\[]", self.root):
                self.fs.rm(self.path(name), recursive=True)
            else:  # `rm` would take the path for a pattern, which another store may match
                for path in self.fs.find(self.path(name)):
                    self.fs.rm_file(path)

    def discard(self, name: str) -> None:
        """Removes what a failed or finished step left, if the store still allows it."""
        with contextlib.suppress(RunError):
            self.remove(name)

    def check_writable(self) -> None:
        probe = f"runs/.probe-{secrets.token_hex(4)}"
        try:
            self.write({probe: b"probe"})
        except RunError as error:
            if self.is_local:  # a full disk leaves an empty file; a bucket would only be tried again
                self.discard(probe)
            raise (RunError if outage(error) else InputError)(f"{error} Nothing was fitted.") from None
        self.discard(probe)

    def free_bytes(self) -> int | None:
        return shutil.disk_usage(self.root).free if self.is_local else None

    @contextlib.contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Gives the file system to this thread if it needs that, and explains any error."""
        try:
            with contextlib.nullcontext() if self.is_local or self._is_bucket else _CONNECTION:
                yield
        except (InputError, RunError):
            raise
        except Exception as error:  # each file system has errors of its own
            raise self._failed(verb, error) from None

    def _failed(self, verb: str, error: Exception) -> RunError:
        way_out = "Check that it is a folder or bucket, with permission and free space, or choose another."
        if fault := outage(error):
            way_out = f"This may pass ({fault}): try again, and check the address if it does not."
        return RunError(f"The store {self.shown!r} could not be {verb} ({self._cause(error)}). {way_out}")

    def _cause(self, error: Exception) -> str:
        return without_credentials(getattr(error, "strerror", None) or str(error), self._secrets)


@contextlib.contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A hidden file to write beside `target`, which takes its place unless the block raises."""
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
