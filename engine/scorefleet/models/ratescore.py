"""RaTEScore's two models: the tagger that finds a sentence's entities, and the embedder that gives each a vector."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from scorefleet.columns import arrow_of, column_of, matrix_of, texts_of
from scorefleet.hashing import digest
from scorefleet.models.annotation_columns import Records, flags_of, record_lists, vector_column
from scorefleet.models.annotator import Annotator
from scorefleet.models.checkpoints import packable_config, packed_encoder, read_tensors, refusing
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet.models.repeats import once_each
from scorefleet.text.sentences import compiled, split_sentences
from scorefleet_kernels.lexical.entities import BEGINS, CONTINUES, OUTSIDE, read_entities
from scorefleet_kernels.lexical.sets import number_runs
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary
from scorefleet_kernels.neural.encoder import PackedEncoder
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.weights import Weights, WeightsError
from scorefleet_kernels.ragged import bounds_from, owners, ranges

KINDS = ["ABNORMALITY", "ANATOMY", "DISEASE", "NON-ABNORMALITY", "NON-DISEASE"]

_TAGS = {"O": (OUTSIDE, 0)} | {
    f"{letter}-{name}": (edge, kind)
    for letter, edge in (("B", BEGINS), ("I", CONTINUES))
    for kind, name in enumerate(KINDS)
}
_MOST_SENTENCE_TOKENS = 512
_MOST_ENTITY_TOKENS = 30
_OVERFLOWED = -1  # In place of a tag.

Advance = Callable[[float], None]


class Spelt(NamedTuple):
    """The entities of some texts. Text i has those from `bounds[i]` up to `bounds[i + 1]`."""

    names: list[str]
    """The distinct ones, as the tagger's tokenizer spells their pieces."""
    rows: np.ndarray
    """Each entity's place in `names`."""
    kinds: np.ndarray
    bounds: np.ndarray


@dataclass(frozen=True)
class EntityAnnotator(Annotator):
    """`files` is the tagger's. The columns are `entities`, `has_sentences`, `truncated` and `overflowed`.

    An entity is a kind, the bytes of its sentence in the text, and its pieces in that sentence.
    """

    name = "ratescore"

    rules: str

    def annotate(self, texts: pa.Array, device: Device, advance: Advance) -> pa.Table:
        tagger = device.loaded(_Tagger, *self.files, self.precision)
        data, offsets = texts_of(texts)
        starts, stops, bounds = split_sentences(texts, compiled(self.rules))
        sentences = _slices(data, starts, stops)
        table, rows = once_each(device, self.identity, sentences, lambda new: tagger.tag(new, device, advance))

        tagged = Records.of(table["entities"])
        counts = np.diff(tagged.bounds)[rows]
        entities = ranges(tagged.bounds[rows], counts)
        text_of_sentence = owners(np.diff(bounds))
        text_starts = offsets[text_of_sentence]

        def in_any_sentence(column: str) -> pa.Array:
            return arrow_of(np.bincount(text_of_sentence, flags_of(table[column])[rows], len(texts)) > 0)

        return pa.table(
            {
                "entities": record_lists(
                    bounds_from(counts)[bounds],
                    sentence_start=np.repeat(starts - text_starts, counts).astype(np.int32),
                    sentence_stop=np.repeat(stops - text_starts, counts).astype(np.int32),
                    **{name: values[entities] for name, values in tagged.fields.items()},
                ),
                "has_sentences": arrow_of(np.diff(bounds) > 0),
                "truncated": in_any_sentence("truncated"),
                "overflowed": in_any_sentence("overflowed"),
            }
        )

    def spell(self, texts: pa.Array, annotations: pa.Table, device: Device) -> Spelt:
        """Annotations hold no words, so the sentences are cut into pieces again."""
        pieces = device.loaded(_pieces, *self.files)
        bounds, entities = Records.of(annotations["entities"])
        data, offsets = texts_of(texts)
        text_starts = np.repeat(offsets[:-1], np.diff(bounds))
        starts = text_starts + entities["sentence_start"]
        stops = text_starts + entities["sentence_stop"]
        is_new = np.diff(starts, prepend=-1) > 0
        sentences = _slices(data, starts[is_new], stops[is_new]).dictionary_encode()
        tokens, _ = _sentence_tokens(pieces, sentences.dictionary)

        first_pieces = tokens.offsets[np.from_dlpack(sentences.indices).astype(np.int64)][np.cumsum(is_new) - 1]
        starts = first_pieces + entities["start"]
        stops = first_pieces + entities["stop"]
        rows = number_runs(tokens.ids, starts, stops)
        firsts = np.unique(rows, return_index=True)[1]
        runs = [tokens.ids[start:stop].tolist() for start, stop in zip(starts[firsts], stops[firsts], strict=True)]
        return Spelt(pieces.decode(runs), rows, entities["kind"], bounds)


def embed(
    names: list[str], files: ModelFiles, precision: str, device: Device, advance: Advance
) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors, and each name's row among them. Names with the same pieces share a row, and so tie exactly."""
    pieces = device.loaded(_pieces, files)
    tokens, _ = pieces.wrap(pieces.of_texts(column_of(Texts.of_strings(names))), _MOST_ENTITY_TOKENS)
    size = tokens.ids.itemsize
    as_bytes = column_of(Texts.of(tokens.ids.view(np.uint8), size * tokens.offsets)).view(pa.large_binary())

    def vectors(new: pa.Array) -> pa.Table:
        encoder = device.loaded(_embedder, files, precision)
        data, offsets = texts_of(new)
        own = Tokens(data.view(tokens.ids.dtype), offsets // size, tokens.alphabet)
        feed = device.feed(len(own.ids), advance)
        (found,) = feed.outputs(own, lambda packed: [F.normalize(encoder.first_tokens(packed), dim=1)])
        return pa.table({"vector": vector_column(found)})

    table, rows = once_each(device, digest("embedder", files.digest, precision), as_bytes, vectors)
    return matrix_of(table["vector"]), rows


@cache
def check_models(tagger: ModelFiles, embedder: ModelFiles) -> None:
    """Refuses models that cannot do these jobs, before any worker has started."""
    for files in (tagger, embedder):
        with refusing(files):
            packable_config(files)
            _encoder_prefix(read_tensors(files))
    with refusing(tagger):
        _read_tags(tagger)
        if "classifier.weight" not in read_tensors(tagger):
            raise WeightsError("it has no head that tags pieces")


def _read_tags(files: ModelFiles) -> np.ndarray:
    """[tags, 2]: each one's edge and kind."""
    try:
        labels = json.loads((files.folder / "config.json").read_bytes())["id2label"]
        return np.array([_TAGS[labels[str(number)]] for number in range(len(labels))], np.int8)
    except (ValueError, LookupError, TypeError):
        raise WeightsError(f"the labels in its config must be O, and B- or I- before {', '.join(KINDS)}") from None


def _encoder_prefix(tensors: dict[str, torch.Tensor]) -> str:
    words = "embeddings.word_embeddings.weight"
    prefixes = [name.removesuffix(words) for name in tensors if name.endswith(words)]
    if not prefixes:
        raise WeightsError(f"it lacks the tensor {words}")
    return prefixes[0]


def _slices(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pa.Array:
    return column_of(Vocabulary(data, starts, stops - starts).texts())


def _pieces(device: Device, files: ModelFiles) -> Pieces:
    return Pieces(files)


def _sentence_tokens(pieces: Pieces, sentences: pa.Array) -> tuple[Tokens, np.ndarray]:
    return pieces.wrap(pieces.of_texts(sentences), _MOST_SENTENCE_TOKENS)


def _encoder(device: Device, files: ModelFiles, precision: str, weights: Weights) -> PackedEncoder:
    prefix = _encoder_prefix(weights.left)
    return packed_encoder(files, weights, prefix, device.dtype(precision), device.loaded(_pieces, files))


def _embedder(device: Device, files: ModelFiles, precision: str) -> PackedEncoder:
    with refusing(files):
        return _encoder(device, files, precision, Weights(read_tensors(files), device.torch))


class _Tagger:
    def __init__(self, device: Device, files: ModelFiles, precision: str) -> None:
        self._pieces = device.loaded(_pieces, files)
        with refusing(files):
            self._tags = _read_tags(files)
            weights = Weights(read_tensors(files), device.torch)
            self._encoder = _encoder(device, files, precision, weights)
            self._head = weights.linear("classifier", len(self._tags), self._encoder.width)
            weights.finish(r"pooler\.|token_type_ids$|position_embeddings\.")

    def tag(self, sentences: pa.Array, device: Device, advance: Advance) -> pa.Table:
        tokens, truncated = _sentence_tokens(self._pieces, sentences)
        feed = device.feed(len(tokens.ids), advance)
        tags = feed.by_token(tokens, self._best_tags) if len(sentences) else np.empty(0, np.int8)
        edges, kinds = self._tags[tags].T.copy()

        def count_in_sentences(marked: np.ndarray) -> np.ndarray:
            return np.diff(bounds_from(marked)[tokens.offsets])

        def are_any_of(*names: str) -> np.ndarray:
            return np.isin(tokens.ids, [number for number in map(self._pieces.id_of, names) if number is not None])

        # The package counts the pieces that are not padding, even where a sentence spells that piece out.
        lengths = tokens.lengths - count_in_sentences(are_any_of("[PAD]"))
        found = read_entities(tokens, edges, kinds, are_any_of("[CLS]", "[SEP]"), lengths)
        return pa.table(
            {
                "entities": record_lists(found.bounds, start=found.start, stop=found.stop, kind=found.kind),
                "truncated": arrow_of(truncated),
                "overflowed": arrow_of(count_in_sentences(tags == _OVERFLOWED) > 0),
            }
        )

    def _best_tags(self, packed: Packed) -> torch.Tensor:
        logits = F.linear(self._encoder.last(packed).float(), *self._head)
        return logits.argmax(1).masked_fill_(~logits.sum(1).isfinite(), _OVERFLOWED).to(torch.int8)
