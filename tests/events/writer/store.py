"""An object store for tests, under store://. It keeps its objects in a local folder, so that processes share them."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec

from tfwire.files.remote.stores import STORES


class Store(fsspec.AbstractFileSystem):
    """Like the real clients, it cannot append, needs a key, may need a thread pool, and dies in a fork."""

    protocol = "store"

    def __init__(self, key=None):
        super().__init__()
        self.key, self.owner = key, os.getpid()
        self.before_put = self.after_put = lambda: None

    def _open(self, path, mode, **_):
        assert mode == "wb"
        assert self.owner == os.getpid(), "this client is not fork-safe"
        if self.key != "right":
            raise PermissionError("access denied")
        return Upload(self, Path(path))

    def put_object(self, path, data):
        self.before_put()
        path.parent.mkdir(parents=True, exist_ok=True)
        (aside := path.with_name(f"upload-{os.urandom(8).hex()}")).write_bytes(data)
        aside.replace(path)
        self.after_put()


class Upload(io.BytesIO):
    def __init__(self, store, path):
        self.store, self.path = store, path

    def close(self):
        if self.closed:
            return
        data = self.getvalue()
        super().close()
        if os.environ.get("STORE_NEEDS_POOL"):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(int).result()
        self.store.put_object(self.path, data)


fsspec.register_implementation("store", Store, clobber=True)
STORES["store"] = STORES["s3"]
