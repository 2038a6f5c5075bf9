"""Values that their authors published, from their files as they lie."""

import csv

import numpy as np
import pytest

import scorefleet
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.radcliq import bleu_2, combine

R2GEN = [
    (
        "cvt2distilgpt2/test_reports.csv",
        "hi-ia/gts.csv",
        {"BLEU-1": 0.473413, "BLEU-4": 0.175243, "METEOR": 0.199906, "ROUGE-L": 0.376114, "CIDEr": 0.694108},
    ),
    ("hi-ia/res.csv", "hi-ia/gts.csv", {"BLEU-4": 0.152463, "METEOR": 0.171084, "ROUGE-L": 0.380470}),
    (
        "mrg-rl/epoch0/test_preds.json",
        "mrg-rl/test_refs.json",
        {"BLEU-4": 0.104615, "ROUGE-L": 0.325874, "CIDEr": 0.224881},
    ),
    (
        "mrg-rl/epoch1/test_preds.json",
        "mrg-rl/test_refs.json",
        {"BLEU-4": 0.106751, "ROUGE-L": 0.325570, "CIDEr": 0.183615},
    ),
]


@pytest.mark.parametrize(("predictions", "references", "published"), R2GEN)
def test_r2gen(cli, data, predictions, references, published):
    systems = data / "iu-xray/systems"
    values = cli(
        "score", systems / predictions, "-r", systems / references, "--preset", "r2gen", "--format", "json"
    ).values
    assert {label: round(values[label], 6) for label in published} == published


@pytest.mark.parametrize(
    ("language", "references", "bleu", "published"),
    [
        ("de", "A", "bleu", [36.583707, 64.129975]),
        ("de", "AB", "bleu", [48.862120, 68.663827]),
        ("zh", "A", "bleu:tokenize=zh", [44.799237, 41.085281]),
    ],
)
def test_wmt22(data, language, references, bleu, published):
    def file(part):
        return data / f"wmt22/generaltest2022.en-{language}.{part}.{language}"

    result = scorefleet.score(file("hyp.Online-W"), [file(f"ref.{name}") for name in references], [bleu, "chrf"])
    assert [round(result[name], 6) for name in ("bleu", "chrf")] == published


@pytest.fixture
def moerad(data):
    """Its texts, and CXR-Report-Metric's scores for each row."""
    folder = data / "iu-xray/systems/moerad"
    tables = [list(csv.DictReader((folder / f"{name}.csv").open())) for name in ("preds", "gts", "report_scores")]
    scores = {name: np.array([float(row[name]) for row in tables[2]]) for name in list(tables[2][0])[4:]}
    return [row["report"] for row in tables[0]], [row["report"] for row in tables[1]], scores


def test_bertscore_of_each_row(moerad):
    predictions, references = ([" ".join(filter(None, text.split(" "))) for text in side] for side in moerad[:2])
    result = scorefleet.score(predictions, references, "bertscore:model=distilroberta-base,rescale=true,precision=fp32")
    np.testing.assert_allclose(result.rows["bertscore-f1"], moerad[2]["bertscore"], rtol=0, atol=1e-5)
    assert result["bertscore-f1"] == pytest.approx(0.542138, abs=1e-6)


def test_radcliq_from_its_parts(moerad):
    import pyarrow as pa

    predictions, references, scores = moerad
    text = pa.large_string()
    batch = Batch.of(pa.array([[each] for each in references], pa.large_list(text)), [pa.array(predictions, text)])
    np.testing.assert_allclose(bleu_2(batch), scores["bleu_score"], rtol=0, atol=1e-7)
    parts = np.column_stack([scores[name] for name in ("radgraph_combined", "bertscore", "semb_score", "bleu_score")])
    np.testing.assert_allclose(combine(parts), scores["RadCliQ-v1"], rtol=0, atol=1e-7)


def require_downloaded(repository, *names):
    """Skips unless `scorefleet download` has put them in the hub's cache: they are several gigabytes."""
    from huggingface_hub import try_to_load_from_cache

    for name in names:
        if not isinstance(try_to_load_from_cache(repository, name), str):
            pytest.skip(f"{name} of {repository} has not been downloaded")


def with_published_weights(predictions, references, spec):
    needs = {"chexbert": ["chexbert.pth"], "radcliq": ["chexbert.pth", "radgraph.tar.gz"]}
    require_downloaded("StanfordAIMI/RRG_scorers", *needs.get(spec, [f"{spec.partition('=')[2]}.tar.gz"]))
    return scorefleet.score(predictions, references, f"{spec}{',' if ':' in spec else ':'}precision=fp32")


# The inputs and values of the tests of naist-nlp/mbrs (MIT). Its tolerance is 5e-6, and ours for COMET 1e-5.
MBRS_SOURCE = "これはテストです"
MBRS_PREDICTIONS = [
    "this is a test",
    "another test",
    "this is a fest",
    "Producția de zahăr primă va fi exprimată în ceea ce privește zahărul alb;",
]
MBRS_COMET = {
    "ref": [0.54616, 0.59092, 0.50268, 0.40692],
    "this is a test": [0.99257, 0.81587, 0.75507, 0.37781],
    "producţia de zahăr brut se exprimă în zahăr alb;": [0.40706, 0.38636, 0.38999, 0.78060],
}


def published_comet(name, predictions, references):
    require_downloaded(f"Unbabel/{name}", "checkpoints/model.ckpt")
    spec = f"comet:model=Unbabel/{name},precision=fp32"
    result = scorefleet.score(predictions, references, spec, sources=[MBRS_SOURCE] * len(predictions))
    assert f"published={name}" in result.records[0]["signature"]
    return result.rows["comet"].to_numpy()


def test_comet_on_the_published_weights():
    references = [reference for reference in MBRS_COMET for _ in MBRS_PREDICTIONS]
    found = published_comet("wmt22-comet-da", MBRS_PREDICTIONS * len(MBRS_COMET), references)
    np.testing.assert_allclose(found, np.concatenate(list(MBRS_COMET.values())), rtol=0, atol=1.5e-5)


def test_cometkiwi_on_the_published_weights():
    found = published_comet("wmt22-cometkiwi-da", MBRS_PREDICTIONS, None)
    np.testing.assert_allclose(found, [0.86415, 0.83704, 0.65335, 0.29771], rtol=0, atol=1.5e-5)


def test_radcliq_of_each_row_on_the_published_weights(moerad):
    result = with_published_weights(*moerad[:2], "radcliq")
    for ours, theirs in (("sembscore", "semb_score"), ("radgraph", "radgraph_combined"), ("v1", "RadCliQ-v1")):
        np.testing.assert_allclose(result.rows[f"radcliq-{ours}"], moerad[2][theirs], rtol=0, atol=1e-4)


@pytest.mark.official
def test_radgraphs_own_example_on_the_published_weights():
    """The six pairs at the end of the installed package's radgraph.py."""
    import ast
    import inspect

    from radgraph import radgraph

    statements = ast.parse(inspect.getsource(radgraph)).body[-1].body
    lists = {
        s.targets[0].id: ast.literal_eval(s.value) for s in statements if isinstance(getattr(s, "value", 0), ast.List)
    }
    assert len(lists["hyps"]) == len(lists["refs"]) == 6
    result = with_published_weights(lists["hyps"], lists["refs"], "radgraph:model=radgraph")
    assert [round(result[name], 6) for name in result.scores] == [0.623810, 0.511111, 0.501120]


@pytest.mark.official
def test_radgraphs_readme_on_the_published_xl_weights():
    """The two pairs in the installed package's description."""
    import ast
    import re
    from importlib.metadata import metadata

    readme = metadata("radgraph").get_payload()
    hyps, refs = (
        ast.literal_eval(re.search(rf"^{name} = (\[.*?\])", readme, re.M | re.S)[1]) for name in ("hyps", "refs")
    )
    assert len(hyps) == len(refs) == 2
    result = with_published_weights(hyps, refs, "radgraph:model=radgraph-xl")
    assert [round(result[name], 6) for name in result.scores] == [0.75, 0.666667, 0.653846]


def test_chexberts_own_example_on_the_published_weights(data):
    """It needs src/labeled_reports.csv of stanfordmlgroup/CheXbert, as chexbert/labeled_reports.csv in the data."""
    if not (file := data / "chexbert/labeled_reports.csv").exists():
        pytest.skip(f"there is no {file.name}")
    published = list(csv.DictReader(file.open()))
    texts = [row.pop("Report Impression") for row in published]
    rows = with_published_weights(texts, texts, "chexbert").rows
    for finding in published[0]:
        expected = [
            {1: "positive", 0: "negative", -1: "uncertain", 9: "blank"}[float(row[finding] or 9)] for row in published
        ]
        assert rows[f"chexbert-{finding.lower().replace(' ', '-')}-prediction"].to_pylist() == expected
