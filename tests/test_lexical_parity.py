"""Every lexical metric against its official package, row by row and for the corpus."""

import itertools
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from nltk import ngrams
from nltk.stem.porter import PorterStemmer
from nltk.translate.bleu_score import sentence_bleu
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer

import scorefleet
from scorefleet.columns import TEXT, column_of, texts_of
from scorefleet.text.tokenizers import tokenise_column
from scorefleet.text.wordnet import TABLE
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.ngrams import MAX_ORDER, clipped_matches
from scorefleet_kernels.lexical.porter import stems
from scorefleet_kernels.lexical.rewriting import number_texts
from scorefleet_kernels.lexical.texts import Texts, lower
from scorefleet_kernels.lexical.tokens import Tokens, tokenise
from texts import corpus, text

CORPORA = {
    "short": corpus(1, longest=6),
    "ragged": corpus(2),
    "single": corpus(3, most_references=1),
    "several windows": corpus(4, rows=20, longest=200),
    "hashed": corpus(5, rows=2, longest=2200, most_references=2, pieces=["no", "lungs", "are", "é", ".", "a", "\n"]),
}
corpora = pytest.mark.parametrize("rows", CORPORA.values(), ids=CORPORA)


def same(result, score, rows, total):
    np.testing.assert_allclose(result.rows[score].to_numpy(), rows, rtol=1e-12, atol=0)
    np.testing.assert_allclose(result[score], total, rtol=1e-12, atol=0)


def spec(name, options):
    return name + ":" + ",".join(f"{key}={value}" for key, value in options.items())


def streams(references):
    return [list(stream) for stream in itertools.zip_longest(*references)]


def split(texts, tokenizer):
    tokens, vocabulary = tokenise_column(pa.array(texts, TEXT), tokenizer, False)
    words = vocabulary.words()
    assert len(set(words)) == len(words)
    return [[words[i] for i in tokens.ids[a:b]] for a, b in itertools.pairwise(tokens.offsets)]


@corpora
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": True, "smooth_method": "none"},
        {"tokenize": "none", "smooth_method": "floor"},
        {"tokenize": "zh", "smooth_method": "add-k"},
        {"tokenize": "intl", "smooth_method": "add-k", "smooth_value": 0.5, "max_ngram_order": 7},
        {"tokenize": "char", "smooth_method": "floor", "smooth_value": 0, "max_ngram_order": 1},
    ],
    ids=str,
)
def test_sacrebleu_bleu(rows, options):
    options = {"tokenize": "13a"} | options
    result = scorefleet.score(*rows, [spec("bleu", options), spec("sentence-bleu", options)])
    whole, sentence = sacrebleu.BLEU(**options), sacrebleu.BLEU(**options, effective_order=True)
    each = [whole.corpus_score([p], streams([r])).score for p, r in zip(*rows, strict=True)]
    same(result, "bleu", each, whole.corpus_score(rows[0], streams(rows[1])).score)
    each = [sentence.sentence_score(p, r).score for p, r in zip(*rows, strict=True)]
    same(result, "sentence-bleu", each, np.mean(each))


@corpora
@pytest.mark.parametrize(
    "options",
    [
        {"beta": 2},
        {"word_order": 2},
        {"word_order": 1, "lowercase": True, "beta": 1, "char_order": 3},
        {"whitespace": True, "eps_smoothing": True, "char_order": 16},
    ],
    ids=str,
)
def test_chrf(rows, options):
    official = sacrebleu.CHRF(**options)
    each = [official.sentence_score(p, r).score for p, r in zip(*rows, strict=True)]
    total = official.corpus_score(rows[0], streams(rows[1])).score
    same(scorefleet.score(*rows, spec("chrf", options)), "chrf", each, total)


@corpora
def test_nltk_bleu(rows):
    result = scorefleet.score(*rows, "nltk-bleu:tokenize=whitespace")
    weights = [(1 / order,) * order for order in range(1, 5)]
    with warnings.catch_warnings(action="ignore"):
        each = [sentence_bleu([r.split() for r in rs], p.split(), weights) for p, rs in zip(*rows, strict=True)]
    for order, column in enumerate(np.array(each).T, 1):
        same(result, f"nltk-bleu-{order}", column, column.mean())


@corpora
def test_coco(rows):
    result = scorefleet.score(*rows, ["coco-bleu:tokenize=whitespace", "coco-rouge:tokenize=space"])
    given = dict(enumerate(rows[1])), {row: [prediction] for row, prediction in enumerate(rows[0])}
    for order, (total, each) in enumerate(zip(*Bleu().compute_score(*given, verbose=0), strict=True), 1):
        same(result, f"coco-bleu-{order}", each, total)
    same(result, "coco-rouge-l", *reversed(Rouge().compute_score(*given)))


@corpora
@pytest.mark.parametrize("stem", [False, True])
def test_rouge(rows, stem):
    result = scorefleet.score(*rows, f"rouge:tokenize=ascii,lsum=true,stem={stem}")
    kinds = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
    official = RougeScorer(kinds, use_stemmer=stem)
    scores = [official.score_multi(r, p) for p, r in zip(*rows, strict=True)]
    for kind, (suffix, part) in itertools.product(kinds, [("-precision", 0), ("-recall", 1), ("", 2)]):
        each = [score[kind][part] for score in scores]
        same(result, f"rouge-{kind[5:].lower()}{suffix}", each, np.mean(each))


def test_stems_are_nltks():
    endings = """s es ies ied eed ed ing at bl iz ll tt éé *d y e l ational tional enci anci izer bli alli entli eli
        ousli ization ation ator alism iveness fulness ousness aliti iviti biliti fulli logi icate ative alize iciti
        ical ful ness al ance ence er ic able ible ant ement ment ent sion ion ou ism ate iti ous ive ize""".split()
    starts = ["".join(mix) for size in range(4) for mix in itertools.product("aybwé", repeat=size)]
    words = [start + ending for start in starts for ending in endings]
    words += map(
        "".join, itertools.product(["", "d", "ab", "hop", "\x7f", "肺a", "relat", "controb"], endings, endings)
    )
    words += pq.read_table(TABLE)["form"].to_pylist()[::3]
    words += [before + word for word in PorterStemmer().pool for before in ("", "a", "\0", "é")]
    assert column_of(stems(Texts.of_strings(words))).to_pylist() == list(map(PorterStemmer().stem, words))


def test_lsum_of_sentences_longer_than_a_window():
    rows = corpus(6, rows=20, longest=400, pieces=[*"abcdefgh" * 12, "\n"])
    each = [RougeScorer(["rougeLsum"]).score_multi(r, p)["rougeLsum"].fmeasure for p, r in zip(*rows, strict=True)]
    same(scorefleet.score(*rows, "rouge:lsum=true"), "rouge-lsum", each, np.mean(each))


def test_13a_on_every_short_mix_of_digits_and_punctuation():
    texts = ["".join(mix) for size in range(7) for mix in itertools.product("1a.,- ", repeat=size)]
    official = sacrebleu.BLEU().tokenizer
    assert split(texts, "13a") == [official(text.rstrip()).split() for text in texts]


@pytest.mark.parametrize("name", ["zh", "intl", "char"])
def test_sacrebleus_other_tokenisers(name):
    texts = ["".join(mix) for size in range(6) for mix in itertools.product("1x.-肺ゑ$ \t", repeat=size)]
    texts += [f"a{character}b{character}1.{character}" for character in map(chr, range(0xD800))]
    texts += [f"a{character}.1" for character in map(chr, range(0xE000, 0x10100))]
    official = sacrebleu.BLEU(tokenize=name).tokenizer
    assert split(texts, name) == [official(text.rstrip()).split() for text in texts]


def test_chrf_words_on_every_short_mix():
    texts = ["".join(mix) for size in range(7) for mix in itertools.product("aé.( ", repeat=size)]
    assert split(texts, "chrf") == [sacrebleu.CHRF()._remove_punctuation(text) for text in texts]


@given(st.lists(text | st.text(), min_size=1))
def test_tokenisers(texts):
    assert split(texts, "whitespace") == [text.split() for text in texts]
    assert split(texts, "space") == [text.split(" ") for text in texts]
    for name in ("13a", "zh", "intl", "char"):
        official = sacrebleu.BLEU(tokenize=name).tokenizer
        assert split(texts, name) == [official(text.rstrip()).split() for text in texts]


def test_every_character_is_lowered_and_split_as_python_does():
    characters = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
    texts = ["A" + "".join(characters[start : start + 7]) for start in range(0, len(characters), 7)]
    assert column_of(lower(texts_of(pa.array(texts, TEXT)))).to_pylist() == [text.lower() for text in texts]
    assert split(texts, "whitespace") == [text.split() for text in texts]


def test_words_that_share_their_first_bytes_get_ids_of_their_own_even_in_a_crowded_table(monkeypatch):
    monkeypatch.setattr("scorefleet_kernels.lexical.tokens._LEAST_WORD_BITS", 0)
    words = [
        stem + str(number) + end for stem in ("", "x" * 15, "x" * 40) for number in range(300) for end in ("", "\0")
    ]
    tokens, vocabulary = tokenise(texts_of(pa.array([" ".join(words)] * 2, TEXT)), splitters.whitespace())
    assert vocabulary.words() == words
    assert tokens.ids.tolist() == list(range(len(words))) * 2


def test_unicode_tokeniser_keeps_any_script():
    assert split(["Лёгкие, 3mm; 肺部ok हिन्दी!"], "unicode") == [["Лёгкие", "3mm", "肺", "部", "ok", "हिन्दी"]]


@pytest.mark.parametrize("orders", [1, 6, MAX_ORDER])
def test_clipped_matches_at_the_edges_of_windows(orders):
    lengths = [0, 1, 15, 16, 17, 63, 64, 65, 129 - orders, 130 - orders, 1024, 1025]
    rng = np.random.default_rng(orders)
    texts = [(rng.random(length) < 0.1).astype(np.int32) for length in lengths]
    grams = [[Counter(ngrams(text.tolist(), n + 1)) for n in range(orders)] for text in texts]
    ours, theirs = np.indices((len(texts), len(texts))).reshape(2, -1)
    tokens = Tokens(np.concatenate(texts), np.cumsum([0, *lengths]), 2)
    expected = [
        [(a & b).total() for a, b in zip(grams[i], grams[j], strict=True)] for i, j in zip(ours, theirs, strict=True)
    ]
    assert clipped_matches(tokens, ours, theirs, orders).tolist() == expected


def test_long_texts_that_differ_in_one_byte_are_told_apart():
    texts = [
        "a" * place + other + "a" * (size - place)
        for size in (16, 24, 75)
        for place in range(size + 1)
        for other in "bcdefg"
    ]
    assert number_texts(Texts.of_strings(texts * 2)).tolist() == [*range(len(texts))] * 2
