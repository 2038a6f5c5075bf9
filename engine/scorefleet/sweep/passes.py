"""One pass of a sweep: score what is new or changed, and mark what cannot be read."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scorefleet.api.scoring import Scorer
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import References, add_systems, load_references
from scorefleet.inputs.options import Location
from scorefleet.inputs.paths import address_of
from scorefleet.metrics.base import Needs
from scorefleet.report.formats import printable, some_names
from scorefleet.report.ranking import best_system, no_candidates, other_rows
from scorefleet.report.score_formats import counts_line
from scorefleet.stats.result import Scored
from scorefleet.storage.annotations import KeptAnnotations
from scorefleet.storage.folder import is_gone
from scorefleet.storage.manifest import Broken, Manifest, Swept, SystemEntry, TestSet, references_digest
from scorefleet.storage.naming import checked_name
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep.finding import Checkpoint, find_all
from scorefleet.sweep.listing import FileState, open_for_writing, state_of
from scorefleet.sweep.settings import Inputs, settings_of

SETTLE_SECONDS = 2.0
# Checkpoints are scored together, which shares the work on their references, up to this much text and statistics.
_LEXICAL_GROUP_BYTES = 1 << 29
_NEURAL_GROUP_BYTES = 1 << 32
_STATISTICS_BYTES_A_ROW = 300

log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, inputs: Inputs, scorer: Scorer, run: RunDir) -> None:
        if inputs.options.system_column:
            raise InputError("A sweep takes each file for one checkpoint. Leave --system-column out, or use `score`.")
        if inputs.test_set is not None:
            checked_name(inputs.test_set)
        self.name = inputs.test_set
        """That of its test set, if the user gave one."""
        self._inputs = inputs
        self._scorer = scorer
        self._run = run
        self._identity = inputs.identity
        self._annotations = KeptAnnotations(run.folder)
        self._settings = ""
        self._references: References | None = None
        self._present: dict[str, Checkpoint] = {}
        self._marks: dict[str, Broken] = {}
        self._passed_over: list[str] = []
        self.unreadable: list[str] = []
        """The folders that the last pass could not look in."""
        self.manifest = Manifest()
        """As the last pass left it."""

    def step(self) -> list[str]:
        """Returns the checkpoints that it scored or found broken."""
        self.manifest = self._run.manifest()
        self._take_settings()
        self._find()
        marks = {mark.swept.address: mark for mark in self.broken()}
        self._marks = {}
        for name in self._present:
            mark = marks.get(self._swept(name).address)
            if mark and mark.swept == self._swept(name):
                self._marks[name] = mark
        scored = {name: entry for name, entry in self._scored().items() if self._run.tables.are_sound(entry)}
        new = [name for name in self._present if name not in scored and name not in self._marks]
        done, signatures = self._score(new)
        # A model on the hub, or the device, may have changed since the others were scored.
        unlike = [name for name, entry in scored.items() if signatures - {metric.signature for metric in entry.metrics}]
        done += self._score(unlike)[0]
        if self.broken() != list(self._marks.values()) or not self._run.has_summary_of(self.manifest):
            with self._run.updating() as self.manifest:
                others = [mark for mark in self.manifest.broken if not self._is_own(mark)]
                self.manifest.broken = [*others, *self._marks.values()]
        return done

    def broken(self) -> list[Broken]:
        return list(filter(self._is_own, self.manifest.broken))

    def places(self) -> dict[str, tuple[str, str]]:
        """For each checkpoint whose scores are up to date, its test set and its name in the run directory."""
        names = {address_of(checkpoint.location): name for name, checkpoint in self._present.items()}
        places = {}
        for test_set_name, test_set in self._eligible().items():
            for system, entry in test_set.systems.items():
                name = names.get(entry.swept.address) if entry.swept else None
                if name is not None and entry.swept == self._swept(name):
                    places[name] = (test_set_name, system)
        return places

    def place_of_deleted(self, system: str) -> tuple[str, str] | None:
        """That of a checkpoint whose file is gone, if its scores are still comparable."""
        for name, test_set in self.test_sets().items():
            if system not in self._present and system in test_set.systems and test_set.is_current(system):
                return name, system
        return None

    def test_sets(self) -> dict[str, TestSet]:
        """Those of its checkpoints. There are several only if checkpoints bring their own references."""
        present = {swept.address: swept for swept in map(self._swept, self._present)}
        with_settings = {}
        with_checkpoints = {}
        for name, test_set in self._eligible().items():
            for swept in (entry.swept for entry in test_set.systems.values()):
                if swept and swept.settings == self._settings:
                    with_settings[name] = test_set
                if swept and swept == present.get(swept.address):
                    with_checkpoints[name] = test_set
        return with_checkpoints or with_settings

    def best(self, label: str) -> str:
        test_set, *others = self.test_sets().values()
        if others:
            raise other_rows(next(iter(others[0].systems)), next(iter(test_set.systems)))
        systems = test_set.systems
        addresses = {self._swept(name).address for name in self._present}
        marked = {mark.swept.address for mark in self.broken()}
        absent = [name for name, entry in systems.items() if entry.swept and entry.path not in addresses]
        deleted = [name for name in absent if is_gone(systems[name].path)]
        barred = no_candidates(deleted, [name for name, entry in systems.items() if entry.path in marked])
        scored = {entry.path for entry in self._scored().values()}
        present = [name for name, entry in systems.items() if entry.swept and entry.path in scored]
        return best_system(test_set, label, present, barred)

    def _eligible(self) -> dict[str, TestSet]:
        return {name: each for name, each in self.manifest.test_sets.items() if self.name in (None, name)}

    def _is_own(self, mark: Broken) -> bool:
        return mark.sweep in (self._identity, "")  # Format 1 had one sweep.

    def _is_marked(self, name: str) -> bool:
        """Whether it was found broken as it is now."""
        return name in self._marks and self._marks[name].swept == self._swept(name)

    def _swept(self, name: str) -> Swept:
        location, state = self._present[name]
        return Swept(self._settings, state, address_of(location))

    def _scored(self) -> dict[str, SystemEntry]:
        """The checkpoints whose scores are of their present files and settings."""
        test_sets = self.manifest.test_sets
        return {name: test_sets[test_set].systems[system] for name, (test_set, system) in self.places().items()}

    def _take_settings(self) -> None:
        settings = settings_of(self._inputs, self._scorer, self._run.folder.local)
        if settings != self._settings:
            self._settings = settings
            self._references = None
            self._scorer.resolve_again()

    def _find(self) -> None:
        found = find_all(self._inputs.checkpoints, [*self._inputs.files, *self._inputs.excluded, self._run.folder.name])
        unsaid = some_names(sorted(set(found.passed_over) - set(self._passed_over)))
        if unsaid:
            log.info("Not taken for predictions: %s. A glob can choose any file.", unsaid)
        unsaid = some_names(sorted(set(found.unreadable) - set(self.unreadable)))
        if unsaid:
            log.warning("Cannot read these folders, so no checkpoint in them is scored: %s.", unsaid)
        self._present, self._passed_over, self.unreadable = found

    def _score(self, names: list[str]) -> tuple[list[str], set[str]]:
        """Returns those that it scored or found broken, and the signatures that all checkpoints should have."""
        done: list[str] = []
        signatures: set[str] = set()
        takes_over = self._inputs.follows_references and bool(self._inputs.references)
        for corpus in self._grouped(self._read(names)):
            if not takes_over and self._is_refused(corpus):
                continue
            scored = self._score_group(corpus)
            if scored is None:
                continue
            swept = {name: self._swept(name) for name in scored.corpus.systems}
            for name, system in self._run.write(scored, self.name, swept, takes_over).items():
                shown = f"{system} in {self.name}" if self.name else system
                log.info("%s", counts_line(shown, len(corpus), scored.result.counts(name)))
            self.manifest = self._run.manifest()
            done += swept
            # Where each file brings its own rows, signatures differ by right.
            if self._inputs.references and self._inputs.options.unmatched != "shared":
                signatures = {job.signature for job in scored.result.jobs}
            del corpus, scored
        return done + [name for name in names if self._is_marked(name)], signatures

    def _score_group(self, group: Corpus) -> Scored | None:
        """Marks the checkpoints whose predictions are refused. That cleans them again, so it waits for a refusal."""
        try:
            return self._scorer.score_corpus(group, self._run, self._annotations)
        except InputError:
            sound = [name for name in group.systems if self._passes_checks(name, group)]
            if len(sound) == len(group.systems):
                raise
        return self._score_group(_only(group, sound)) if sound else None

    def _passes_checks(self, name: str, group: Corpus) -> bool:
        try:
            self._scorer.check_predictions(_only(group, [name]))
        except InputError as refusal:
            self._mark(name, refusal)
            return False
        return True

    def _mark(self, name: str, refusal: InputError) -> None:
        self._marks[name] = Broken(name, str(refusal), self._swept(name), self._identity)

    def _is_refused(self, corpus: Corpus) -> bool:
        """Where checkpoints bring their own references, one that differs from its test set's stops no other."""
        try:
            self._run.check_test_set(corpus, self.name)
        except InputError as refusal:
            if self._inputs.references:
                raise
            for name in corpus.systems:
                self._mark(name, refusal)
            return True
        return False

    def _read(self, names: list[str]) -> Iterator[Corpus]:
        """Marks those that are broken."""
        if not names:
            return
        references = self._loaded_references()
        modified = max(FileState(*file).modified_ns for name in names for file in self._present[name].state)
        age = time.time() - modified / 1e9
        time.sleep(min(SETTLE_SECONDS, max(0, SETTLE_SECONDS - age)))
        being_written = {path for file in map(Path, open_for_writing()) for path in (file, *file.parents)}
        earlier_marks = {mark.swept.address: mark for mark in self.broken()}
        for name in names:
            location, state = self._present[name]
            outcome: Corpus | InputError | None = None
            if Path(location).resolve() not in being_written and state_of(location) == state:
                try:
                    outcome = add_systems(references, {name: Location(location)}, self._inputs.options)
                except InputError as refusal:
                    outcome = refusal
            if outcome is None or state_of(location) != state:
                log.info("%s is still being written, and waits for the next pass.", printable(name))
                if address_of(location) in earlier_marks:  # It stays broken until it has been read.
                    self._marks[name] = earlier_marks[address_of(location)]
            elif isinstance(outcome, InputError):
                self._mark(name, outcome)
            else:
                yield outcome

    def _loaded_references(self) -> References:
        if self._references is None:
            files = list(map(Location, self._inputs.references)) or None
            source = Location(self._inputs.source) if self._inputs.source else None
            optional = self._scorer.references_optional
            self._references = load_references(files, source, self._inputs.options, references_optional=optional)
        return self._references

    def _grouped(self, corpora: Iterator[Corpus]) -> Iterator[Corpus]:
        is_lexical = all(request.metric.needs is Needs.CORE for request in self._scorer.requests)
        limit = _LEXICAL_GROUP_BYTES if is_lexical else _NEURAL_GROUP_BYTES
        group = None
        size = 0
        for corpus in corpora:
            if group and (size > limit or references_digest(corpus) != references_digest(group)):
                yield group
                group = None
                size = 0
            size += sum(texts.nbytes + _STATISTICS_BYTES_A_ROW * len(texts) for texts in corpus.systems.values())
            group = _joined(group, corpus) if group else corpus
        if group:
            yield group


def _only(group: Corpus, names: list[str]) -> Corpus:
    systems = {name: group.systems[name] for name in names}
    return replace(group, systems=systems, origins={name: group.origins[name] for name in names})


def _joined(group: Corpus, corpus: Corpus) -> Corpus:
    return replace(group, systems=group.systems | corpus.systems, origins=group.origins | corpus.origins)
