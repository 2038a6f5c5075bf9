"""RadGraph's model, read strictly and without AllenNLP, and the graphs that it finds in many reports at once."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from scorefleet.columns import arrow_of
from scorefleet.models.annotation_columns import record_lists
from scorefleet.models.annotator import Annotator
from scorefleet.models.checkpoints import any_encoder, read_checkpoint, refusing
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces, tokenizer_settings
from scorefleet.models.radgraph_archive import describe, read_members
from scorefleet.text.radgraph_words import report_words
from scorefleet_kernels.lexical.rewriting import expand
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary
from scorefleet_kernels.neural.batching import Feed, longest_first
from scorefleet_kernels.neural.graphs import Entities, Graphs, Heads, Relations, find_graphs
from scorefleet_kernels.neural.packed import Linear, upload
from scorefleet_kernels.neural.weights import Weights, WeightsError
from scorefleet_kernels.ragged import bounds_from, owners, ranges, within_budget

_ENCODER = "_embedder.token_embedder_bert._matched_embedder.transformer_model."
# The package adds special tokens by a method that does nothing in these classes, which are ModernBERT's.
_WITHOUT_SPECIAL_TOKENS = ("PreTrainedTokenizerFast", "TokenizersBackend")
_BATCHES_A_BLOCK = 3
_UNREAD = -1


@dataclass(frozen=True)
class RadGraphAnnotator(Annotator):
    """`files` are the archive and the encoder's. The columns are `overflowed` and two lists:

    - `entities`, each with its `start` and `end` (words, inclusive) and the number of its `label`, in that order;
    - `relations`, each with its `source` and `target` (places in `entities`) and the number of its `label`, likewise.
    """

    name = "radgraph"

    variant: str

    def model(self, device: Device) -> "RadGraphModel":
        return device.loaded(RadGraphModel, *self.files, self.variant, self.precision)

    def annotate(self, texts: pa.Array, device: Device, advance: Callable[[float], None]) -> pa.Table:
        words, vocabulary = report_words(texts, self.variant)
        return _table(self.model(device).graphs(words, vocabulary, device, advance))


def _table(graphs: Graphs) -> pa.Table:
    def column(records: Entities | Relations) -> pa.Array:
        fields = records._asdict()
        bounds = bounds_from(fields.pop("counts"))
        return record_lists(bounds, **{name: values.astype(np.int32) for name, values in fields.items()})

    overflowed = arrow_of(~graphs.finite)
    return pa.table(
        {"entities": column(graphs.entities), "relations": column(graphs.relations), "overflowed": overflowed}
    )


class _Chunks(NamedTuple):
    """Texts in parts that fit the encoder and know nothing of each other."""

    tokens: Tokens
    bounds: np.ndarray
    """Text i has the chunks from `bounds[i]` up to `bounds[i + 1]`."""
    places: np.ndarray
    """For each piece of each text, the token whose output is read for it."""


class RadGraphModel:
    def __init__(self, device: Device, archive: ModelFiles, encoder: ModelFiles, variant: str, precision: str) -> None:
        self._description = describe(archive)
        self._pieces = Pieces(encoder)
        self._has_specials = tokenizer_settings(encoder).get("tokenizer_class") not in _WITHOUT_SPECIAL_TOKENS
        dataset = self._description.dataset_of(variant)
        with refusing(archive):
            members = read_members(archive, lambda name: name == "weights.th")
            if not members:
                raise WeightsError("it has no weights.th")
            weights = Weights(read_checkpoint(io.BytesIO(members.pop("weights.th"))), device.torch)
            self._encoder = any_encoder(encoder, weights, _ENCODER, device.dtype(precision), self._pieces)
            self._heads = self._read_heads(weights, f"{dataset}__ner_labels", f"{dataset}__relation_labels")
            weights.finish(rf"^_(coref|events)\.|\.pooler\.|\.(?!{dataset}__)[\w-]+__(ner|relation)_labels\.")

    def _read_heads(self, weights: Weights, entities: str, relations: str) -> Heads:
        """`entities` and `relations` are their labels' namespaces."""
        labels = self._description.labels
        if labels[entities][:1] != [""]:
            raise WeightsError(f"{entities}.txt does not start with the empty label")
        self.entity_labels = labels[entities][1:]
        self.relation_labels = labels[relations]
        widths = weights.take("_endpoint_span_extractor._span_width_embedding.weight", None, None)
        if len(widths) < self._description.max_span_width:
            raise WeightsError("its max_span_width is more than it has width vectors for")
        span = 2 * self._encoder.width + widths.shape[1]

        def network(hidden: str, output: str, inputs: int, outputs: int) -> list[Linear]:
            layers = weights.stack(f"{hidden}._linear_layers", inputs)
            return [*layers, weights.linear(output, outputs, len(layers[-1].weight))]

        ner = f"_ner._ner_scorers.{entities}"
        pruner = f"_relation._mention_pruners.{relations}._scorer"
        return Heads(
            widths=widths[: self._description.max_span_width],
            entities=network(f"{ner}.0._module", f"{ner}.1._module", span, len(self.entity_labels)),
            pruner=network(f"{pruner}.0._module", f"{pruner}.1._module", span, 1),
            relations=network(
                f"_relation._relation_feedforwards.{relations}",
                f"_relation._relation_scorers.{relations}",
                3 * span,
                len(self.relation_labels),
            ),
            spans_per_word=self._description.spans_per_word,
        )

    def graphs(self, words: Tokens, vocabulary: Vocabulary, device: Device, advance: Callable[[float], None]) -> Graphs:
        spellings = [word[1:] if word in ("/.", "/?") else word for word in vocabulary.words()]
        pieces_by_word = self._pieces.of_words(spellings)
        pieces = expand(words, pieces_by_word)
        word_of_piece = owners(pieces_by_word.lengths[words.ids])
        chunks = self._chunks(pieces)
        feed = device.feed(len(chunks.tokens.ids), advance)
        found = []
        for block in within_budget(pieces.lengths + words.lengths, _BATCHES_A_BLOCK * feed.budget):
            lengths = words.lengths[block]
            if not lengths.any():
                found.append(Graphs.empty(len(lengths)))
                continue
            own_pieces = slice(pieces.offsets[block.start], pieces.offsets[block.stop])
            own_chunks = np.arange(chunks.bounds[block.start], chunks.bounds[block.stop])
            places = chunks.places[own_pieces]
            is_read = places != _UNREAD
            own_words = word_of_piece[own_pieces][is_read] - words.offsets[block.start]
            counts = np.bincount(own_words, minlength=lengths.sum())
            with feed.turn:
                vectors = self._word_vectors(chunks.tokens, own_chunks, places[is_read], counts, feed)
                finish = find_graphs(self._heads, vectors, lengths, feed.budget)
            found.append(finish())
        return Graphs.joined(found)

    def _chunks(self, pieces: Tokens) -> _Chunks:
        full = self._description.max_length
        inner = full - 2  # Without a special token at each end.
        size = inner if self._has_specials else full
        lengths = pieces.lengths
        counts = -(-lengths // size)
        starts = pieces.offsets[owners(counts)] + size * ranges(np.zeros_like(counts), counts)
        tokens = Tokens(pieces.ids, np.append(starts, len(pieces.ids)), pieces.alphabet)
        if self._has_specials:
            tokens, _ = self._pieces.wrap(tokens, None)
        bounds = bounds_from(counts)
        text = owners(lengths)
        number = ranges(np.zeros_like(lengths), lengths)
        places = tokens.offsets[bounds[text]] + number // inner * full + 1 + number % inner
        if not self._has_specials:
            # The package steps over a special token at each end of each chunk, though there is none. So a piece is
            # read one place late, and the last pieces are not read at all.
            last = (lengths - 2 * counts)[text]
            places = np.select([number > last, number == last], [_UNREAD, pieces.offsets[text + 1] - 1], places)
        return _Chunks(tokens, bounds, places)

    def _word_vectors(
        self, chunks: Tokens, chosen: np.ndarray, places: np.ndarray, counts: np.ndarray, feed: Feed
    ) -> torch.Tensor:
        """For each word, the mean of the outputs at its `counts` of the `places`, or zeros if it has none."""
        if not len(chosen):
            return torch.zeros(len(counts), self._encoder.width, device=feed.device)
        order = longest_first(chunks, chosen)
        states = torch.cat([self._encoder.last(packed) for _, packed in feed.batches(chunks, order)]).float()
        first_rows = bounds_from(chunks.lengths[order])[:-1][np.argsort(order)]
        row_of_token = ranges(first_rows, chunks.lengths[chosen])
        rows = upload(row_of_token[places - chunks.offsets[chosen[0]]], feed.device)
        return F.embedding_bag(rows, states, upload(bounds_from(counts)[:-1], feed.device), mode="mean")
