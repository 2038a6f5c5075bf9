"""Drops what no score uses from a run directory. Commands that are scoring into it lose nothing."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scorefleet.errors import InputError
from scorefleet.inputs.reload import reload
from scorefleet.storage import sessions
from scorefleet.storage.annotations import KeptAnnotations
from scorefleet.storage.manifest import Manifest, SystemEntry
from scorefleet.storage.rereading import shard_keys
from scorefleet.storage.run_dir import TABLE_FOLDERS, RunDir
from scorefleet.storage.tables import KINDS, paths_of, table_path

_DRAFT = re.compile(r"(.*/)?\.[0-9a-f]{16}\.tmp")


class Pruned(NamedTuple):
    freed_bytes: int
    running: int
    """How many commands were scoring. Unfinished work was left for them."""


def prune(run: RunDir, forget: Collection[str] = (), test_set: str | None = None) -> Pruned:
    """`forget` names systems to drop from `test_set`, or else from each."""
    if not run.folder.has("manifest.json"):
        raise InputError(f"{run.folder} is no run directory. Name one that `score -o` or `sweep -o` wrote.")
    _forget(run.manifest(), forget, test_set)  # A mistaken name is refused before anything changes.
    before = _size(run)
    with run.locked():
        # In this order, since an object store has no lock: a session that is not seen running has its scores recorded.
        indexes = run.store.list_packs()
        running, stopped = sessions.unfinished(run.folder)
        manifest = run.manifest()
        forgotten = _forget(manifest, forget, test_set)
        used = _used_keys(run, manifest)
        run.store.flush()
        is_alone = bool(run.folder.local) or not running
        recorded = run.manifest()
        if forget or (is_alone and manifest != recorded):
            run.commit(manifest)
        else:
            used |= _format_1_keys(run, recorded)
        # A running command may be resuming a stopped one.
        spared = running | stopped if running else set()
        wasteful = [
            name
            for name, index in indexes.items()
            if sessions.session_of(name) not in spared and not (len(index) and used.issuperset(index["key"].tolist()))
        ]
        run.store.repack(wasteful, used)
        run.folder.delete(*map(sessions.marker_of, stopped - spared))
        run.folder.map(run.folder.clear, (table_path(kind, entry) for entry in forgotten for kind in KINDS))
        if is_alone:
            _delete_stray_tables(run, manifest, running)
        freed = before - _size(run)
    return Pruned(max(freed, 0) + KeptAnnotations(run.folder).remove(), len(running))


def _forget(manifest: Manifest, systems: Collection[str], test_set: str | None) -> list[SystemEntry]:
    chosen = list(manifest.chosen(test_set).values())
    known = dict.fromkeys(system for each in chosen for system in each.systems)
    for system in systems:
        if system not in known:
            raise InputError(f"There is no system {system!r} to forget. There are: {', '.join(known) or 'none'}.")
    forgotten = [each.systems.pop(system) for each in chosen for system in systems if system in each.systems]
    manifest.test_sets = {name: each for name, each in manifest.test_sets.items() if each.systems}
    paths = {entry.path for entry in forgotten}
    manifest.broken = [mark for mark in manifest.broken if mark.swept.address not in paths]
    return forgotten


def _used_keys(run: RunDir, manifest: Manifest) -> set[bytes]:
    """Where a metric's list of shards is missing, as format 1's all are, it is made from the inputs and entered."""
    used: set[str] = set()
    are_all_known = True
    for entry in manifest.entries():
        corpus = None
        for metric in entry.metrics:
            keys = run.store.get_keys(metric.shards) if metric.shards else None
            if keys is None:
                with suppress(InputError):
                    corpus = corpus or reload("system", entry.inputs)
                    keys = shard_keys(corpus, metric)
            if keys is None or not (metric.shards or all(map(run.store.has, keys))):
                are_all_known = False
                continue
            metric.shards = run.store.put_keys(keys)
            used.update([metric.shards, *keys])
    if are_all_known:
        manifest.format_1_results = None
    return set(map(bytes.fromhex, used)) | _format_1_keys(run, manifest)


def _format_1_keys(run: RunDir, manifest: Manifest) -> set[bytes]:
    key = manifest.format_1_results
    return set(map(bytes.fromhex, [key, *(run.store.get_keys(key) or [])])) if key else set()


def _delete_stray_tables(run: RunDir, manifest: Manifest, running: set[str]) -> None:
    """Those that a killed command wrote or began. A file of the user's has no stamp, and stays."""
    used = {path for entry in manifest.entries() for path in paths_of(entry)}
    # A running command's workers write to staged/ without the lock.
    for folder in (name for name in TABLE_FOLDERS if not (running and name == "staged")):
        others = run.folder.files(folder).keys() - used
        run.folder.delete(*(name for name in others if _DRAFT.fullmatch(name) or run.tables.stamp(name)))
        if run.folder.local:
            _delete_empty_folders(run.folder.local / folder)


def _delete_empty_folders(root: Path) -> None:
    for path in [*sorted(root.rglob("*"), reverse=True), root]:
        with suppress(OSError):  # It is a file, or has one.
            path.rmdir()


def _size(run: RunDir) -> int:
    return sum(info.size for folder in ("store", *TABLE_FOLDERS) for info in run.folder.files(folder).values())
