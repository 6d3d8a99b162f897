"""Which data sets a folder, a file, a glob or `name@N` holds. This module loads no heavy library."""

import errno
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tfwire.datasets.probe import probe
from tfwire.errors import AccessError, LimitError, TfwireError, UsageError, unknown_name
from tfwire.files import Entry, Location, PathArg, StorageOptions, locate
from tfwire.units import first_few

TFDS_FILES = ("features.json", "dataset_info.json")
_RECORDS_NAME = re.compile(r"\.(tfrecords?|tfrec)(-\d+(-of-\d+)?)?(\.(gz|gzip|zlib|zz|z))?$", re.IGNORECASE)
# Files that are known to be something else, which saves opening them.
_OTHER_NAME = re.compile(
    r"tfevents|\.data-\d+-of-\d+$|^(checkpoint|README|LICENSE)$|\.(arrow|ckpt|crc|csv|gif|h5|hdf5|html|idx|index|ipynb"
    r"|jpe?g|jsonl?|keras|lock|log|md|meta|mp[34]|np[yz]|onnx|parquet|pbtxt|pdf|pkl|png|pth?|pyc?|safetensors|sh|svg|tar"
    r"|toml|tsv|txt|wav|xml|ya?ml|zip)$",
    re.IGNORECASE,
)
_SHARD = re.compile(r"(?P<stem>.*)-(?P<number>\d+)-of-(?P<count>\d+)(?P<suffix>.*)", re.DOTALL)
_AT_COUNT = re.compile(r"(?P<stem>.+)@(?P<count>\d+)(?P<suffix>(\..*)?)", re.DOTALL)
TFDS_SHARD = re.compile(r"[^-]+-(?P<split>.+)\.tfrecord-(?P<number>\d+)-of-(?P<count>\d+)")
_SPLIT_WORD = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|eval|dev)(?![a-z])", re.IGNORECASE)
_SUFFIX = re.compile(r"\.(?!gz$)[a-z]+(\.gz)?$")
_GLOB = re.compile(r"[*?\[]")
# A search gives up on files whose names say nothing after so many that held no records.
MOST_MISSES, _MISSES_IN_A_FOLDER = 64, 8
MOST_SHARDS = 1_000_000


class DataSet(NamedTuple):
    """Files whose records belong together."""

    # A file, a folder or `name@N`. With `split`, it names this data set to the readers.
    path: str
    split: str | None
    shards: list[Entry]
    # The shards that the names of the others promise.
    missing: list[Location]
    # The folder in which TensorFlow Datasets describes the features.
    tfds: Location | None


type DataPath = PathArg | DataSet | Iterable[PathArg | DataSet]


def _natural_order(entry: Entry) -> list[str | int]:
    parts = re.split(r"(\d+)", entry.location.path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _holds_records(entry: Entry) -> bool:
    try:
        found = probe(entry.location)
    except AccessError as error:
        # A name that does not say "records" is no reason to fail for a file that is private or gone.
        if isinstance(error, FileNotFoundError) or error.errno in (errno.EACCES, errno.EPERM):
            return False
        raise
    return found.records and not found.events


def _suffix(entry: Entry) -> str | None:
    """With that of the compression, as in ".records.gz". A compression alone says nothing about the content."""
    return match[0] if (match := _SUFFIX.search(entry.location.name)) else None


class _Prober:
    """Picks the files of records in one folder after another, and opens few files that are something else."""

    def __init__(self, bounded: bool) -> None:
        self._bounded, self._misses = bounded, 0
        self.unopened: list[Entry] = []

    def shards(self, files: list[Entry]) -> list[Entry]:
        # Names that differ only in their digits form a family, for which a few members speak.
        families: dict[str, list[Entry]] = defaultdict(list)
        for entry in files:
            if not _OTHER_NAME.search(entry.location.name):
                families[re.sub(r"\d+", "0", entry.location.name)].append(entry)
        found = [entry for name in list(families) if _RECORDS_NAME.search(name) for entry in families.pop(name)]
        budget, missed = min(self._misses + _MISSES_IN_A_FOLDER, MOST_MISSES), list[Entry]()
        # Large files are the likeliest shards.
        for family in sorted(families.values(), key=lambda family: -sum(entry.size for entry in family)):
            filled = [entry for entry in family if entry.size]
            if self._bounded and self._misses >= budget and not found:
                self.unopened += filled
            elif any(map(_holds_records, filled[:1] + filled[1:][-1:])):
                found += family
            else:
                self._misses += bool(filled)
                missed += filled
        # A file with the suffix of the shards beside it is a shard whose start is damaged, and must not be passed over.
        suffixes = {_suffix(entry) for entry in found} - {None}
        return sorted(found + [entry for entry in missed if _suffix(entry) in suffixes], key=_natural_order)


def _split_word(text: str) -> str | None:
    return match[0].lower() if (match := _SPLIT_WORD.search(text)) else None


def _missing(shards: list[Entry], parts: re.Match[str]) -> list[Location]:
    first, count = shards[0].location, int(parts["count"])
    if count > MOST_SHARDS:
        raise LimitError(f"{first}: a data set may have at most {MOST_SHARDS:,} shards")
    present = {int(match["number"]) for shard in shards if (match := _SHARD.fullmatch(shard.location.name))}
    # Some writers count their shards from 1.
    base = int(count in present and 0 not in present)
    numbers = (f"{number:0{len(parts['number'])}}" for number in range(base, count + base) if number not in present)
    return [first.parent / f"{parts['stem']}-{number}-of-{parts['count']}{parts['suffix']}" for number in numbers]


def _grouped(shards: list[Entry], tfds: Location | None, folder_split: str | None = None) -> Iterator[DataSet]:
    """The data sets among the shards of one folder: each series of -of-N, and the other files by their split."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for shard in shards:
        parts = _SHARD.fullmatch(shard.location.name)
        groups[parts.group("stem", "count", "suffix") if parts else _split_word(shard.location.name)].append(shard)
    for group in groups.values():
        first = group[0].location
        described = TFDS_SHARD.fullmatch(first.name) if tfds else None
        split = described["split"] if described else _split_word(first.name) or folder_split
        if parts := _SHARD.fullmatch(first.name):
            path = first.parent / f"{parts['stem']}@{int(parts['count'])}{parts['suffix']}"
            yield DataSet(str(path), split, group, _missing(group, parts), tfds)
        else:
            yield DataSet(str(first if len(group) == 1 else first.parent), split, group, [], None)


def _by_folder(entries: Iterable[Entry]) -> dict[Location, list[Entry]]:
    folders: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        folders[entry.location.path.removesuffix(entry.location.name)].append(entry)
    return {files[0].location.parent: files for _, files in sorted(folders.items())}


def find_datasets(
    root: Location, entries: Iterable[Entry], bounded: bool = True, unopened: list[Entry] | None = None
) -> list[DataSet]:
    """The data sets among the files of a walk of `root`.

    If `bounded`, few files are opened to no avail, and those that were not looked into are added to `unopened`.
    """
    prober, found = _Prober(bounded), list[DataSet]()
    for folder, files in _by_folder(entries).items():
        below = folder.path.removeprefix(root.path)
        # Hidden folders hold caches and unfinished output.
        if re.search(r"(^|[\\/])\.[^./\\]", below):
            continue
        files = [entry for entry in files if not entry.location.name.startswith(".")]
        described = set(TFDS_FILES) <= {entry.location.name for entry in files}
        found += _grouped(prober.shards(files), folder if described else None, _split_word(below))
    if unopened is not None:
        unopened += prober.unopened
    return found


def _glob(pattern: Location) -> list[Entry]:
    """The files and folders that match, where a part of the path may be a glob or `**`."""
    if not _GLOB.search(pattern.public_path):
        return [entry] if (entry := pattern.find()) else []
    if entry := pattern.find():
        return [entry]
    folders = [entry.location for entry in _glob(pattern.parent) if entry.is_dir]
    found = [entry for folder in folders for entry in folder.listdir() if not entry.location.name.startswith(".")]
    if pattern.name == "**":
        deeper = [entry for inside in found if inside.is_dir for entry in _glob(inside.location / "**")]
        return [folder.stat() for folder in folders] + deeper
    return [entry for entry in found if fnmatchcase(entry.location.name, pattern.name)]


def _among(files: list[Entry], expected: Callable[[Location], bool]) -> list[DataSet]:
    """The data sets of files that the user chose. A shard is missing only if the choice would have included it."""
    found = []
    for folder, shards in _by_folder(files).items():
        described = TFDS_SHARD.fullmatch(shards[0].location.name) and all((folder / n).find() for n in TFDS_FILES)
        for dataset in _grouped(shards, folder if described else None):
            path = str(dataset.shards[0].location) if len(files) == 1 else dataset.path
            found.append(dataset._replace(path=path, missing=list(filter(expected, dataset.missing))))
    return found


def _by_pattern(location: Location) -> list[DataSet]:
    if (wanted := _AT_COUNT.fullmatch(location.name)) and location.parent.find():
        shards = [
            entry
            for entry in location.parent.listdir()
            if (parts := _SHARD.fullmatch(entry.location.name))
            and (parts["stem"], int(parts["count"])) == (wanted["stem"], int(wanted["count"]))
            and (parts["suffix"] == wanted["suffix"] or (not wanted["suffix"] and _RECORDS_NAME.match(parts["suffix"])))
        ]
        exact = [entry for entry in shards if re.search(r"\d$", entry.location.name)]
        return _among(sorted(exact or shards, key=_natural_order), lambda _: True)
    matches = _glob(location)
    prober = _Prober(bounded=False)
    shards = [
        shard for files in _by_folder(e for e in matches if not e.is_dir).values() for shard in prober.shards(files)
    ]
    folders = [entry.location for entry in sorted(matches, key=_natural_order) if entry.is_dir]
    found = [dataset for folder in folders for dataset in find_datasets(folder, folder.walk(), bounded=False)]
    found += _among(shards, lambda shard: fnmatchcase(shard.name, location.name))
    # With `**`, a folder is matched both by itself and as part of the one above.
    return list({(dataset.path, dataset.split): dataset for dataset in found}.values())


def named_datasets(location: Location) -> list[DataSet]:
    """The data sets at a file, a glob or `name@N`, if any. For a folder, use `find_datasets`."""
    entry = location.find()
    if entry is None:
        return _by_pattern(location)
    is_shard = not entry.is_dir and (_RECORDS_NAME.search(location.name) or _holds_records(entry))
    return _among([entry], lambda _: False) if is_shard else []


def _one_split(found: list[DataSet], split: str | None, where: object) -> list[DataSet]:
    """Reading a whole folder must not mix its training and test records, or two versions of one data set."""
    if len(described := sorted({str(dataset.tfds) for dataset in found if dataset.tfds})) > 1:
        raise UsageError(f"{where}: holds several TFDS data sets; name one of {first_few(described, 5)}")
    series = Counter(re.sub(r"@\d+(?=[^@]*$)", "@N", dataset.path) for dataset in found if "@" in dataset.path)
    for name, count in series.items():
        if count > 1 and "@N" in name:
            raise UsageError(f"{where}: holds {name} with {count} different N, perhaps written twice; name one of them")
    if split is None and len({dataset.split for dataset in found}) > 1:
        names = list(dict.fromkeys(dataset.split or dataset.path for dataset in found))
        raise UsageError(
            f"{where}: holds {first_few(names, 8)}; choose one with split= (--split), or name the files with a glob"
        )
    return found


def _resolve(location: Location, split: str | None) -> list[DataSet]:
    entry = location.find()
    if entry and not entry.is_dir:
        return _among([entry], lambda _: False)
    if entry:
        found = _one_split(find_datasets(location, location.walk(), bounded=False), split, location)
    elif not (found := _by_pattern(location)) and not _glob(location):
        raise location.failure(FileNotFoundError())
    if not found:
        hint = (
            "; TFDS can also store ArrayRecord or Parquet files" if entry and (location / TFDS_FILES[1]).find() else ""
        )
        raise TfwireError(f"{location}: holds no TFRecord files{hint}")
    return found


def list_shards(path: DataPath, split: str | None = None, storage_options: StorageOptions = None) -> DataSet:
    """All that a reader was pointed at, as one data set."""
    paths = [path] if isinstance(path, str | os.PathLike | Location | DataSet) else list(path)
    if not paths:
        raise UsageError("the list of paths is empty")
    places = [item if isinstance(item, DataSet) else locate(item, storage_options) for item in paths]
    where = first_few([place.path if isinstance(place, DataSet) else place for place in places], 2)
    found = [one for place in places for one in ([place] if isinstance(place, DataSet) else _resolve(place, split))]
    if split is not None:
        splits = {dataset.split for dataset in found if dataset.split}
        if split not in splits:
            raise unknown_name("split", split, sorted(splits), where)
        found = [dataset for dataset in found if dataset.split == split]
    if len(found) == 1:
        return found[0]
    return DataSet(
        where,
        found[0].split if len({dataset.split for dataset in found}) == 1 else None,
        [shard for dataset in found for shard in dataset.shards],
        [shard for dataset in found for shard in dataset.missing],
        found[0].tfds if len({dataset.tfds for dataset in found}) == 1 else None,
    )
