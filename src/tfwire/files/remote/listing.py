"""The walk of a store's folders.

fsspec's own walk passes over a folder that it cannot list, so a broken connection would drop a run unseen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfwire.errors import AccessError
from tfwire.files.location import Location, Unreadable
from tfwire.files.remote.stores import Info
from tfwire.files.workers import ordered_map

if TYPE_CHECKING:
    from tfwire.files.remote.location import RemoteLocation


def report(location: Location, error: AccessError, unreadable: list[Unreadable] | None) -> None:
    if unreadable is None:
        raise error
    unreadable.append(Unreadable(location, error))


def ask_each[L: Location, R](
    ask: Callable[[L], R], places: Sequence[L], unreadable: list[Unreadable] | None
) -> Iterator[tuple[L, R]]:
    """Each place with its answer, asked side by side. Those that fail are reported and left out."""

    def attempt(place: L) -> R | AccessError:
        try:
            return ask(place)
        except AccessError as error:
            return error

    answers = list(ordered_map(attempt, places, places[0].concurrency if places else 1))
    for place, answer in zip(places, answers, strict=True):
        if isinstance(answer, AccessError):
            report(place, answer, unreadable)
        else:
            yield place, answer


def descend(top: RemoteLocation, infos: list[Info], unreadable: list[Unreadable] | None) -> list[Info]:
    """A folder's own `infos`, followed by all that is in its sub-folders. Links are listed but not followed."""
    found: list[Info] = []
    while infos:
        found += infos
        folders = [top.at(info["name"]) for info in infos if info["type"] == "directory"]
        infos = [info for _, listed in ask_each(type(top).children, folders, unreadable) for info in listed]
    return found


def follow_links(top: RemoteLocation, infos: list[Info], unreadable: list[Unreadable] | None) -> list[Info]:
    """The files among `infos` and behind its links. A folder that is reached twice keeps the first of its names."""
    files = [info for info in infos if info["type"] == "file"]
    links = sorted(info["name"] for info in infos if info["type"] == "link")
    walked = [top.resolved().path] if links else []
    while links:
        places = [top.at(name) for name in links]
        links = []
        for link, entry in ask_each(type(top).find, places, unreadable):
            if entry and not entry.is_dir:
                files.append(link.info())
            elif entry and not _lies_in(real := link.resolved().path, walked):
                for _, listed in ask_each(type(top).children, [link], unreadable):
                    for info in descend(link, listed, unreadable):
                        if _lies_in(real + info["name"][len(link.path) :], walked):
                            continue
                        files += [info] if info["type"] == "file" else []
                        links += [info["name"]] if info["type"] == "link" else []
                walked.append(real)
    return files


def _lies_in(path: str, folders: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def without_markers(infos: list[Info]) -> list[Info]:
    """A flat listing without the empty objects that consoles and mounts store to stand for folders."""
    folders = set[str]()
    for info in infos:
        path = info["name"]
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return [
        info for info in infos if not (info["name"].endswith("/") or (info["name"] in folders and not info["size"]))
    ]


def child_holding(info: Info, folder: str) -> Info:
    """For a file somewhere below a folder, what that folder's own listing would show."""
    name, deeper, _ = info["name"][len(folder) + 1 :].partition("/")
    return {"name": f"{folder}/{name}", "type": "directory"} if deeper else info


def inside(folder: str, infos: list[Info]) -> list[Info]:
    """A folder's listing with each name once, without slashes at the end, and without markers."""
    named: dict[str, Info] = {}
    # Folders come last. Each takes the place of an empty file of its name, which is its marker.
    for info in sorted(infos, key=lambda info: info["type"] == "directory"):
        name = info["name"].rstrip("/")
        is_dir = info["type"] == "directory" or info["name"].endswith("/")
        if name != folder.rstrip("/") and not (is_dir and named.get(name, {}).get("size")):
            named[name] = {**info, "name": name, "type": "directory" if is_dir else info["type"]}
    return list(named.values())
