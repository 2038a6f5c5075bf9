"""A RadGraph archive, read as the radgraph package reads it but without AllenNLP, and run on many reports at once."""

import io
import json
import re
import tarfile
from collections.abc import Callable
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet.models.checkpoints import any_encoder, read_checkpoint, refusing
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces, tokenizer_settings
from scorefleet_kernels.lexical.rewriting import expand
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary
from scorefleet_kernels.neural.batching import Feed, longest_first
from scorefleet_kernels.neural.graphs import Graphs, Heads, find_graphs
from scorefleet_kernels.neural.packed import Linear, upload
from scorefleet_kernels.neural.weights import Weights, WeightsError
from scorefleet_kernels.ragged import bounds_from, owners, ranges, within_budget

_ENCODER = "_embedder.token_embedder_bert._matched_embedder.transformer_model."
_BATCHES_A_BLOCK = 3

# A graph is rows of 7 columns: an entity's first word, number of words and label, then the label of one of its
# relations, and the same three for that relation's target. -1 fills the last four for an entity without relations.
_RELATION = 3
OVERFLOWED = -1
"""The label of the one row that a text gets when the encoder overflowed on it."""


class Description(NamedTuple):
    encoder: str
    max_length: int
    max_span_width: int
    spans_per_word: float
    labels: dict[str, list[str]]
    """By namespace."""


def _members(files: ModelFiles, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """Files of the archive or of its unpacked folder. Nothing is unpacked to disk."""
    if len(files.names) > 1:
        return {name: (files.folder / name).read_bytes() for name in files.names if wanted(name)}
    try:
        with tarfile.open(files.path, "r|*", bufsize=1 << 20) as archive:
            named = ((PurePosixPath(member.name).as_posix(), member) for member in archive if member.isfile())
            return {name: archive.extractfile(member).read() for name, member in named if wanted(name)}  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError) as error:
        raise WeightsError("it is not a whole .tar.gz archive") from error


@cache
def describe(files: ModelFiles) -> Description:
    with refusing(files):
        members = _members(files, lambda name: name == "config.json" or bool(re.search(r"/[^./]+_labels\.txt$", name)))
        try:
            config = json.loads(members.pop("config.json"))
            model, indexer = config["model"], config["dataset_reader"]["token_indexers"]["bert"]
            embedder, modules = model["embedder"]["token_embedders"]["bert"], model["modules"]
            width, spans_per_word = config["dataset_reader"]["max_span_width"], modules["relation"]["spans_per_word"]
            if any(indexer[key] != embedder[key] for key in ("model_name", "max_length")):
                raise WeightsError("its config gives the reader and the model different encoders")
            if not (isinstance(embedder["max_length"], int) and isinstance(width, int)):
                raise WeightsError("its config lacks a max_length or a max_span_width")
            if modules.get("coref", {}).get("coref_prop", 0) > 0:
                raise WeightsError("its setting coref_prop is above 0, which scorefleet does not run")
        except (KeyError, TypeError, ValueError) as error:
            raise WeightsError(f"its config.json is missing or is not a DyGIE++ config ({error})") from error
    labels = {PurePosixPath(name).stem: text.decode().splitlines() for name, text in members.items()}
    return Description(embedder["model_name"], embedder["max_length"], width, spans_per_word, labels)


class RadGraphModel:
    def __init__(
        self, files: ModelFiles, encoder: ModelFiles, device: torch.device, dtype: torch.dtype, variant: str
    ) -> None:
        self._description, self._pieces = describe(files), Pieces(encoder)
        # The package adds special tokens by a method that does nothing in this class, which is ModernBERT's.
        self._bare = tokenizer_settings(encoder).get("tokenizer_class") in (
            "PreTrainedTokenizerFast",
            "TokenizersBackend",
        )
        with refusing(files):
            if "weights.th" not in (members := _members(files, lambda name: name == "weights.th")):
                raise WeightsError("it has no weights.th")
            weights = Weights(read_checkpoint(io.BytesIO(members.pop("weights.th"))), device)
            self._encoder = any_encoder(encoder, weights, _ENCODER, dtype, self._pieces)
            self._heads = self._read_heads(weights, dataset := dataset_of(files, variant))
            weights.finish(rf"^_(coref|events)\.|\.pooler\.|\.(?!{dataset}__)[\w-]+__(ner|relation)_labels\.")

    def _read_heads(self, weights: Weights, dataset: str) -> Heads:
        entities, relations = f"{dataset}__ner_labels", f"{dataset}__relation_labels"
        self.entity_labels, self.relation_labels = (self._description.labels[name] for name in (entities, relations))
        if self.entity_labels[:1] != [""]:
            raise WeightsError(f"{entities}.txt does not start with the empty label")
        self.entity_labels = self.entity_labels[1:]
        widths = weights.take("_endpoint_span_extractor._span_width_embedding.weight", None, None)
        if len(widths) < self._description.max_span_width:
            raise WeightsError("its max_span_width is more than it has width vectors for")
        span = 2 * self._encoder.width + widths.shape[1]

        def network(hidden: str, output: str, inputs: int, outputs: int) -> list[Linear]:
            layers = weights.stack(f"{hidden}._linear_layers", inputs)
            return [*layers, weights.linear(output, outputs, len(layers[-1].weight))]

        ner, pruner = f"_ner._ner_scorers.{entities}", f"_relation._mention_pruners.{relations}._scorer"
        pair = f"_relation._relation_feedforwards.{relations}", f"_relation._relation_scorers.{relations}"
        return Heads(
            widths[: self._description.max_span_width],
            network(f"{ner}.0._module", f"{ner}.1._module", span, len(self.entity_labels)),
            network(f"{pruner}.0._module", f"{pruner}.1._module", span, 1),
            network(*pair, 3 * span, len(self.relation_labels)),
            self._description.spans_per_word,
        )

    def graphs(
        self, words: Tokens, vocabulary: Vocabulary, feed_for: Callable[[int], Feed]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each text's graph, end to end, and how many each has."""
        spelt = [word[1:] if word in ("/.", "/?") else word for word in vocabulary.words()]
        pieces = expand(words, by_word := self._pieces.of_words(spelt))
        chunks, first_chunks, places = self._chunks(pieces)
        word_of, found = owners(by_word.lengths[words.ids]), []
        feed = feed_for(len(chunks.ids))
        for block in within_budget(pieces.lengths + words.lengths, _BATCHES_A_BLOCK * feed.budget):
            ends = [block.start, block.stop]
            own, lengths = slice(*pieces.offsets[ends]), words.lengths[block]
            if not lengths.any():
                found.append((np.empty((0, 7), np.int32), lengths))
                continue
            counts = np.bincount(word_of[own][places[own] >= 0] - words.offsets[block.start], minlength=lengths.sum())
            chosen, read = np.arange(*first_chunks[ends]), places[own][places[own] >= 0]
            with feed.turn:
                vectors = self._word_vectors(chunks, chosen, read, counts, feed)
                finish = find_graphs(self._heads, vectors, lengths, feed.budget)
            found.append(_rows(finish(), lengths))
        rows, counts = map(np.concatenate, zip(*found, strict=True))
        return rows, counts

    def _chunks(self, pieces: Tokens) -> tuple[Tokens, np.ndarray, np.ndarray]:
        """Texts in chunks that know nothing of each other, each text's first chunk, and where each piece is read."""
        full, lengths = self._description.max_length, pieces.lengths
        size = full if self._bare else full - 2
        counts = -(-lengths // size)
        starts = pieces.offsets[owners(counts)] + size * ranges(np.zeros_like(counts), counts)
        chunks, first = Tokens(pieces.ids, np.append(starts, len(pieces.ids)), pieces.alphabet), bounds_from(counts)
        if not self._bare:
            chunks, _ = self._pieces.wrap(chunks, None)
        text, number = owners(lengths), ranges(np.zeros_like(lengths), lengths)
        places = chunks.offsets[first[text]] + number // (full - 2) * full + 1 + number % (full - 2)
        if self._bare:
            # The package steps over a special token at each end of each chunk, though there is none. So a piece is
            # read one place late, and the last pieces are not read at all (-1).
            last = (lengths - 2 * counts)[text]
            places = np.select([number > last, number == last], [-1, pieces.offsets[text + 1] - 1], places)
        return chunks, first, places

    def _word_vectors(
        self, chunks: Tokens, chosen: np.ndarray, places: np.ndarray, counts: np.ndarray, feed: Feed
    ) -> torch.Tensor:
        """For each word, the mean of the outputs at its `counts` of the `places`, or zeros if it has none."""
        if not len(chosen):
            return torch.zeros(len(counts), self._encoder.width, device=feed.device)
        order = longest_first(chunks, chosen)
        states = torch.cat([self._encoder.last(packed) for _, packed in feed.batches(chunks, order)]).float()
        rows = ranges(bounds_from(chunks.lengths[order])[:-1][np.argsort(order)], chunks.lengths[chosen])
        read = upload(rows[places - chunks.offsets[chosen[0]]], feed.device)
        return F.embedding_bag(read, states, upload(bounds_from(counts)[:-1], feed.device), mode="mean")


def dataset_of(files: ModelFiles, variant: str) -> str:
    """The name that the archive's labels are under. PhysioNet's copy of the first version has them under None."""
    labels = describe(files).labels
    for name in (variant, "None") if variant == "radgraph" else (variant,):
        if f"{name}__ner_labels" in labels and f"{name}__relation_labels" in labels:
            return name
    others = [name.removesuffix("__ner_labels") for name in labels if name.endswith("__ner_labels")]
    raise WeightsError(f"it has no labels for {variant}, only for {', '.join(others) or 'nothing'}")


def _rows(graphs: Graphs, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    text = owners(lengths)[graphs.entities[:, 0]]
    entities = np.column_stack([graphs.entities[:, 0] - bounds_from(lengths)[text], graphs.entities[:, 1:]])
    source, target, relation = graphs.relations.T
    repeats = np.bincount(source, minlength=len(entities))
    entity = owners(np.maximum(repeats, 1))
    rows = np.full((len(entity), 7), -1, np.int32)
    rows[:, :_RELATION] = entities[entity]
    rows[repeats[entity] > 0, _RELATION:] = np.column_stack([relation, entities[target]])
    text = text[entity]
    if not graphs.finite.all():
        spoilt, sound = np.flatnonzero(~graphs.finite), graphs.finite[text]
        at = text[sound].searchsorted(spoilt)
        rows = np.insert(rows[sound], at, [0, 0, OVERFLOWED, -1, -1, -1, -1], 0)
        text = np.insert(text[sound], at, spoilt)
    return rows, np.bincount(text, minlength=len(lengths))
