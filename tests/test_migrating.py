"""The calls in docs/migrating.md give what `evaluate` gave. The other packages are run in their metrics' own tests."""

import json
from pathlib import Path

import pytest

import scorefleet
from clinical_cases import use_punkt

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/migrating.md").read_text()


def column(file, name):
    return [json.loads(line)[name] for line in (ROOT / "examples" / file).read_text().splitlines()]


PREDICTIONS = column("tuned.jsonl", "prediction")
REFERENCES = column("references.jsonl", "reference")

# From evaluate 0.4.6 on those texts, with the arguments on the page. ROUGE's and BERTScore's are the means of its rows.
RECORDED = [
    ("bleu", "bleu", 48.00607429704055),
    ("bleu:smooth_method=none", "bleu", 100 * 0.48006074297040574),
    ("rouge:lsum=true", "rouge-lsum", 0.7134510480546006),
    ("rouge:lsum=true,stem=true", "rouge-1", 0.7471630488828417),
    ("nltk-meteor:tokenize=nltk", "nltk-meteor", 0.7048450843523522),
    ("chrf:word_order=2", "chrf", 65.56625662381731),
    ("ter:normalized=true,no_punct=true", "ter", 40.87301587301587),
    ("bertscore:model=distilroberta-base", "bertscore-f1", 0.9677353203296661),
]


@pytest.mark.parametrize(("metric", "score", "recorded"), RECORDED)
def test_evaluates_numbers(metric, score, recorded, request, monkeypatch):
    assert f"| `{metric}` |" in PAGE
    if "tokenize=nltk" in metric:
        use_punkt(request.getfixturevalue("data"), monkeypatch)
    tolerance = 1e-5 if score == "bertscore-f1" else 1e-9
    result = scorefleet.score(PREDICTIONS, REFERENCES, metric, device="cpu")
    assert result[score] == pytest.approx(recorded, abs=tolerance)


def test_bleu_takes_the_nearest_reference_where_evaluate_takes_the_shortest():
    """evaluate gives 1 here."""
    result = scorefleet.score(["a b c d e f g"], [["a b c d", "a b c d e f g h"]], "bleu:smooth_method=none")
    assert result["bleu"] == pytest.approx(86.6877899750181)


def test_the_reward_that_replaces_radevals():
    from pycocoevalcap.bleu.bleu import Bleu  # RadEval's `bleu` is a copy of it.

    gts, res = ({row: [text] for row, text in enumerate(side)} for side in (REFERENCES, PREDICTIONS))
    _, by_order = Bleu(4).compute_score(gts, res, verbose=0)
    reward = scorefleet.reward("coco-bleu-4", reference_column="ground_truth")
    assert reward(completions=PREDICTIONS, ground_truth=REFERENCES) == pytest.approx(by_order[3])
