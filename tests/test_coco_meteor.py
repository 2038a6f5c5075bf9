"""coco-meteor against the jar, row by row and for the corpus, and its cache."""

import csv
import gzip
import json
import random
import shutil
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.meteor.meteor import Meteor

import scorefleet
from scorefleet.errors import InputError
from scorefleet.metrics.lexical.coco_meteor import CocoMeteor
from scorefleet.text.meteor15 import cache, tables
from scorefleet.text.meteor15.stemmer import stem
from scorefleet_kernels.lexical.meteor15_search import _KEPT_MATCHES
from texts import PIECES, corpus, text

MARKS = [
    *"a b A s t no No pp Dr U.S. e.g. 1 20 . . .. , , ' ' '' ` ‘ ’ “ ” - -- – — ( DOTMULTI DOT | é Я ª ×".split(),
    *[" ", "  ", "\t", "\v", "\f", "\0", "\x1f", "\xa0", "\u2009", "\u2028"],
]
RELATED = [
    *"the a of is are was be been being there no not in big large larger largest small little car cars , .".split(),
    *"automobile run runs ran running go went goes normal normally clear cleared clearly shows show showed".split(),
    *["seen", "see", "men", "man", "geese", "goose"],
    *["a lot of", "a number of", "many", "a great deal of", "in order to", "so as to", "there is no", "there are no"],
    *["as well as", "and also", "because of", "due to", "as a result of", "it is", "in the case of", "in the event of"],
]
LOOP = "no effusion . " * 2000


@pytest.fixture(scope="module")
def jar():
    if not shutil.which("java"):
        pytest.skip("java is not installed")
    official = Meteor()
    with official.meteor_p as process:
        yield official
        process.kill()


def ours(predictions, references):
    result = scorefleet.score(predictions, references, ["coco-meteor"])
    return result["coco-meteor"], result.rows["coco-meteor"].to_numpy()


def for_the_pipe(text):
    return text.replace("\n", "\t").replace("\r", "\t")


def assert_same(jar, predictions, references):
    """The jar gets what its pipe cannot carry in another spelling."""
    expected = jar.compute_score(
        {i: [for_the_pipe(text).replace("|", " | ") for text in row] for i, row in enumerate(references)},
        {i: [for_the_pipe(text)] for i, text in enumerate(predictions)},
    )
    total, rows = ours(predictions, references)
    np.testing.assert_allclose(rows, expected[1], rtol=1e-12, atol=0)
    np.testing.assert_allclose(total, expected[0], rtol=1e-12, atol=0)


CORPORA = {
    "short": {"seed": 1, "longest": 6},
    "ragged": {"seed": 2, "pieces": PIECES},
    "punctuation": {"seed": 3, "rows": 1000, "longest": 12, "pieces": MARKS},
    "related words": {"seed": 4, "rows": 400, "longest": 20, "pieces": RELATED},
    "over 64 words": {"seed": 5, "rows": 20, "longest": 120, "pieces": RELATED},
}


@pytest.mark.parametrize("options", CORPORA.values(), ids=CORPORA)
def test_seeded_corpora(jar, options):
    assert_same(jar, *corpus(**options))


@given(text, st.lists(text.filter(str.strip), min_size=1, max_size=3))
def test_any_row(jar, prediction, references):
    assert_same(jar, [prediction], [references])


def test_empty_texts(jar):
    """A blank reference is refused when it is read. A control character is not, and the normaliser drops it."""
    assert_same(jar, ["", " ", "clear", "\xa0", "clear"], [["clear"], ["\0"], ["\0"], ["\0"], ["clear"]])
    assert_same(jar, [""], [["\0"]])


def test_paraphrases(jar):
    with gzip.open(tables.installed().paraphrases, "rt", encoding="utf-8") as file:
        lines = [line.strip() for line in islice(file, 900_000)]
    rng, entries = random.Random(6), list(zip(lines[1::3], lines[2::3], strict=True))
    rows = [[rng.sample(entry, 2) for entry in rng.sample(entries, 4)] for _ in range(300)]
    predictions, references = ([" ".join(entry[side] for entry in row) for row in rows] for side in (0, 1))
    assert_same(jar, predictions, [[reference] for reference in references])


def test_stems_and_base_forms(jar):
    rng = random.Random(7)
    lemmas = tables.lines_of(cache.cached(tables.installed())["lemmas"])
    endings = "s es ed ing ly edly er est ness ful ation ational ize izer ative ion ity ies y e al ment ous".split()
    words = rng.sample([lemma for lemma in lemmas if lemma.isalpha()], 3000)
    forms = [rng.choice([word, word[:-1], stem(word)]) + rng.choice(endings) for word in words]
    assert_same(jar, forms, [[word] for word in words])


def test_reports(jar, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from fixtures.reports import reports

    references, (predictions,) = reports(400)
    assert_same(jar, predictions, [[reference] for reference in references])


def test_captions_with_four_references(jar, data):
    with gzip.open(data / "coco_thumb.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    assert_same(jar, [row["prediction"] for row in rows], [row["references"] for row in rows])


def test_published_values(data):
    systems = data / "iu-xray/systems"
    references, hi_ia = ((systems / "hi-ia" / name).read_text().splitlines() for name in ("gts.csv", "res.csv"))
    with (systems / "cvt2distilgpt2/test_reports.csv").open(newline="") as file:
        cvt = [row["report"].replace(".", " .") for row in csv.DictReader(file)]
    assert round(ours(hi_ia, references)[0], 6) == 0.171084
    assert round(ours(cvt, references)[0], 6) == 0.199906


def test_looping_output(jar):
    assert_same(jar, [LOOP, "there is no effusion ."], [["no pleural effusions"], [LOOP[:4200]]])


def test_more_matches_than_are_kept(jar):
    rng = random.Random(8)
    prediction, reference = (rng.choices(["no", "big", "large"], k=size) for size in (360, 340))
    assert (
        sum(map(prediction.count, reference)) + prediction.count("big") * reference.count("large") * 2 > _KEPT_MATCHES
    )
    assert_same(jar, [" ".join(prediction)], [[" ".join(reference)]])


def test_two_looping_texts_take_little_memory():
    ours(["warm"], ["up"])
    tracemalloc.start()
    try:
        total, _ = ours([LOOP], [LOOP + "clear"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # One chunk of 6,000 words, two thirds of them function words, and one content word that is missed.
    recall = 2500 / 2500.75
    assert total == pytest.approx((1 - 0.6 * (1 / 6000) ** 0.2) / (0.15 + 0.85 / recall), rel=1e-12)
    assert peak < 40e6


@pytest.mark.parametrize(("word", "other"), [("the ", "the "), ("big ", "large "), ("!", "!")])
def test_two_texts_that_loop_past_the_limit_are_refused(word, other):
    with pytest.raises(InputError, match=r"row 2 .* the limit"):
        ours(["clear", word * 12_000], ["clear", other * 12_000 + "x"])


def test_long_texts_within_the_limit_are_scored():
    numbers = " ".join(map(str, range(10_000)))
    _, rows = ours(["the " * 24_750, "the " * 24_750, numbers], ["the " * 24_750, "the lungs", numbers + " x"])
    assert rows[0] == 1 > rows[2] > rows[1] > 0


def test_a_row_scores_the_same_in_any_block(monkeypatch):
    rows = corpus(9, rows=60, pieces=[*RELATED, "|||", ",  "])
    _, whole = ours(*rows)
    monkeypatch.setattr("scorefleet.metrics.lexical.coco_meteor._BLOCK_BYTES", 300)
    np.testing.assert_array_equal(ours(*rows)[1], whole)


def test_equal_hash_codes_are_no_match():
    assert ours(["an"], ["c0"])[0] == 0


def test_bars_and_line_breaks_in_a_reference_are_text():
    _, rows = ours(["lungs clear"] * 3, ["lungs clear ||| edema", "lungs clear | | | edema", "lungs\r\nclear"])
    assert rows[0] == rows[1] < rows[2] == 1


def test_a_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(InputError, match="pip install pycocoevalcap"):
        ours(["clear"], ["clear"])


@pytest.fixture
def small_sources(tmp_path, monkeypatch):
    """Makes tables with a few paraphrases, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def make(*phrases):
        path = tmp_path / f"{len(phrases)}.gz"
        path.write_bytes(gzip.compress("".join(f"0.5\nclear\n{phrase}\n" for phrase in phrases).encode()))
        return tables.installed()._replace(paraphrases=path)

    return make


def test_the_cache_is_built_once_and_mapped(small_sources, tmp_path, monkeypatch):
    sources, builds = small_sources("not hazy"), []
    monkeypatch.setattr(cache, "compiled", lambda sources: builds.append(sources) or tables.compiled(sources))
    with ThreadPoolExecutor(3) as pool:
        loaded = list(pool.map(cache.cached, [sources] * 3))
    assert len(builds) == 1
    assert [tables.lines_of(arrays["phrase_words"]) for arrays in loaded] == [["clear", "not", "hazy"]] * 3
    assert list((tmp_path / "cache/scorefleet").glob("*.arrow")) == [cache.cache_path(sources)]
    allocated = pa.total_allocated_bytes()
    arrays = cache.cached(sources)
    assert pa.total_allocated_bytes() - allocated < arrays["synsets"].nbytes / 10


@pytest.mark.parametrize("damage", ["cut short", "zeroed", "emptied", "checksum lost"])
def test_a_damaged_cache_is_rebuilt(small_sources, monkeypatch, damage):
    sources = small_sources("not hazy")
    monkeypatch.setattr("scorefleet.metrics.lexical.coco_meteor.installed", lambda: sources)
    CocoMeteor().download()
    path = cache.cache_path(sources)
    whole = path.read_bytes()
    half = len(whole) // 2
    zeroed = whole[:half] + bytes(1000) + whole[half + 1000 :]
    path.unlink()
    path.write_bytes({"cut short": whole[:half], "emptied": b""}.get(damage, zeroed))
    if damage == "checksum lost":
        path.with_suffix(".xxh3").unlink()
    CocoMeteor().download()
    assert path.read_bytes() == whole


def test_other_tables_or_another_format_get_another_cache(small_sources, monkeypatch):
    first, second = small_sources("lucent"), small_sources("lucent", "not hazy")
    paths = {cache.cache_path(first), cache.cache_path(second)}
    monkeypatch.setattr(cache, "FORMAT", cache.FORMAT + 1)
    assert len(paths | {cache.cache_path(first)}) == 3


def test_a_cache_folder_that_cannot_be_made_is_explained(small_sources, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        cache.cached(small_sources("lucent"))
