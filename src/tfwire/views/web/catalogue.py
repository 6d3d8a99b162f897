"""What the page must know before it asks for anything: the runs, their hyperparameters and settings, and the tags."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfwire.arrays import Index
from tfwire.errors import TfwireError
from tfwire.events.analysis.groups import Groups, find_groups
from tfwire.events.analysis.hparam_sources import Hparams
from tfwire.events.analysis.parts import Part, find_runs
from tfwire.events.analysis.vocabulary import usual_tags
from tfwire.events.kinds import Kind
from tfwire.events.live.snapshot import Snapshot
from tfwire.names import NameFilter
from tfwire.units import and_more, first_few, listed
from tfwire.views.colors import PALETTE

DRAWN_KINDS = (Kind.SCALARS, Kind.HISTOGRAMS, Kind.IMAGES, Kind.AUDIO, Kind.TEXT, Kind.PR_CURVES)
MAX_PROBLEMS = 200


class Grouping(NamedTuple):
    """What the user asked for; see `find_groups`."""

    by: str | Sequence[str] | None = None
    pattern: str | None = None


class Member(NamedTuple):
    """A run of the page is a folder. A trial is what `compare` counts as one run, which may be several folders."""

    trial: int
    # Its place among the trial's parts.
    place: int
    part: Part


def _undrawn(snapshot: Snapshot, tensors: Mapping[str, Index]) -> list[str]:
    extras, sentences = snapshot.extras, []
    if graphs := list(dict.fromkeys(file.run for file in extras.graphs)):
        sentences.append(f"Graphs are not drawn ({first_few(graphs, 3)}); `tfwire export --kind graphs` writes them.")
    if extras.embeddings:
        sentences.append(
            f"Embeddings are not drawn ({first_few(extras.embeddings, 3)}); TensorBoard's projector is for those."
        )
    for plugin, tags in sorted(snapshot.tags_by_plugin(tensors).items()):
        what = "Meshes" if plugin == "mesh" else f"Values of the plugin {plugin!r}" if plugin else "Plain tensors"
        sentences.append(
            f"{what} are not drawn ({first_few(sorted(tags), 3)}); `tfwire export --kind tensors` has them."
        )
    return sentences


def choice_notes(runs: NameFilter, tags: NameFilter) -> list[str]:
    """Whoever sees the page may not know with which options it was made."""
    chosen = {"runs": runs, "tags": tags}
    return [
        f"Only the {noun} that match {first_few(list(map(repr, names.patterns)), 10)} are shown."
        for noun, names in chosen.items()
        if not names.everything
    ]


def limited(problems: Sequence[str]) -> list[str]:
    rest = len(problems) - MAX_PROBLEMS
    return [*problems[:MAX_PROBLEMS], *[f"{and_more(rest)}, which `tfwire verify` lists"] * (rest > 0)]


class Catalogue:
    """The catalogue of one snapshot, which it outlives and so does not keep. `shown` narrows it to some runs."""

    def __init__(self, snapshot: Snapshot, grouping: Grouping, shown: Mapping[str, int] | None = None) -> None:
        self._grouping = grouping
        self.runs = snapshot.roster.runs if shown is None else shown
        # Half a run could pass for a resume, and telling means going through its points, so parts wait for the end.
        found = find_runs(snapshot.roster.runs, snapshot.extras.hparams, snapshot.timelines(), bool(snapshot.loading))
        self._trials = {
            name: run for name, run in found.by_name.items() if any(part.folder in self.runs for part in run.parts)
        }
        self.notes = [f"Groups have {found.joined}."] * bool(found.joined) + found.notes
        self.members = {
            self.runs[part.folder]: Member(trial, place, part)
            for trial, run in enumerate(self._trials.values())
            for place, part in enumerate(run.parts)
            if part.folder in self.runs
        }
        # Why the grouping that was asked for cannot be used.
        self.failure: TfwireError | None = None
        self.groups = self._groups({name: run.hparams for name, run in self._trials.items()})

    def _groups(self, hparams: Mapping[str, Hparams]) -> Groups:
        if any(self._grouping) and hparams:
            try:
                return find_groups(hparams, *self._grouping)
            except TfwireError as error:
                self.failure = error
        return find_groups(hparams)

    def _runs(self) -> dict[str, Any]:
        names, setting = list(self._trials), self.groups.name_of_run()
        members = [self.members[number] for number in self.runs.values()]
        hparams = [self._trials[names[member.trial]].hparams for member in members]
        runs = [
            {"id": number, "name": name, "setting": setting[names[trial]], "part": part.prefix[:-1], "trial": trial}
            for (name, number), (trial, _, part) in zip(self.runs.items(), members, strict=True)
        ]
        columns = {name: [own.get(name) for own in hparams] for name in sorted(set[str]().union(*hparams))}
        return {
            "runs": runs,
            "hparams": [{"name": name, "values": values} for name, values in columns.items()],
            "grouping": listed([*self.groups.by, *["names"] * self.groups.by_names]),
            "grouped": any(self._grouping) and not self.failure,
        }

    def data(self, snapshot: Snapshot, runs_by_tag: Mapping[Kind, Mapping[str, Index]]) -> dict[str, Any]:
        """The part of the answer that is about logs."""
        sets: dict[bytes, tuple[int, Index]] = {}
        tags = {
            str(kind): {
                tag: sets.setdefault(runs.tobytes(), (len(sets), runs))[0]
                for tag, runs in runs_by_tag.get(kind, {}).items()
            }
            for kind in DRAWN_KINDS
        }
        return self._runs() | {
            "sets": [runs.tolist() for _, runs in sets.values()],
            "tags": tags,
            "usual": usual_tags(list(runs_by_tag.get(Kind.SCALARS, ()))),
            "undrawn": _undrawn(snapshot, runs_by_tag.get(Kind.TENSORS, {})),
            "palette": PALETTE,
        }
