"""What needs a run's texts reads them again, and checks that they are the ones that were scored."""

import logging
from dataclasses import replace

import numpy as np

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.storage.folder import Folder
from scorefleet.storage.manifest import Manifest, MetricEntry
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import Keys, shards_of

log = logging.getLogger(__name__)


def without_deleted(manifest: Manifest) -> Manifest:
    """Less a sweep's checkpoints whose files are gone, since trainers delete old ones as a matter of course."""
    gone = [name for name, entry in manifest.systems.items() if entry.swept and not Folder(entry.path or "").has()]
    if not gone or len(gone) == len(manifest.systems):
        return manifest
    log.warning("Left out, since their files are gone: %s.", ", ".join(gone))
    return replace(manifest, systems={name: entry for name, entry in manifest.systems.items() if name not in gone})


def scored_texts(corpus: Corpus, metric: MetricEntry) -> Corpus:
    from scorefleet.text.cleaning import clean

    if list((cleaned := clean(corpus, metric.cleaning)).cleaning) != metric.cleaning:
        raise InputError("The references have been prepared again since they were scored. Score them again.")
    return cleaned


def row_statistics(run: RunDir, corpus: Corpus, metric: MetricEntry) -> np.ndarray:
    """The statistics of each row of a reloaded corpus, from the store."""
    keys, kind, (system,) = Keys(scored_texts(corpus, metric)), metric.metric(), corpus.systems
    shards = shards_of(range(len(corpus)), kind.needs)
    parts = [run.store.get(keys.of(metric.key, kind.reads_sources, system, shard)) for shard in shards]
    if any(part is None for part in parts):
        with run.updating() as manifest:
            manifest.systems[system].swept = None  # So that a sweep reads it again.
        raise InputError(f"{run.folder}/store lacks results of {metric.name} for {system}. Score it again.")
    return np.concatenate(parts)  # type: ignore[arg-type]
