"""One pass of a sweep: score what is new or changed, and mark what cannot be read."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from scorefleet import __version__
from scorefleet.api import Scorer
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import References, add_systems, load_references
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.paths import address_of
from scorefleet.metrics.base import Needs
from scorefleet.report.formats import counts_line, printable
from scorefleet.storage.annotations import KeptAnnotations
from scorefleet.storage.manifest import Manifest, references_digest
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep.finding import Checkpoint, find_checkpoints
from scorefleet.sweep.listing import open_for_writing, state_of

SETTLE_SECONDS = 2.0
# Checkpoints are scored together, which shares the work on their references, up to this much text and statistics.
_GROUP_BYTES = {False: 1 << 29, True: 1 << 32}
_STATISTICS_BYTES_A_ROW = 300

log = logging.getLogger(__name__)


class Sweep:
    def __init__(
        self, pattern: str, references: list[str], source: str | None, scorer: Scorer, run: RunDir, options: ReadOptions
    ) -> None:
        self._pattern, self._references, self._source = pattern, references, source
        self._scorer, self._run, self._options = scorer, run, options
        self._inputs = [*references, *filter(None, [source])]
        self._loaded: tuple[str, References] | None = None
        self._annotations = KeptAnnotations(run.folder)
        self._passed_over: set[str] = set()
        self.present: dict[str, Checkpoint] = {}
        """The checkpoints that the last pass found."""
        self.manifest = Manifest()
        """As the last pass left it."""

    def step(self) -> list[str]:
        """Returns the checkpoints that it scored or found broken."""
        manifest = self.manifest = self._run.manifest()
        settings = self._settings()
        known = {name: Checkpoint(e.path or "", e.swept[1] if e.swept else []) for name, e in manifest.systems.items()}
        self.present, passed_over = find_checkpoints(self._pattern, [*self._inputs, self._run.folder.name], known)
        if unsaid := [printable(name) for name in passed_over if name not in self._passed_over]:
            more = f" and {len(unsaid) - 5} more" * (len(unsaid) > 5)
            log.info("Not taken for predictions: %s%s. A glob can choose any file.", ", ".join(unsaid[:5]), more)
        self._passed_over = set(passed_over)
        swept = {name: entry.swept for name, entry in manifest.systems.items() if self._run.tables.are_sound(entry)}
        swept |= {name: mark["swept"] for name, mark in manifest.broken.items()}
        due = [name for name in self.present if swept.get(name) != self._swept(name, settings)]
        done, signatures = self._score(due, settings)
        if signatures:
            # A model on the hub, or the device, may have changed since the others were scored.
            systems, passed = self.manifest.systems, {*due, *manifest.broken}
            others = [name for name in self.present if name in systems and name not in passed]
            unlike = [name for name in others if signatures - {metric.signature for metric in systems[name].metrics}]
            done += self._score(unlike, settings)[0]
        if (gone := manifest.broken.keys() - self.present.keys()) or not self._run.has_summary_of(self.manifest):
            with self._run.updating() as self.manifest:
                self.manifest.broken = {name: mark for name, mark in self.manifest.broken.items() if name not in gone}
        return done

    def _swept(self, name: str, settings: str) -> list[Any]:
        return [settings, self.present[name].state, address_of(self.present[name].location)]

    def _settings(self) -> str:
        """All that decides the scores, besides the checkpoint's own file, as far as is known without reading any."""
        requests = [
            (request.metric.name, request.metric.revision, request.metric.options, request.labels)
            for request in self._scorer.requests
        ]
        models = [
            value
            for *_, options, _ in requests
            for value in options.values()
            if isinstance(value, str) and Path(value).exists()
        ]
        files = list(map(state_of, [*self._inputs, *models]))
        return digest(json.dumps([__version__, requests, self._scorer.cleaning, self._options.changed(), files]))

    def _score(self, names: list[str], settings: str) -> tuple[list[str], set[str]]:
        done: list[str] = []
        signatures: set[str] = set()
        for corpus in self._grouped(self._read(names, settings, done)):
            scored = self._scorer.score_corpus(corpus, self._run, self._annotations)
            result = scored.result
            self.manifest = self._run.write(scored, {name: self._swept(name, settings) for name in corpus.systems})
            for name in corpus.systems:
                log.info("%s", counts_line(name, len(corpus), result.counts(name)))
            done += corpus.systems
            # Where each file brings its own rows, signatures differ by right.
            if self._references and self._options.unmatched != "shared":
                signatures = {job.signature for job in result.jobs}
            del corpus, result, scored
        return done, signatures

    def _read(self, names: list[str], settings: str, broken: list[str]) -> Iterator[Corpus]:
        if not names:
            return
        if not self._loaded or self._loaded[0] != settings:
            given = list(map(Location, self._references)) or None
            self._loaded = settings, load_references(given, self._source and Location(self._source), self._options)
        youngest = time.time() - max(file[1] for name in names for file in self.present[name].state) / 1e9
        time.sleep(min(SETTLE_SECONDS, max(0, SETTLE_SECONDS - youngest)))
        writing = open_for_writing()
        for name in names:
            location, state = self.present[name]
            path, error, corpus = str(Path(location).resolve()), None, None
            if not any(f"{file}/".startswith(f"{path}/") for file in writing) and state_of(location) == state:
                try:
                    corpus = add_systems(self._loaded[1], {name: Location(location)}, self._options)
                except InputError as refusal:
                    error = str(refusal)
            if not (corpus or error) or state_of(location) != state:
                log.info("%s is still being written, and waits for the next pass.", name)
            elif corpus:
                yield corpus
            else:
                broken.append(name)
                with self._run.updating() as self.manifest:
                    self.manifest.broken[name] = {"error": error, "swept": self._swept(name, settings)}

    def _grouped(self, corpora: Iterator[Corpus]) -> Iterator[Corpus]:
        limit = _GROUP_BYTES[any(request.metric.needs is Needs.DEVICE for request in self._scorer.requests)]
        group, size = None, 0
        for corpus in corpora:
            if group and (size > limit or references_digest(corpus) != references_digest(group)):
                yield group
                group, size = None, 0
            size += sum(texts.nbytes + _STATISTICS_BYTES_A_ROW * len(texts) for texts in corpus.systems.values())
            group = (
                replace(group, systems=group.systems | corpus.systems, origins=group.origins | corpus.origins)
                if group
                else corpus
            )
        if group:
            yield group
