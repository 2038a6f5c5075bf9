"""Enters a result in a run's manifest, under names that replace nothing, and writes its tables."""

import logging
from collections.abc import Mapping
from itertools import chain

from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import order
from scorefleet.inputs.corpus import Corpus, predictions_of
from scorefleet.stats.result import Scored
from scorefleet.storage.folder import free_path, is_gone
from scorefleet.storage.manifest import (
    Manifest,
    MetricEntry,
    Swept,
    SystemEntry,
    TestSet,
    path_of,
    references_digest,
)
from scorefleet.storage.naming import origin_of, other_names, test_set_for
from scorefleet.storage.store import Keys, Store, shards_of
from scorefleet.storage.tables import Tables, table_path

log = logging.getLogger(__name__)


def record(
    scored: Scored, given: str | None, swept: Mapping[str, Swept], manifest: Manifest, store: Store, tables: Tables
) -> dict[str, str]:
    """Returns the name that each system got. `given` is the test set's name, if the user gave one."""
    corpus = scored.corpus
    result = scored.result
    references = references_digest(corpus)
    name = test_set_for(manifest, references, origin_of(corpus), given)
    if manifest.test_sets and name not in manifest.test_sets and given is None:
        log.info("These references are new to the run, so their scores are in a new test set: %s.", name)
    test_set = manifest.add_test_set(name)
    result.test_set = name
    predictions = {system: digest(corpus.hash_of(predictions_of(system))) for system in corpus.systems}
    names = _system_names(corpus, predictions, test_set, bool(swept))
    shards = _list_shards(scored, store)
    taken = {table_path("rows", entry).casefold() for entry in manifest.entries()}
    for system, own_name in names.items():
        earlier = test_set.systems.get(own_name)
        entry = SystemEntry(
            file=earlier.file if earlier else _free_file(own_name, test_set, taken),
            folder=earlier.folder if earlier else test_set.folder,
            rows=len(corpus),
            inputs=corpus.origins.get(system, {}),
            predictions=predictions[system],
            references=references,
            counts=result.counts(system),
            metrics=[MetricEntry.of(scored, job, system, shards[job, system]) for job in range(len(result.jobs))],
            swept=swept.get(system),
            parts=scored.parts.get(system) if scored.parts else None,
            hashed_whole=corpus.hashed_whole,
        )
        tables.write(result, system, entry, earlier)
        test_set.systems[own_name] = entry
    test_set.current = [job.signature for job in result.jobs] if swept else []
    if all(entry.swept for entry in test_set.systems.values()):
        test_set.systems = {system: test_set.systems[system] for system in sorted(test_set.systems, key=order)}
    _clear_marks(manifest, corpus, swept)
    return names


def _system_names(corpus: Corpus, predictions: dict[str, str], test_set: TestSet, in_sweep: bool) -> dict[str, str]:
    """A name that the user gave is kept. Another file's name is taken only by that file, moved."""
    paths = {system: path_of(corpus.origins.get(system, {})) for system in corpus.systems}
    if in_sweep:
        swept_last = sorted(test_set.systems.items(), key=lambda item: item[1].swept is not None)
        holders = {entry.path: name for name, entry in swept_last}
        names = {system: holders[path] for system, path in paths.items() if path in holders}
    else:
        names = {system: system for system, path in paths.items() if path is None or system in corpus.given_names}
    taken = set(names.values())

    def may_take(system: str, name: str) -> bool:
        earlier = test_set.systems.get(name)
        if name in taken or (name != system and name in corpus.systems):
            return False
        if earlier is None or earlier.path == paths[system]:
            return True
        # Two checkpoints may well have the same predictions.
        return earlier.predictions == predictions[system] and (not in_sweep or is_gone(earlier.path))

    for system, path in paths.items():
        if system not in names:
            names[system] = next(name for name in chain([system], other_names(system, path)) if may_take(system, name))
            taken.add(names[system])
    return {system: names[system] for system in corpus.systems}


def _free_file(system: str, test_set: TestSet, taken: set[str]) -> str:
    folder = f"{test_set.folder}rows/"
    pattern = folder.replace("{", "{{").replace("}", "}}") + "{}.parquet"
    path = free_path(pattern, system, taken, system)
    taken.add(path.casefold())
    return path.removeprefix(folder)


def _list_shards(scored: Scored, store: Store) -> dict[tuple[int, str], str]:
    """Stores a list of its shards' keys for each job and system, and returns the lists' keys."""
    store.list_packs()
    rows = scored.result.tally.rows
    keys = {job.corpus.cleaning: Keys(job.corpus) for job in scored.work}
    lists = {}
    for number, job in enumerate(scored.work):
        shards = shards_of(range(len(job.corpus)), job.metric.needs)
        for system in job.corpus.systems:
            own = [keys[job.corpus.cleaning].of(job.key, job.metric.reads_sources, system, shard) for shard in shards]
            for key, shard in zip(own, shards, strict=True):
                if rows and not store.has(key):  # It was served from the store, and `prune` has dropped it since.
                    store.put(key, rows[number, system][shard.start : shard.stop])
            lists[number, system] = store.put_keys(own)
    store.flush()
    return lists


def _clear_marks(manifest: Manifest, corpus: Corpus, swept: Mapping[str, Swept]) -> None:
    """A file that has been scored is no longer broken, unless it is so for another test set's sweep."""
    states = {path_of(origin): swept.get(system) for system, origin in corpus.origins.items()}

    def still_holds(mark: Swept) -> bool:
        if mark.address not in states:
            return True
        now = states[mark.address]
        return now is not None and now.state == mark.state and now.settings != mark.settings

    manifest.broken = [mark for mark in manifest.broken if still_holds(mark.swept)]
