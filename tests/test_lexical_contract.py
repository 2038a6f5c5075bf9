"""What every lexical metric owes: a version that follows its statistics, a whole key, and its official call."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import nltk
import numpy as np
import pyarrow as pa
import pytest
import sacrebleu

import scorefleet
from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.job import definition
from scorefleet.metrics.lexical.bleu import Bleu
from scorefleet.metrics.lexical.chrf import Chrf
from scorefleet.metrics.registry import METRICS
from scorefleet.metrics.spec import parse_metric
from scorefleet.text import nltk_words
from scorefleet.verify.portable import source_of

LEXICAL = [name for name, place in METRICS.items() if ".lexical." in place]
PINS = json.loads(Path(__file__).with_name("lexical_pins.json").read_text())
"""For each definition, as in the signature, `fingerprint`. Add entries, and never change one."""

PREDICTIONS = [
    "The lungs are clear. There is no pleural effusion, or pneumothorax.",
    "Heart size is large (1.5-2 cm); the patient's ribs don't show fractures.\nNo effusions  seen &amp; none.",
    "because of a lot of fluid the left base is hazy , Dr. Müller says 肺部",
    "no no no change",
    "",
    "Stable chest.",
]
REFERENCES = [
    ["There is no pneumothorax or pleural effusion.\nLungs are clear.", "Clear lungs."],
    ["No effusion is seen. The heart is big, 1.5 cm; ribs showed no fracture."],
    ["the left base is hazy due to many fluids 肺", "Dr. MÜLLER says the base is clear", "hazy"],
    ["No change, no effusion."],
    ["The lungs are clear."],
    ["Stable chest."],
]
SPECS = [
    *LEXICAL,
    "bleu:lowercase=true,tokenize=char,max_ngram_order=2",
    "sentence-bleu:smooth_method=floor",
    "sentence-bleu:smooth_method=add-k,effective_order=false",
    *(f"nltk-bleu:smoothing={method}" for method in range(1, 8)),
    "rouge:stem=true,lsum=true",
    "rouge:tokenize=unicode,stem=true,lsum=true",
    "coco-rouge:tokenize=13a",
    "chrf:word_order=2,lowercase=true,whitespace=true,eps_smoothing=true",
    "ter:case_sensitive=true",
    "cider:tokenize=13a,lowercase=true",
    *(f"{name}:tokenize=ptb" for name in ("coco-bleu", "coco-rouge", "coco-meteor", "cider")),
]
BORROWED = ["coco-bleu:tokenize=intl", "ter:normalized=true", "cider:tokenize=nltk"]


def resolved(spec):
    return parse_metric(spec).resolve(Context())


def statistics_of(metric):
    corpus = Corpus(pa.array(REFERENCES, TEXT_LISTS), {"system": pa.array(PREDICTIONS, TEXT)})
    batch = Batch.of(corpus.references, list(corpus.systems.values()))
    return np.asarray(metric.statistics(batch, metric.fit(corpus)), np.float64)


def fingerprint(metric):
    """The width, and a sum in which every cell has its own weight. Logarithms let a value of 1e-77 count too."""
    statistics = statistics_of(metric)
    cells = np.log(statistics.ravel() + 1e-300)
    return [statistics.shape[1], float(cells @ np.sin(np.arange(1, len(cells) + 1)))]


@pytest.mark.parametrize("spec", SPECS)
def test_statistics_change_only_with_the_version(spec):
    metric = resolved(spec)
    found = fingerprint(metric)
    assert definition(metric) in PINS, f'Add to lexical_pins.json: "{definition(metric)}": {found}'
    assert found == pytest.approx(PINS[definition(metric)], rel=0, abs=1e-8), f"Raise {metric.name}'s version."


@pytest.fixture
def nltk_data(data, monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [str(data / "nltk_data")])
    nltk_words.load.cache_clear()
    yield
    nltk_words.load.cache_clear()


@pytest.mark.filterwarnings("ignore:\\s*The hypothesis contains 0 counts")
@pytest.mark.parametrize("spec", [*(spec for spec in SPECS if spec != "coco-meteor"), *BORROWED])
def test_the_official_call_runs_alone_and_agrees(spec, request):
    if "ptb" in spec and not shutil.which("java"):
        pytest.skip("java is not installed")
    if "nltk-meteor" in spec or "=nltk" in spec:
        request.getfixturevalue("nltk_data")
    metric = resolved(spec)
    source = source_of(metric.official)
    assert "import scorefleet" not in source
    assert "from scorefleet" not in source
    names = {}
    exec(source, names)
    options = json.loads(json.dumps(metric.official_options()))
    official = names["official"](options, REFERENCES)(PREDICTIONS, REFERENCES, None)
    ours = metric.row_columns(statistics_of(metric))
    assert set(official) == set(ours)
    for column, values in official.items():
        limit, relative, _ = metric.tolerance(column)
        defined = np.not_equal(values, None)
        expected = np.array(values, np.float64)[defined]
        np.testing.assert_allclose(ours[column][defined], expected, rtol=limit * relative, atol=limit * (not relative))


def test_sacrebleus_version_is_in_the_key_only_where_it_decides_the_tokens(monkeypatch):
    supplied = [
        "bleu:tokenize=zh",
        "rouge:tokenize=intl",
        "cider:tokenize=zh",
        "ter:normalized=true",
        "ter:no_punct=true",
    ]
    before = {spec: definition(resolved(spec)) for spec in [*SPECS, *supplied]}
    monkeypatch.setattr(sacrebleu, "__version__", "99")
    assert [spec for spec in before if definition(resolved(spec)) != before[spec]] == supplied


def test_nltks_version_and_punkts_data_are_in_the_key(nltk_data, monkeypatch):
    spec = "nltk-bleu:tokenize=nltk"
    keys = {definition(resolved(spec))}
    nltk_words.load.cache_clear()
    nltk_words.load().breaks("Dr.", "Zzyzx")
    assert definition(resolved(spec)) in keys
    nltk_words.load.cache_clear()
    nltk_words.load()._punkt._params.abbrev_types.add("cxr")
    keys.add(definition(resolved(spec)))
    nltk_words.load.cache_clear()
    monkeypatch.setattr(nltk, "__version__", "99")
    assert len(keys | {definition(resolved(spec))}) == 3


@pytest.mark.parametrize(
    "metric",
    [
        Chrf(char_order=40),
        Chrf(char_order=2.5),
        Chrf(char_order=True),
        Chrf(char_order=None),
        Chrf(beta=float("nan")),
        Chrf(beta="2"),
        Chrf(lowercase="false"),
        Chrf(lowercase=2),
        Bleu(smooth_method="add_k"),
        Bleu(tokenize="14a"),
        Bleu(smooth_value=-1),
    ],
    ids=repr,
)
def test_an_object_is_refused_as_its_string_is(metric):
    with pytest.raises(InputError, match=f"{metric.name}: .* takes"):
        scorefleet.score(["a"], ["a"], metric)


def test_a_sound_object_scores_as_its_string_does():
    by_object = scorefleet.score(PREDICTIONS, REFERENCES, replace(Chrf(), beta=1, word_order=2, lowercase=True))
    assert (
        by_object["chrf"]
        == scorefleet.score(PREDICTIONS, REFERENCES, "chrf:beta=1,word_order=2,lowercase=true")["chrf"]
    )


@pytest.mark.parametrize(("between", "noted"), [(" ", True), ("\n", False)])
def test_lsum_notes_texts_without_a_line_feed(between, noted, caplog):
    scorefleet.score([f"a b .{between}c ."], [f"c .{between}a b ."], "rouge:lsum=true")
    assert ("line feeds" in caplog.text) == noted
