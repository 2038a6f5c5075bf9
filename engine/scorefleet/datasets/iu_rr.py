"""Prepares the IU X-ray collection as Yuan et al. (2019) describe it."""

import logging
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import TEXT
from scorefleet.datasets.iu_collection import Study
from scorefleet.errors import InputError
from scorefleet.files import replacing
from scorefleet.text.tagging import METADATA_KEY, UNKNOWN, Tagger

LEAST_SENTENCES = 3

log = logging.getLogger(__name__)


def _has_both_views(study: Study, exactly: bool) -> bool:
    views = [view for _, view in study.images]
    if None in views:
        return len(views) == 2 if exactly else len(views) >= 2
    counts = [views.count("frontal"), views.count("lateral")]
    return counts == [1, 1] if exactly else min(counts) >= 1


def _texts(studies: list[Study]) -> pa.Array:
    return pa.array([study.text for study in studies], TEXT)


def prepare(
    studies: list[Study], out: Path, tagger: Tagger, exactly: bool, seed: int, test_ids: set[str] | None, min_count: int
) -> list[tuple[str, int, int | None]]:
    """Writes train.parquet and test.parquet. Returns each step, its count, and the paper's where it gives one."""
    if any(view is None for study in studies for _, view in study.images):
        log.warning("Open-i's XML names no views, so two images count as both. Give indiana_projections.csv to check.")
    viewed = [study for study in studies if _has_both_views(study, exactly)]
    counts = tagger.split(_texts(viewed)).counts if viewed else np.zeros(0)
    kept = [study for study, count in zip(viewed, counts, strict=True) if count >= LEAST_SENTENCES]
    kept.sort(key=lambda study: (len(study.id), study.id))
    if test_ids is None:
        ids = [study.id for study in kept]
        random.Random(seed).shuffle(ids)
        test_ids = set(ids[len(ids) * 4 // 5 :])
    dropped = len(test_ids - {study.id for study in kept})
    if dropped:
        log.warning("%d of the test ids are of studies that the filters drop.", dropped)
    splits = {name: [s for s in kept if (s.id in test_ids) == (name == "test")] for name in ("train", "test")}
    if not all(splits.values()):
        raise InputError(f"The filters leave {len(kept)} studies, and a split with none. Check the files and the ids.")
    words, ids_in_text, _, _ = tagger.split(_texts(splits["train"]))
    frequent = np.flatnonzero(np.bincount(ids_in_text) >= min_count)
    tagger = replace(tagger, vocabulary=tuple(sorted({words[word] for word in frequent} - {UNKNOWN})))
    for name, chosen in splits.items():
        images = [[image for image, _ in sorted(study.images, key=lambda image: image[1] or "")] for study in chosen]
        columns = {"id": [study.id for study in chosen], "reference": tagger.tag(_texts(chosen)), "images": images}
        with replacing(out / f"{name}.parquet") as draft:
            pq.write_table(pa.table(columns, metadata={METADATA_KEY: tagger.saved}), draft)
    return [
        ("reports", len(studies), None),
        (f"with {'exactly' if exactly else 'at least'} one frontal and one lateral image", len(viewed), None),
        (f"with {LEAST_SENTENCES} or more sentences", len(kept), 3074),
        ("train", len(splits["train"]), 2459),
        ("test", len(splits["test"]), 615),
        (f"words seen {min_count} or more times in train", len(tagger.vocabulary), None),
    ]
