"""The sentence splitters of RaTEScore and SRR-BERT."""

import csv
import gzip
import re
import sys
import time
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinical_cases import ask, odd_texts, use_punkt
from fixtures.reports import reports
from scorefleet.columns import TEXT, texts_of
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet.metrics.clinical.ratescore import MEDSPACY, RULES
from scorefleet.models.package_text import read_text
from scorefleet.text.sentences import compiled, split_sentences
from scorefleet.text.srr_sentences import srr_sentences


@pytest.fixture(scope="module")
def rules():
    return compiled(read_text(MEDSPACY, RULES))


def split(texts, rules):
    column = pa.array(texts, TEXT)
    data = texts_of(column).data.tobytes()
    starts, stops, bounds = split_sentences(column, rules)
    sentences = [data[start:stop].decode() for start, stop in zip(starts, stops, strict=True)]
    return [sentences[first:last] for first, last in pairwise(bounds)]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Heart is normal. No effusion.", ["Heart is normal.", "No effusion."]),
        ("heart is normal . no effusion .", ["heart is normal . no effusion ."]),
        ("No effusion.Stable heart.", ["No effusion.Stable heart."]),
        ("Clear lungs\nNo effusion", ["Clear lungs", "No effusion"]),
        ("Épanchement léger. Cœur normal.", ["Épanchement léger.", "Cœur normal."]),
        ("Told Dr. Smith. He came.", ["Told Dr. Smith.", "He came."]),
        ("No", []),
        (" \n ", []),
        ("", []),
    ],
)
def test_known_splits(rules, text, sentences):
    assert split([text], rules) == [sentences]


@given(st.integers(0, 10**6))
def test_sentences_are_stripped_parts_in_order_whatever_their_neighbours(rules, seed):
    texts = odd_texts(8, seed)
    together = split(texts, rules)
    assert together == [split([text], rules)[0] for text in texts]
    for text, sentences in zip(texts, together, strict=True):
        for sentence in sentences:
            assert sentence == sentence.strip() and len(sentence) >= 3
            text = text[text.index(sentence) + len(sentence) :]


def test_every_character_has_a_class(rules):
    tests = str.isspace, str.isdigit, str.isupper, str.islower, str.isalnum
    characters = [chr(point) for point in (*range(0x3400), *range(0x1D400, 0x1F200), sys.maxunicode)]
    traits = {}
    for character in characters:
        own = [test(character) for test in tests]
        assert traits.setdefault(rules.class_of(character), own) == own


@pytest.mark.parametrize("unit", [".", "\n", "A. ", "(", "1)", "*\n", "é", " "])
def test_a_degenerate_text_takes_no_quadratic_time(rules, unit):
    split(["Warm."], rules)
    began = time.process_time()
    split([unit * 50_000], rules)
    assert time.process_time() - began < 5


def official_sentences(options, all_references):
    from loguru import logger
    from RaTEScore.utils import sentence_split

    logger.remove()
    return lambda texts, references, sources: {"sentences": [sentence_split([text])[0] for text in texts]}


def assert_equals_pyrush(texts, rules):
    (official,) = ask("ratescore", official_sentences, {}, (texts, []))
    pairs = zip(texts, split(texts, rules), official["sentences"], strict=True)
    assert [text for text, ours, theirs in pairs if ours != theirs] == []


def test_equals_pyrush_on_odd_text(rules):
    assert_equals_pyrush([*odd_texts(2000), *reports(50)[0]], rules)


def test_equals_pyrush_on_every_iu_report(rules, data):
    with gzip.open(data / "iu-xray/indiana_reports.csv.gz", "rt", newline="") as file:
        texts = {f"{row['findings']} {row['impression']}".strip() for row in csv.DictReader(file)}
    assert_equals_pyrush(sorted(texts), rules)


def srr_split(texts):
    sentences, bounds = srr_sentences(pa.array(texts, TEXT))
    return [sentences[first:last].to_pylist() for first, last in pairwise(bounds)]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("1. Big heart. 2. No effusion", ["Big heart.", "No effusion."]),
        ("A 3.5 cm mass.Stable heart.", ["A 3.5 cm mass.", "Stable heart."]),
        ("Clear. Fracture of T12.", ["Clear.", "Fracture of T."]),
        ("", ["."]),
    ],
)
def test_known_splits_for_srr_bert(data, monkeypatch, text, sentences):
    use_punkt(data, monkeypatch)
    assert srr_split([text]) == [sentences]


def official_srr_sentences(options, all_references):
    parse = radeval_module("SRRBert.srr_bert").srr_bert_parse_sentences
    return lambda texts, references, sources: {"sentences": list(map(parse, texts))}


def test_srr_berts_sentences_equal_radevals(data, monkeypatch):
    use_punkt(data, monkeypatch)

    def spaced(sentences):
        return [re.sub(r"\s+", " ", sentence, flags=re.ASCII).strip(" ") for sentence in sentences]

    texts = [*odd_texts(3000), *reports(1000)[0]]
    (official,) = ask("radeval", official_srr_sentences, {}, (texts, []))
    pairs = zip(texts, srr_split(texts), official["sentences"], strict=True)
    assert [text for text, ours, theirs in pairs if spaced(ours) != spaced(theirs)] == []
