"""Which runs are seeds of one setting."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tfwire.errors import TfwireError, TfwireWarning, UsageError, unknown_name
from tfwire.events.analysis.hparam_sources import Hparams
from tfwire.events.analysis.parts import DATE, SEED_IN_NAME, comparable
from tfwire.events.analysis.vocabulary import is_incidental, is_seed
from tfwire.units import first_few

ALL_RUNS = "all runs"
_SEED_PART = re.compile(rf"[/_,-]?({SEED_IN_NAME.pattern}|(?<![a-z])(run|trial|rep|fold)[_=-]?\d+)", re.IGNORECASE)
_COUNTER = re.compile(r"(?:^|[/_-])(?:version_|s)?(\d{1,4})$")


class Group(NamedTuple):
    # Such as "lr=0.01, size=64", "lr0.01/*" or "PPO".
    name: str
    runs: list[str]
    # Its value of each hyperparameter in `Groups.by`.
    values: tuple[Any, ...] = ()


class Groups(NamedTuple):
    # In the order of their values, or of their names with numbers by size.
    groups: list[Group]
    by: list[str]
    # Whether the runs' names took part, so that the values alone do not tell the groups apart.
    by_names: bool
    # Sentences for the user, on what was chosen for them.
    notes: list[str]

    def name_of_run(self) -> dict[str, str]:
        return {run: group.name for group in self.groups for run in group.runs}


def natural_key(name: str) -> list[Any]:
    """Sorts "seed2" before "seed10", and "lr0.05" before "lr0.1"."""
    return [float(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def value_text(value: object) -> str:
    """A hyperparameter with all its digits. TensorBoard's plugin records whole numbers as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value)


def _value_key(value: Any) -> tuple[int, Any]:
    if isinstance(value, str):
        return 1, natural_key(value)
    return (2, 0) if value is None or value != value else (0, value)


def group_names(runs: Sequence[str], pattern: str) -> list[str]:
    """The group of each run by a regular expression; see `group_runs`."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"the group pattern {pattern!r} is not a regular expression: {error}") from None
    matches = [compiled.search(run) for run in runs]
    hint = r"it is a regular expression for the part of the name that differs, such as 'seed_?\d+'"
    if runs and not any(matches):
        raise TfwireError(f"the group pattern {pattern!r} matches no run, such as {runs[0]!r}; {hint}")
    names = [
        run if not match else "/".join(filter(None, match.groups())) if compiled.groups else compiled.sub("*", run, 1)
        for run, match in zip(runs, matches, strict=True)
    ]
    if len(set(names)) == len(runs) and not compiled.groups:
        # Seeds start at different times, so a date in their names would keep them all apart.
        names = [DATE.sub("*", name) if match else name for name, match in zip(names, matches, strict=True)]
    if len(set(names)) == len(runs) > 1:
        warnings.warn(f"the group pattern {pattern!r} puts no two runs together; {hint}", TfwireWarning, stacklevel=3)
    return names


def _names_without_seeds(runs: Iterable[str]) -> dict[str, str]:
    """Each run's name without "seed3" or the like, or else without a counter such as that of "PPO_1"."""
    names, counted = {}, defaultdict[str, dict[str, int]](dict)
    for run in runs:
        names[run] = run
        if _SEED_PART.search(run):
            names[run] = DATE.sub("*", _SEED_PART.sub("", run)).lstrip("/_-") or ALL_RUNS
        elif match := _COUNTER.search(run):
            counted[run[: match.start()] or ALL_RUNS][run] = int(match[1])
    for stem, numbers in counted.items():
        # A counter has next to no gaps, unlike the sizes in "batch_32" and "batch_64".
        if max(numbers.values()) <= len(numbers) + 1:
            names |= dict.fromkeys(numbers, stem)
    return names


def differing(hparams: Iterable[Hparams]) -> dict[str, set[Any]]:
    """The values of each hyperparameter that is not the same in all these sets. A missing one is None."""
    sets = [own for own in hparams if own]
    values = {name: {own.get(name) for own in sets} for name in sorted(set[str]().union(*sets))}
    return {name: found for name, own in values.items() if len(found := set(map(comparable, own))) > 1}


def _full_name(name: str, known: set[str]) -> str:
    """The last part of a nested name is enough where only one ends in it."""
    endings = [full for full in known if full.endswith(f"/{name}")]
    if name in known or len(endings) == 1:
        return name if name in known else endings[0]
    if not known:
        raise TfwireError(f"these runs record no hyperparameters, so none is called {name!r}; try --group PATTERN")
    raise unknown_name("hyperparameter", name, known, "--by (by=)")


def _grouped(hparams: Mapping[str, Hparams], by: Sequence[str], names: Mapping[str, str]) -> list[Group]:
    """Group by these hyperparameters and, for the runs that `names` has, by that name too."""
    members = defaultdict(list)
    for run, own in hparams.items():
        members[names.get(run, ""), tuple(comparable(own.get(name)) for name in by)].append(run)
    groups = []
    for name, values in sorted(members, key=lambda key: (natural_key(key[0]), *map(_value_key, key[1]))):
        runs = members[name, values]
        labels = [f"{key}={value_text(value)}" for key, value in zip(by, values, strict=True)]
        # A run without hyperparameters is known by its name alone.
        labels = [name, *labels * bool(hparams[runs[0]])] if name else labels
        groups.append(Group(", ".join(labels) or ALL_RUNS, runs, values))
    return groups


def _same_seeds(groups: Iterable[Group], hparams: Mapping[str, Hparams], seeds: Sequence[str]) -> list[str]:
    """The runs of the first group that has one seed several times."""
    for group in groups if seeds else ():
        keys = {run: tuple(map(hparams[run].get, seeds)) for run in group.runs if hparams[run]}
        for key, count in Counter(keys.values()).most_common(1):
            if count > 1 and key.count(None) < len(key):
                return [run for run in keys if keys[run] == key]
    return []


def _default_groups(hparams: Mapping[str, Hparams]) -> Groups:
    varying = differing(hparams.values())
    seeds = sorted(filter(is_seed, set[str]().union(*hparams.values())))
    incidental = [name for name, values in varying.items() if any(is_incidental(name, value) for value in values)]
    by = [name for name in varying if name not in seeds and name not in incidental]
    names = _names_without_seeds(run for run, own in hparams.items() if not (own and (by or seeds)))
    groups = _grouped(hparams, by, names)
    if _same_seeds(groups, hparams, seeds):
        # One seed twice in a group shows that more differs, such as a data set's path or only the folder's name.
        # What is different in every single run, such as its output folder, is no setting.
        options = [([*by, name], names) for name in incidental if len(varying[name]) < len(hparams)]
        if len(set((stems := _names_without_seeds(hparams)).values())) < len(hparams):
            options.append((by, stems))
        for option in options:
            if not _same_seeds(finer := _grouped(hparams, *option), hparams, seeds):
                (by, names), groups = option, finer
                break
    # Runs that share one seed and every setting are told apart only by their names.
    if len(groups) == 1 and not any(seed in varying for seed in seeds):
        groups = _grouped(hparams, by, names := _names_without_seeds(hparams))
    how = " and ".join([first_few(by, 8)] * bool(by) + ["the runs' names"] * bool(names))
    ignored = first_few([name for name in varying if name not in by], 5)
    note = f"grouped by {how}" if how else "all runs are one group"
    notes = [f"{note}{f', ignoring {ignored}' * bool(ignored)}; choose with --by or --group"] * (len(hparams) > 1)
    if twice := _same_seeds(groups, hparams, seeds):
        notes.append(f"{first_few(twice, 3)} are in one group and have the same seed, yet each counts")
    return Groups(groups, by, bool(names) or not by, notes)


def find_groups(
    hparams: Mapping[str, Hparams], by: str | Iterable[str] | None = None, pattern: str | None = None
) -> Groups:
    """Group runs, each given with its hyperparameters, by some of those or by a pattern in their names.

    With neither, runs are grouped by every hyperparameter that differs except seeds, paths and times. Runs that
    record none are grouped by their names.
    """
    chosen = [by] if isinstance(by, str) else list(by or ())
    if chosen and pattern:
        raise UsageError("group by hyperparameters (--by) or by a pattern (--group), not both")
    if pattern:
        names = dict(zip(hparams, group_names(list(hparams), pattern), strict=True))
        return Groups(_grouped(hparams, [], names), [], True, [])
    if not chosen:
        return _default_groups(hparams)
    known = set[str]().union(*hparams.values())
    chosen = list(dict.fromkeys(_full_name(name, known) for name in chosen))
    groups, notes = _grouped(hparams, chosen, {}), []
    mixed = {
        name
        for group in groups
        if len(group.runs) > 1
        for name, values in differing(map(hparams.__getitem__, group.runs)).items()
        if not is_seed(name) and not any(is_incidental(name, value) for value in values)
    }
    if mixed:
        notes.append(f"runs within a group also differ in {first_few(sorted(mixed), 5)}")
    return Groups(groups, chosen, False, notes)
