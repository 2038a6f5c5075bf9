"""What needs a run's texts reads them again, and checks that they are the ones that were scored."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.reload import reload
from scorefleet.storage.folder import is_gone
from scorefleet.storage.manifest import Manifest, MetricEntry, SystemEntry, TestSet
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import Keys, shards_of

log = logging.getLogger(__name__)


def deleted(test_set: TestSet) -> list[str]:
    """A sweep's checkpoints whose files are gone, since trainers delete old ones as a matter of course.

    If all are gone, it is the run directory that has moved, and none counts as deleted.
    """
    gone = [name for name, entry in test_set.systems.items() if entry.swept and is_gone(entry.path)]
    return gone if len(gone) < len(test_set.systems) else []


def without_deleted(test_set: TestSet, needs_texts: bool = True) -> TestSet:
    """For statistics alone, only those go whose keys would have to be worked out from the texts."""
    gone = deleted(test_set)
    if not needs_texts:
        gone = [name for name in gone if not all(metric.shards for metric in test_set.systems[name].metrics)]
    if gone:
        log.warning("Left out, since their files are gone: %s.", ", ".join(gone))
    return replace(test_set, systems={name: entry for name, entry in test_set.systems.items() if name not in gone})


def rereadable_systems(manifest: Manifest, test_set: str | None) -> dict[str, SystemEntry]:
    """Those of one test set or of each. Where there are several, a system's name starts with its test set's."""
    chosen = manifest.chosen(test_set)
    return {
        f"{name}: {system}" if len(chosen) > 1 else system: entry
        for name, each in chosen.items()
        for system, entry in without_deleted(each).systems.items()
    }


def scored_texts(corpus: Corpus, metric: MetricEntry) -> Corpus:
    from scorefleet.text.cleaning import clean

    cleaned = clean(corpus, metric.cleaning)
    if list(cleaned.cleaning) != metric.cleaning:
        raise InputError("The references have been prepared again since they were scored. Score them again.")
    return cleaned


def shard_keys(corpus: Corpus, metric: MetricEntry) -> list[str]:
    """For a reloaded corpus, which has one system."""
    keys = Keys(scored_texts(corpus, metric))
    kind = metric.metric()
    (system,) = corpus.systems
    # Whether a model reads sources is known only once it is resolved, and the signature has the answer.
    reads_sources = metric.signature.rpartition("|")[2].startswith("sources=")
    return [keys.of(metric.key, reads_sources, system, shard) for shard in shards_of(range(len(corpus)), kind.needs)]


def stored_statistics(run: RunDir, system: str, entry: SystemEntry, metric: MetricEntry) -> Iterator[np.ndarray]:
    """Each row's, a shard at a time. The texts are read only where the store's list of keys fails, as in format 1."""
    done = 0
    keys = run.store.get_keys(metric.shards) if metric.shards else None
    for key in keys or []:
        shard = run.store.get(key)
        if shard is None:
            break
        done += len(shard)
        yield shard
    if done < entry.rows:
        yield row_statistics(run, reload(system, entry.inputs), metric)[done:]


def row_statistics(run: RunDir, corpus: Corpus, metric: MetricEntry) -> np.ndarray:
    """The statistics of each row of a reloaded corpus, from the store."""
    keys = shard_keys(corpus, metric)
    parts = [run.store.get(key) for key in keys]
    if any(part is None for part in parts):
        run.store.list_packs()  # The manifest may be newer than the listing.
        parts = [run.store.get(key) for key in keys]
    if any(part is None for part in parts):
        (system,) = corpus.systems
        _have_swept_again(run, corpus.origins[system])
        raise InputError(f"{run.folder}/store lacks results of {metric.name} for {system}. Score it again.")
    return np.concatenate(parts)  # type: ignore[arg-type]


def _have_swept_again(run: RunDir, origin: dict[str, object]) -> None:
    with suppress(OSError), run.updating() as manifest:  # The directory may be read-only.
        for entry in manifest.entries():
            if entry.swept and entry.inputs == origin:
                entry.swept = entry.swept._replace(settings="")
