"""nltk's METEOR, its BLEU smoothing and its word_tokenize, against nltk."""

import itertools
import random
import warnings

import nltk
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.corpus import wordnet
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.meteor_score import meteor_score

import scorefleet
from lexical_cases import LOOP, REPORT, SEEDED, caption_rows, report_rows, same, scored_in_little_memory
from scorefleet.columns import TEXT
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.metrics.spec import parse_metric
from scorefleet.text import nltk_words
from scorefleet.text.tokenizers import tokenise_column
from scorefleet.text.wordnet import TABLE, synonyms
from texts import PIECES, corpus, text

RELATED = """
car cars Car auto autos automobile machine big large Large bigger great heavy go goes went gone run ran running operate
work function see saw seen view watch men man world human geese goose fathead clear light open bright 1 one I ace a
""".split()
PUNCTUATED = [
    *"no No The the lungs Dr vs e.g. a.m. U.S. j J aron 1 2 3.5 10:30 1,000 cannot Gonna wanna d'ye 'tis".split(),
    *"isn't it's I'M dogs' more'n é".split(),
    *". . . . .. ... ? ! , : ; - -- — ' '' \" ` `` ( ) [ ] { } < > « » “ ” ‘ ’ * &".split(),
]
WEIGHTS = [(1 / order,) * order + (0,) * (4 - order) for order in range(1, 5)]


@pytest.fixture
def nltk_data(data, monkeypatch):
    """Lets nltk find WordNet and Punkt."""
    monkeypatch.setattr(nltk.data, "path", [str(data / "nltk_data")])


@pytest.fixture
def no_nltk_data(monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [])
    nltk_words.load.cache_clear()


def official_meteor(predictions, references, split=str.split, **options):
    return [meteor_score(map(split, rs), split(p), **options) for p, rs in zip(predictions, references, strict=True)]


def check_meteor(*rows):
    same(scorefleet.score(*rows, "nltk-meteor:tokenize=whitespace"), "nltk-meteor", official_meteor(*rows))


@pytest.mark.parametrize("rows", [*SEEDED.values(), corpus(17, pieces=RELATED)], ids=[*SEEDED, "synonyms"])
def test_meteor_on_seeded_rows(rows, nltk_data):
    check_meteor(*rows)


def test_meteor_on_reports_and_captions(data, nltk_data):
    check_meteor(*report_rows(200))
    check_meteor(*caption_rows(data, 250))


def test_meteor_options(nltk_data):
    rows = report_rows(50)
    result = scorefleet.score(*rows, "nltk-meteor:tokenize=nltk,alpha=0.4,beta=0.5,gamma=0.2")
    same(result, "nltk-meteor", official_meteor(*rows, nltk.word_tokenize, alpha=0.4, beta=0.5, gamma=0.2))


def test_meteor_on_looping_output(nltk_data):
    rows = [LOOP, LOOP, REPORT], [[REPORT], [LOOP.replace("effusion", "effusions")], [LOOP]]
    same(scored_in_little_memory(*rows, "nltk-meteor"), "nltk-meteor", official_meteor(*rows))


def test_meteor_needs_no_data_from_nltk(no_nltk_data):
    result = scorefleet.score(["the red car", "the red car"], ["the red auto", "the red automobile"], "nltk-meteor")
    # The stem of automobile is in no synset.
    assert result.rows["nltk-meteor"].to_pylist() == pytest.approx([1 - 0.5 / 27, (1 - 0.5 / 8) * 2 / 3], rel=1e-12)
    assert "Copyright 2006 by Princeton University" in TABLE.with_name("NOTICE").read_text()


def test_the_table_gives_wordnets_synonyms(nltk_data):
    lemmas = random.Random(0).sample(sorted(wordnet.all_lemma_names()), 1000)
    endings = ["", "s", "es", "ies", "ves", "men", "ed", "ing", "er", "est"]
    forms = [base + ending for lemma in lemmas for base in (lemma, lemma[:-1]) for ending in endings]
    forms += [*map(str.lower, RELATED + PIECES), "zzzz"]
    for form, found in zip(forms, synonyms(pa.array(forms, TEXT)).to_pylist(), strict=True):
        names = {name for synset in wordnet.synsets(form) for name in synset.lemma_names()}
        assert set(found.split()) == {name for name in names if "_" not in name and name == name.lower()} - {form}


def test_every_form_of_the_table_is_found_by_its_hash():
    table = pq.read_table(TABLE)
    assert synonyms(table["form"].combine_chunks()) == table["synonyms"].combine_chunks()


def official_bleu(predictions, references, method, split=str.split):
    """[rows, orders], with NaN where nltk refuses the row."""

    def row(prediction, references):
        smoothing = getattr(SmoothingFunction(), f"method{method}")
        try:
            return sentence_bleu([split(r) for r in references], split(prediction), WEIGHTS, smoothing)
        except AssertionError:
            return [np.nan] * 4

    with warnings.catch_warnings(action="ignore"):
        return np.array(list(map(row, predictions, references)), np.float64)


def check_bleu(rows, method):
    result = scorefleet.score(*rows, f"nltk-bleu:tokenize=whitespace,smoothing={method}")
    each = official_bleu(*rows, method)
    defined = ~np.isnan(each[:, 0])
    (system,) = result.systems
    counted = sum(count for what, count in result.counts(system).items() if "undefined" in what)
    assert counted == np.count_nonzero(~defined)
    for order, column in enumerate(each.T, 1):
        ours = result.rows[f"nltk-bleu-{order}"].to_numpy()
        assert ((ours[~defined] >= 0) & (ours[~defined] <= 1)).all()
        same(result, f"nltk-bleu-{order}", np.where(defined, column, ours))


@pytest.mark.parametrize("method", range(8))
def test_bleu_smoothing(method):
    for rows in [*SEEDED.values(), report_rows(50)]:
        check_bleu(rows, method)


@pytest.mark.parametrize("method", range(8))
def test_bleu_smoothing_on_captions(method, data):
    check_bleu(caption_rows(data, 100), method)


def test_bleu_on_lower_cased_nltk_tokens(nltk_data):
    predictions, references = report_rows(200)
    rows = [*predictions, LOOP], [*references, [REPORT]]
    result = scorefleet.score(*rows, "nltk-bleu:tokenize=nltk,lowercase=true,smoothing=1")
    for order, column in enumerate(official_bleu(*rows, 1, lambda text: nltk.word_tokenize(text.lower())).T, 1):
        same(result, f"nltk-bleu-{order}", column)


def split(texts):
    tokens, vocabulary = tokenise_column(pa.array(texts, TEXT), "nltk", False)
    words = vocabulary.words()
    return [[words[i] for i in tokens.ids[a:b]] for a, b in itertools.pairwise(tokens.offsets)]


def check_words(texts):
    assert split(texts) == [nltk.word_tokenize(text) for text in texts]


def punctuated_texts(seed, count):
    rng, gaps = random.Random(seed), [*[""] * 10, *[" "] * 14, "  ", "\n", "\t"]
    return [
        rng.choice(gaps) + "".join(rng.choice(few) + rng.choice(gaps) for _ in range(rng.randint(0, 9)))
        for few in ([*rng.sample(PUNCTUATED, 5), "."] for _ in range(count))
    ]


@given(texts=st.lists(text | st.text(), min_size=1))
def test_word_tokenize_on_any_text(texts, nltk_data):
    check_words(texts)


def test_word_tokenize_on_dense_punctuation(nltk_data):
    check_words(punctuated_texts(0, 6000))


def test_word_tokenize_on_every_short_mix(nltk_data):
    check_words(["".join(mix) for size in range(5) for mix in itertools.product("a.'\") \n", repeat=size)])


def test_word_tokenize_on_news_and_captions(data, nltk_data):
    check_words((data / "wmt22/generaltest2022.en-de.src.en").read_text().splitlines())
    check_words(caption_rows(data, 500)[0])


def test_ordinary_reports_never_go_to_nltk_whole(nltk_data, monkeypatch):
    texts = [REPORT, LOOP, "1. No change (see above.)\n2. Dr. J. Smith's CT at 9 a.m. Is it 3.5 cm? No."]
    expected = [nltk.word_tokenize(text) for text in texts]
    monkeypatch.setattr(nltk_words.load(), "word_tokenize", None)
    assert split(texts) == expected


@pytest.mark.parametrize("name", ["nltk-bleu", "nltk-meteor", "coco-bleu", "coco-rouge", "cider", "rouge"])
def test_absent_punkt_is_refused_and_can_be_downloaded(name, no_nltk_data, monkeypatch):
    with pytest.raises(InputError, match="scorefleet download"):
        scorefleet.score([REPORT], [REPORT], f"{name}:tokenize=nltk")
    fetched = []
    monkeypatch.setattr(nltk, "download", lambda package, quiet: not fetched.append(package))
    parse_metric(name).download()
    assert fetched == []
    parse_metric(f"{name}:tokenize=nltk").download()
    assert fetched == ["punkt_tab"]


def test_a_failed_download_is_an_error(no_nltk_data, monkeypatch):
    monkeypatch.setattr(nltk, "download", lambda package, quiet: False)
    with pytest.raises(ScorefleetError, match="could not fetch punkt_tab"):
        parse_metric("nltk-bleu:tokenize=nltk").download()


def test_punkt_is_not_fetched_twice(nltk_data, monkeypatch):
    fetched = []
    monkeypatch.setattr(nltk, "download", lambda package, quiet: fetched.append(package))
    parse_metric("nltk-bleu:tokenize=nltk").download()
    assert fetched == []
