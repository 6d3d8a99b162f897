"""Files behind an fsspec URL.

stores.py    the table of what differs from one store to the next
base.py      what every location with a URL shares: messages without credentials, and checked reads
client.py    one fsspec file system, made safe for threads and forks
location.py  reading and writing through such a client
listing.py   the walk of a store's folders
upload.py    a file that is being written
web.py       web servers, whose folders are pages of links
hub.py       the Hugging Face Hub, which rations listings
archives.py  members of zip and tar files
copies.py    temporary copies of the files that can only be read from start to end
"""

from collections.abc import Mapping
from typing import Any

from tfwire.errors import AccessError
from tfwire.files import system
from tfwire.files.local import LocalLocation
from tfwire.files.location import Location
from tfwire.files.remote.base import redact
from tfwire.files.remote.client import Client
from tfwire.files.remote.hub import HubLocation
from tfwire.files.remote.location import RemoteLocation
from tfwire.files.remote.web import WebLocation

__all__ = ["RemoteLocation", "locate_url", "redact"]


def locate_url(url: str, storage_options: Mapping[str, Any]) -> Location:
    """The location of a URL, which may be a chain such as zip://logs::s3://bucket/logs.zip."""
    first, _, rest = url.partition("::")
    scheme, _, member = first.partition("://")
    if scheme in ("zip", "tar") and rest:
        from tfwire.files.remote.archives import Archive, ArchiveLocation, member_path

        # As in fsspec, the options for the later parts of a chain stand under the names of their protocols.
        options = {name: value for name, value in storage_options.items() if isinstance(value, dict) and name != scheme}
        file = locate_url(rest if "://" in rest else f"file://{rest}", options)
        return ArchiveLocation(Archive(scheme, file), member_path(member))

    import fsspec

    try:
        fs, path = fsspec.core.url_to_fs(url, **storage_options)
    except Exception as error:  # For a missing protocol, fsspec's message names the package to install.
        raise AccessError(redact(f"{url}: {error}")) from None
    if "local" in fs.protocol and url.startswith(("file://", "local://")):
        return LocalLocation(system.with_slashes(path))
    if path.startswith(("http://", "https://")):
        address, mark, query = path.partition("#")[0].partition("?")
        return WebLocation(Client(fs, url.removesuffix(path), mark + query), address.rstrip("/"))
    client = Client(fs, *_around_path(url, fs))
    if fs.protocol == "hf":
        # The Hub lists a model's files without this word.
        return HubLocation(client, path.removeprefix("models/").rstrip("/"))
    return RemoteLocation(client, path.rstrip("/") or path, names_folder=first.endswith("/"))


def _around_path(url: str, fs: Any) -> tuple[str, str]:
    """What stands before and after the path in a URL: the caches, the scheme and any host; and the rest of a chain."""
    scheme, separator, rest = url.partition("://")
    rest, chained, following = rest.partition("::")
    host = rest.partition("/")[0] if "host" in fs.storage_options else ""
    return scheme + separator + host, chained + following
