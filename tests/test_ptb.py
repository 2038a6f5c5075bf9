"""`tokenize=ptb` against the jar, and the preset `coco` against the COCO pipeline."""

import csv
import gzip
import itertools
import json
import random
import re
import shutil
import time

import pyarrow as pa
import pytest
from pycocoevalcap.rouge.rouge import Rouge

import scorefleet
from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.metrics.lexical.official import ptb_lines
from scorefleet.text.ptb.lexer import ptb_words
from scorefleet.text.tokenizers import PTB_JOINED, tokenise_column

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="java is not installed")

PIECES = [
    *"a B x The A no No. Dr etc CT Mass can not n't 's 'll don it left lobe U.S. e.g. mm cm é".split(),
    *"1 2 12 100 2020 5.5 1/2".split(),
    *" " * 16,
    *".....,,,--//''\"():;!?%&$#*+<>=_[]@’“”–°½",
]
ODDITIES = [
    "A child's boots can't, cannot and won't (2.5-3.5 cm) on 1 1/2 CT. Mass. mass. effusion.Heart w/ <5 A&B a&b",
    "Vitamin B. The no. 5 bus, no. five, call (555) 123-4567 or a@b.org, http://a.org/b?c=d :) £5 €5 ½ !! ?!",
    "<a href=\"b c\">“‘quoted’”</a> &amp; &lt; co\xadop 😀 O'Neil ma'am rock'n'roll ’90s cm² 肺部。 İ",
    "a\rb\nc\u2028d 1\n1/2",
    ". . .",
    "",
]
CAPTIONS = {
    "a grey goat on a stone wall": ["A grey goat stands on a low wall.", "One goat, grey and thin, on a stone wall."],
    "two kites over a sandy beach": ["Two kites fly above the dunes.", "Kites in the sky over a sandy beach."],
    "a child's red boots by the door": ["A child's red boots sit by the door.", "Red boots next to a wooden door."],
}


def split(texts, tokenizer=PTB_JOINED):
    tokens, vocabulary = tokenise_column(pa.array(texts, TEXT), tokenizer, False)
    words = vocabulary.words()
    return [[words[i] for i in tokens.ids[a:b]] for a, b in itertools.pairwise(tokens.offsets)]


def differing(texts):
    return [
        text for text, ours, jar in zip(texts, split(texts), ptb_lines(texts), strict=True) if " ".join(ours) != jar
    ]


def jumbles(seed, count):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(2, 9))) for _ in range(count)]


@needs_java
def test_oddities_and_jumbles():
    assert differing(ODDITIES + jumbles(1, 5000)) == []


@needs_java
def test_captions_reports_and_news(data):
    with gzip.open(data / "coco_thumb.jsonl.gz", "rt", encoding="utf-8") as file:
        texts = {text for row in map(json.loads, file) for text in (row["prediction"], *row["references"])}
    with gzip.open(data / "iu-xray/indiana_reports.csv.gz", "rt", encoding="utf-8") as file:
        texts |= {cell for row in csv.reader(file) for cell in row}
    texts |= set((data / "wmt22/generaltest2022.en-de.src.en").read_text(encoding="utf-8").split("\n"))
    assert differing(sorted(texts)) == []


def test_a_text_has_the_same_tokens_by_chunks_as_whole_and_in_any_order():
    texts = ODDITIES + jumbles(2, 5000)
    whole = list(map(ptb_words, texts))
    assert list(map(" ".join, split(texts))) == whole
    assert split(texts[::-1], "ptb") == [words.split() for words in whole[::-1]]


def test_rouge_keeps_joined_and_empty_tokens():
    predictions = ["1 1/2 cm wide", "", "", "a"]
    references = ["1 cm wide, or 1 1/2", ".", "a", "..."]
    expected = [
        Rouge().calc_score([ptb_words(p)], [ptb_words(r)]) for p, r in zip(predictions, references, strict=True)
    ]
    rows = scorefleet.score(predictions, references, "coco-rouge:tokenize=ptb").rows
    assert rows["coco-rouge-l"].to_pylist() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("unit", ["a,", "a.", "1.", "<a ", "'a", "a@", "-", "a'", "1,a", "é.", "www.", "&a"])
def test_a_degenerate_output_takes_linear_time(unit):
    def seconds(count):
        began = time.process_time()
        ptb_words(unit * count)
        return time.process_time() - began

    assert seconds(4000) < 20 * seconds(500) + 0.02


@pytest.fixture
def coco_files(tmp_path):
    def write(spell=str):
        results = [{"image_id": image, "caption": text} for image, text in enumerate(CAPTIONS)]
        captions = [{"image_id": n, "caption": spell(text)} for n, row in enumerate(CAPTIONS.values()) for text in row]
        (tmp_path / "results.json").write_text(json.dumps(results))
        (tmp_path / "captions.json").write_text(json.dumps({"images": [], "annotations": captions}))
        return tmp_path / "results.json", tmp_path / "captions.json"

    return write


def test_the_preset_gives_the_pipelines_numbers(coco_files):
    result = scorefleet.score(*coco_files(), preset="coco")
    assert (round(result["CIDEr"], 4), round(result["BLEU-4"], 4)) == (3.6370, 0.6389)


@pytest.mark.parametrize("name", ["cider", "coco-bleu", "coco-rouge", "coco-meteor"])
def test_raw_captions_are_refused_and_the_advice_works(coco_files, name):
    with pytest.raises(InputError, match="--preset coco") as refusal:
        scorefleet.score(*coco_files(), name)
    default = re.search(r"\(=(\w+) keeps", str(refusal.value))[1]
    score = {"coco-bleu": "coco-bleu-4", "coco-rouge": "coco-rouge-l"}.get(name, name)
    kept = scorefleet.score(*coco_files(), f"{name}:tokenize={default}")[score]
    assert kept == scorefleet.score(list(CAPTIONS), list(CAPTIONS.values()), name)[score]
    tokenised = scorefleet.score(*coco_files(), f"{name}:tokenize=ptb")[score]
    assert tokenised != kept
    results, captions = coco_files(ptb_words)
    results.write_text(results.read_text().replace("'s", " 's"))
    assert scorefleet.score(results, captions, name)[score] == tokenised
