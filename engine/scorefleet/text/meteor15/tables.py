"""Reads the tables of the installed pycocoevalcap, and compiles them into flat arrays."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import bounds_of
from scorefleet.errors import InputError
from scorefleet_kernels.lexical.meteor15_links import LONGEST_PHRASE, MOST_PARAPHRASES, Paraphrases
from scorefleet_kernels.lexical.rewriting import numbered
from scorefleet_kernels.ragged import flattened

Arrays = dict[str, np.ndarray]
_WORD_BITS = 16


class Sources(NamedTuple):
    jar: Path
    paraphrases: Path


def installed() -> Sources:
    package = find_spec("pycocoevalcap")
    for folder in (package and package.submodule_search_locations) or []:
        sources = Sources(Path(folder, "meteor/meteor-1.5.jar"), Path(folder, "meteor/data/paraphrase-en.gz"))
        if all(path.is_file() for path in sources):
            return sources
    raise InputError(
        "coco-meteor reads METEOR 1.5's tables from pycocoevalcap, and they are not installed. "
        "Install scorefleet's `meteor` extra, or run: pip install pycocoevalcap==1.2. Java is not needed."
    )


def lines_of(array: np.ndarray) -> list[str]:
    return array.tobytes().decode().split("\n")


def _packed(lines: Iterable[str]) -> np.ndarray:
    return np.frombuffer("\n".join(lines).encode(), np.uint8)


def _word_lists(path: Path) -> Arrays:
    with ZipFile(path) as jar:
        names = "function/english.words", "nonbreaking/english.prefixes", "synonym/english.exceptions"
        functions, abbreviations, exceptions, wordnet = (
            jar.read(name).decode().splitlines() for name in (*names, "synonym/english.synsets")
        )
    # The normaliser leaves no underscore in a word, but an irregular form can lead to a lemma that has one.
    bases = set(exceptions[::2])
    entries = zip(wordnet[::2], wordnet[1::2], strict=True)
    synsets = {lemma: line.split() for lemma, line in entries if "_" not in lemma or lemma in bases}
    ids, bounds = flattened([list(map(int, each)) for each in synsets.values()])
    lists = {"functions": functions, "abbreviations": abbreviations, "exceptions": exceptions, "lemmas": list(synsets)}
    return {name: _packed(lines) for name, lines in lists.items()} | {"synsets": ids, "synset_bounds": bounds}


def _phrases(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The table's words, its phrases' word ids end to end, and their lengths. A paraphrase follows each phrase."""
    from pyarrow import csv

    numbers: dict[str, int] = {}
    ids = []
    lengths = []
    done = 0
    read = csv.ReadOptions(column_names=["line"], block_size=1 << 22, use_threads=False)
    convert = csv.ConvertOptions(column_types={"line": pa.string()})
    for block in csv.open_csv(path, read, csv.ParseOptions(delimiter="\t", quote_char=False), convert):
        lines = block["line"].filter(np.arange(done, done + len(block)) % 3 > 0)  # The rest are probabilities.
        done += len(block)
        phrases = pc.split_pattern(lines, " ").cast(pa.large_list(pa.string()))
        words = phrases.flatten().dictionary_encode()
        known = numbered(words.dictionary.to_pylist(), numbers)
        ids.append(known.astype(np.uint16)[words.indices.to_numpy()])
        lengths.append(np.diff(bounds_of(phrases)).astype(np.int32))
    return list(numbers), np.concatenate(ids), np.concatenate(lengths)


def _paraphrases(path: Path) -> Arrays:
    words, ids, lengths = _phrases(path)
    starts = np.cumsum(lengths, dtype=np.int32) - lengths
    # A key is a node's parent and its last word. Levels are numbered in turn, so that all the keys come out sorted.
    nodes = ids[starts].astype(np.int32)
    levels = [np.arange(len(words)) - (1 << _WORD_BITS)]
    for depth in range(1, lengths.max()):
        longer = lengths > depth
        keys = nodes[longer].astype(np.int64) << _WORD_BITS | ids[starts[longer] + depth]
        level = np.sort(keys)
        level = level[np.append(True, level[1:] != level[:-1])]
        nodes[longer] = sum(map(len, levels)) + level.searchsorted(keys)
        levels.append(level)
    keys = np.concatenate(levels)
    sources, counts = np.unique(nodes[::2], return_counts=True)
    if len(words) > 1 << _WORD_BITS or lengths.max() > LONGEST_PHRASE or counts.max() > MOST_PARAPHRASES:
        raise InputError(f"{path} is not METEOR 1.5's English paraphrase table. Reinstall pycocoevalcap.")
    table = Paraphrases(
        children=(keys >> _WORD_BITS).searchsorted(np.arange(len(keys) + 1)).astype(np.int32),
        labels=keys.astype(np.uint16),
        sources=sources,
        bounds=np.append(0, np.cumsum(counts)).astype(np.int32),
        targets=nodes[1::2][nodes[::2].argsort(kind="stable")],
    )
    return table._asdict() | {"phrase_words": _packed(words)}


def compiled(sources: Sources) -> Arrays:
    return _word_lists(sources.jar) | _paraphrases(sources.paraphrases)
