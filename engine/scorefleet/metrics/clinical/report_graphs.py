"""RadGraph's annotations joined to their texts' words: as sets to compare, and as entities to read."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, column_of, scalar_of
from scorefleet.metrics.base import f1, ratio
from scorefleet.models.annotation_columns import Records, record_lists
from scorefleet.text.radgraph_words import report_words
from scorefleet_kernels.lexical.rewriting import merge_words
from scorefleet_kernels.lexical.sets import number_runs, set_overlap
from scorefleet_kernels.lexical.texts import Texts, lower
from scorefleet_kernels.ragged import bounds_from, owners, ranges

_NONE = -1


class ReportGraphs:
    """The entities of all the texts end to end, and their relations likewise."""

    def __init__(self, texts: pa.Array, annotations: pa.Table, variant: str) -> None:
        self._texts = len(texts)
        self._words, self._vocabulary = report_words(texts, variant)
        self._entities = Records.of(annotations["entities"])
        self._relations = Records.of(annotations["relations"])

        self._text = owners(np.diff(self._entities.bounds))
        self._label = self._entities.fields["label"]
        self._first_word = self._words.offsets[self._text] + self._entities.fields["start"]
        self._past_last_word = self._words.offsets[self._text] + self._entities.fields["end"] + 1

        first_entity = self._entities.bounds[owners(np.diff(self._relations.bounds))]
        self._source = first_entity + self._relations.fields["source"]
        self._target = first_entity + self._relations.fields["target"]
        self._relation_label = self._relations.fields["label"]
        self._relation_counts = np.bincount(self._source, minlength=len(self._text))

    def rewards(self, pairs: np.ndarray, lowercase: bool) -> np.ndarray:
        """[pairs, 3]: the radgraph package's simple, partial and complete. `pairs` is [2, pairs] of texts."""
        lowered = self._phrases(merge_words(self._words, lower(self._vocabulary.texts())).ids)
        phrase = lowered if lowercase else self._phrases(self._words.ids)
        has_relations = self._relation_counts > 0
        simple = self._f1(pairs, self._text, [phrase, self._label])
        partial = self._f1(pairs, self._text, [phrase, self._label, has_relations])

        # A member for each relation, always in lower case, and one for each entity that has none.
        entity = owners(np.maximum(self._relation_counts, 1))
        is_relation = has_relations[entity]
        relation_label, target = np.full((2, len(entity)), _NONE)
        relation_label[is_relation] = self._relation_label
        target[is_relation] = lowered[self._target]
        source = np.where(has_relations, lowered, phrase)[entity]
        complete = self._f1(pairs, self._text[entity], [source, self._label[entity], relation_label, target])
        return np.column_stack([simple, partial, complete])

    def rexrank_rewards(self, pairs: np.ndarray) -> np.ndarray:
        """[pairs, 3]: CXR-Report-Metric's score, and the F1 of entities and of relations that it is the mean of."""
        phrase = self._phrases(self._words.ids)
        entity_f1 = self._f1(pairs, self._text, [phrase, self._label])
        ends = [column[end] for end in (self._source, self._target) for column in (phrase, self._label)]
        relation_f1 = self._f1(pairs, self._text[self._source], [*ends, self._relation_label])
        return np.column_stack([(entity_f1 + relation_f1) / 2, entity_f1, relation_f1])

    def readable(self, entity_labels: Sequence[str], relation_labels: Sequence[str]) -> pa.ListArray:
        """For each text its entities, with their words, their labels' names and their relations."""
        lengths = self._past_last_word - self._first_word
        word_ids = self._words.ids[ranges(self._first_word, lengths)]
        words = column_of(self._vocabulary.texts()).take(arrow_of(word_ids))
        phrases = pc.binary_join(pa.LargeListArray.from_arrays(arrow_of(bounds_from(lengths)), words), scalar_of(" "))
        relations = record_lists(
            bounds_from(self._relation_counts),
            label=_names(relation_labels, self._relation_label),
            to=self._relations.fields["target"],
        )
        return record_lists(
            self._entities.bounds,
            text=phrases.cast(pa.string()),
            label=_names(entity_labels, self._label),
            start=self._entities.fields["start"],
            end=self._entities.fields["end"],
            relations=relations,
        )

    def _phrases(self, word_ids: np.ndarray) -> np.ndarray:
        """An id for each entity's words."""
        return number_runs(word_ids, self._first_word, self._past_last_word)

    def _f1(self, pairs: np.ndarray, text: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
        """Between each pair's sets. Row i of the columns `members` is in the set of `text[i]`."""
        shared, predicted, expected = set_overlap(text, members, self._texts, *pairs)
        return f1(ratio(shared, predicted), ratio(shared, expected))


def _names(names: Sequence[str], numbers: np.ndarray) -> pa.Array:
    return column_of(Texts.of_strings(list(names))).cast(pa.string()).take(arrow_of(numbers))
