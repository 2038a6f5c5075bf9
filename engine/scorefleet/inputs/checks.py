"""Inputs that can be read and joined, and whose score would still not be the one that was meant."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import bounds_of, mask_of, texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import spans, take
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.names import SECTIONS, columns_named, kind_of, spelled
from scorefleet.inputs.options import ReadOptions, flag
from scorefleet.inputs.plan import UNNAMED
from scorefleet.inputs.read import Rows

log = logging.getLogger(__name__)

_LEAST_TOKENS_A_ROW = 4
_MOST_BYTES_A_TOKEN = 20
_MOST_SHARE_OF_PHRASES = 0.05
_MOST_ANSWERS_A_ROW = 12
"""Question answering has up to ten references of one word, and predictions as short."""


def check_options_used(inputs: list[Rows], options: ReadOptions) -> None:
    """One file may lack what an option names. If all do, the user would get a score that they did not ask for."""
    roles = {role for rows in inputs for role in rows.chosen}
    kinds = {kind_of(column[-1]) for rows in inputs for columns in rows.chosen.values() for column in columns}
    id_names = [options.id_column, *options.id_column.split(",")] if options.id_column else []
    used = {
        "id_column": any(columns_named(rows.names, name) for rows in inputs for name in id_names),
        "source_column": any("source" in rows.columns for rows in inputs),
        "system_column": "system" in roles,
        "split": "split" in roles,
        "section": options.section not in SECTIONS or options.section in kinds,
    }
    for option, found in used.items():
        value = getattr(options, option)
        if not found and value is not None:
            names = " or ".join(dict.fromkeys(rows.name for rows in inputs))
            raise InputError(f"{flag(option)} {value} matches no column of {names}. Correct it, or leave it out.")


def check_reference_lists(holder: Rows, corpus: Corpus, options: ReadOptions) -> None:
    """A list is a row's several references, so one reference in words or sentences would be misread."""
    lists = holder.columns["reference"]
    columns = holder.chosen.get("reference", [(UNNAMED,)])
    if len(lists.values) <= len(lists) or len(columns) > 1 or options.several_references:
        return
    if _look_like_tokens(lists, corpus):
        found = "look like tokens: nearly every one is a single word"
    elif "*" in (options.prediction_column or "") and np.diff(bounds_of(lists)).max() > 1:
        found = "are lists, which may be of sentences as the predictions' are"
    else:
        return
    raise InputError(
        f"{holder.name}: the references {found}. If a list is one reference, join it with "
        f"--reference-column '{spelled((*columns[0], '*'))}'. If each item is one, give --several-references."
    )


def _look_like_tokens(lists: pa.LargeListArray, corpus: Corpus) -> bool:
    items = lists.flatten()
    if len(items) < _LEAST_TOKENS_A_ROW * len(lists):
        return False
    item_bytes = len(texts_of(items).data) / len(items)
    if item_bytes > _MOST_BYTES_A_TOKEN:
        return False
    if pc.match_substring_regex(items, r"\S\s+\S").true_count > _MOST_SHARE_OF_PHRASES * len(items):
        return False
    prediction_bytes = max(len(texts_of(texts).data) / len(texts) for texts in corpus.systems.values())
    return prediction_bytes > 3 * item_bytes or len(items) > _MOST_ANSWERS_A_ROW * len(lists)


def note_copies(corpus: Corpus, inputs: dict[str, Rows]) -> None:
    """The usual cause of a perfect score is that the truth was read twice."""
    first_references = [text.strip() for text in corpus.references[0].as_py()]
    for system, texts in corpus.systems.items():
        if texts[0].as_py().strip() in first_references and _are_copies(texts, corpus.references):
            log.warning(
                "%s: every prediction equals its reference. Check that the right files and columns were read.",
                inputs[system].name,
            )


def _are_copies(predictions: pa.Array, references: pa.LargeListArray) -> bool:
    for span in spans(len(predictions)):
        bounds = bounds_of(references[span])
        owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        ours = pc.utf8_trim_whitespace(take(predictions[span], owners))
        theirs = pc.utf8_trim_whitespace(references[span].flatten())
        if not np.logical_or.reduceat(mask_of(pc.equal(ours, theirs)), bounds[:-1]).all():
            return False
    return True
