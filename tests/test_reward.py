"""Rewards, as each trainer calls them. test_trainers.py runs the trainers themselves."""

import copy
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError, reward
from texts import text

REFERENCES, (PREDICTIONS,) = reports(300)
EIGHT = {"completions": PREDICTIONS[:8], "reference": REFERENCES[:8]}


def rows(metrics, score, predictions=PREDICTIONS[:8], references=REFERENCES[:8], **options):
    return scorefleet.score(predictions, references, metrics, **options).rows[score].to_numpy()


def test_a_weighted_sum_on_each_scores_own_scale():
    mix = reward({"rouge-l": 1, "cider": 0.1, "ter": 0.01, "chrf:word_order=2": 2, "rouge-1": -1}, fit_on=REFERENCES)
    expected = rows("rouge", "rouge-l") + 0.1 * rows("cider", "cider", fit_on=REFERENCES) - 0.01 * rows("ter", "ter")
    expected += 2 * rows("chrf:word_order=2", "chrf") - rows("rouge", "rouge-1")
    for function in (mix, mix, pickle.loads(pickle.dumps(mix)), copy.deepcopy(mix)):
        assert function(**EIGHT, prompts=None, trainer_state=None) == pytest.approx(expected, rel=1e-12)


def test_fixed_frequencies_are_the_official_ones_and_serve_a_group():
    from pycocoevalcap.cider.cider import Cider

    _, official = Cider().compute_score(
        *({row: [text] for row, text in enumerate(side)} for side in (REFERENCES, PREDICTIONS))
    )
    cider = reward("cider", fit_on=REFERENCES)
    assert cider(**EIGHT) == pytest.approx(official[:8], abs=1e-9)
    copied, other = cider(completions=[REFERENCES[0], PREDICTIONS[0]], reference=REFERENCES[:1] * 2)
    assert (copied, other) == pytest.approx((10, official[0]))


LEXICAL = reward({"rouge-l": 1, "cider": 1, "chrf": 1, "sentence-bleu": 1, "coco-rouge": 1}, fit_on=REFERENCES)


@given(st.lists(st.tuples(text, st.lists(text, max_size=3)), min_size=1, max_size=5))
def test_later_calls_equal_the_first(pairs):
    completions, references = map(list, zip(*pairs, strict=True))
    LEXICAL(**EIGHT)
    general = copy.copy(LEXICAL)
    general._ready = []
    assert LEXICAL(completions, reference=references) == general(completions, reference=references)


@pytest.mark.parametrize(
    "completion",
    [
        "<think>An effusion?</think> Clear lungs.",
        "An effusion?</think><answer>Clear lungs.</answer><|im_end|>",
        "<think>" + "hm " * 60000 + "</think>Clear lungs.",
        [{"role": "assistant", "content": "Clear lungs.", "reasoning_content": "An effusion?"}],
        {
            "role": "assistant",
            "content": [{"type": "thinking", "text": "Hm"}, {"type": "text", "text": "Clear lungs."}],
        },
        [
            {"role": "assistant", "content": "Let me look.", "tool_calls": [{}]},
            {"role": "tool", "content": "An effusion."},
            {"role": "assistant", "content": "Clear lungs."},
            {"role": "assistant", "content": None},
        ],
    ],
    ids=lambda completion: type(completion).__name__,
)
def test_the_answer_alone_is_scored(completion):
    assert reward("chrf")(completions=[completion], reference=["Clear lungs."]) == [100]


def test_cleaning_can_be_added_to_or_turned_off():
    arguments = {
        "completions": ["<think>no</think> <b>CLEAR</b>"],
        "reference": [[{"role": "assistant", "content": "clear"}]],
    }
    more = reward("chrf", clean=["tags", "lowercase"])
    assert more(**arguments) == more(**arguments) == [100]
    assert reward("rouge-1-precision", clean="none")(**arguments) == [1 / 6]


WRITTEN = [
    "",
    " \n",
    None,
    [],
    "<think>never ends",
    "\ud83d",
    "\0",
    "肺" * 50,
    "<b>x</b>",
    "a.txt",
    "a " * 70000,
    "x" * 200000,
]


def test_nothing_that_a_model_writes_stops_it(stand_ins, monkeypatch):
    monkeypatch.setattr("scorefleet.metrics.clinical.radgraph._MOST_WORDS", 200)  # The real limit takes seconds.
    lexical = dict.fromkeys(["rouge-l", "cider", "chrf", "bleu", "coco-bleu-4", "nltk-bleu-2", "ter"], 1)
    models = [stand_ins.bertscore() + ",layer=1", stand_ins.radgraph(), stand_ins.chexbert(), stand_ins.comet()]
    neural = dict.fromkeys(["bertscore", "radgraph-partial", "sembscore", "comet"], 1)
    for function in (reward(lexical, fit_on=REFERENCES), reward(neural, metrics=models)):
        for _ in range(2):
            assert np.isfinite(function(completions=WRITTEN, reference=REFERENCES[:1] * len(WRITTEN))).all()


def test_a_row_without_a_reference_has_no_reward():
    chrf = reward("chrf", reference_column="report")
    assert chrf(completions=["a"] * 4, report=[None, ["b", "a"], [], float("nan")]) == [None, 100, None, None]
    assert chrf(completions=[], report=[]) == []


def test_verl_and_swift():
    rouge = reward("rouge-l")
    expected = rows("rouge", "rouge-l").tolist()
    one = rouge(data_source="iu", solution_str=PREDICTIONS[0], ground_truth=REFERENCES[0], extra_info=None)
    assert one == expected[0]
    assert rouge(data_source="iu", solution_str="a", ground_truth=None) == 0
    assert (
        rouge(data_sources=None, solution_strs=PREDICTIONS[:8], ground_truths=np.array(REFERENCES[:8], object))
        == expected
    )
    built = rouge.as_class()(args=object())
    assert type(built).__name__ == "rouge-l"
    assert built(PREDICTIONS[:8], reference=REFERENCES[:8], trainer_state=None) == expected


def test_bertscore_encodes_a_groups_reference_once(stand_ins, encoded):
    bertscore = reward("bertscore", metrics=stand_ins.bertscore() + ",layer=1")
    bertscore(completions=["a"], reference=["b"])
    encoded.clear()
    bertscore(completions=PREDICTIONS[:16], reference=[REFERENCES[0]] * 8 + [REFERENCES[1]] * 8)
    assert sum(encoded) == 16 + 2


def test_models_load_on_first_use_and_single_rows_are_gathered(stand_ins, encoded):
    spec = stand_ins.comet()
    comet = reward(spec)
    assert not encoded
    comet(completions=["a"], reference=[REFERENCES[0]])
    encoded.clear()
    together = threading.Barrier(8)

    def one(completion):
        together.wait()
        return comet(data_source="iu", solution_str=completion, ground_truth=REFERENCES[0], extra_info={})

    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(one, PREDICTIONS[:8]))
    assert sum(encoded) == 8  # The reference is remembered.
    assert len(encoded) <= 4
    assert values == pytest.approx(rows(spec, "comet", references=REFERENCES[:1] * 8), abs=1e-5)


def test_sources(stand_ins):
    spec = stand_ins.comet()
    sources = REFERENCES[8:16]
    comet = reward(spec, source_column="text")
    assert comet(**EIGHT, text=sources) == pytest.approx(rows(spec, "comet", sources=sources), abs=1e-5)


def test_names_tell_rewards_apart():
    def names():
        made = [
            reward("rouge-l"),
            reward({"rouge-l": 2}),
            reward({"rouge-l": 1, "chrf": 0.01}),
            reward("rouge-l:stem=true"),
            reward("rouge-l", clean="none"),
            reward("rouge-l", reference_column="impression"),
            reward("cider", fit_on=REFERENCES[:10]),
            reward("cider", fit_on=REFERENCES[:20]),
            reward("rouge-l", name="mine"),
        ]
        return [each.__name__ for each in made]

    assert names() == names()
    assert len(set(names())) == len(names())
    assert names()[:3] == ["rouge-l", "2xrouge-l", "rouge-l_0.01xchrf"]
    assert all(re.fullmatch(r"[\w.-]+", name) for name in names())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("cider", "fit_on="),
        ("bertscore-f1:idf=true", "fit_on="),
        ("rouge-x", "rouge gives rouge-1"),
        ("roug-l", "Did you mean rouge-l"),
        ("rouge", "several scores"),
        ("meteor", "two definitions"),
        ("radcliq-v1-inverse", "Use radcliq-v1"),
        ({}, "weight for each"),
        ({"chrf": "1"}, "finite number"),
        ({"chrf": float("nan")}, "finite number"),
    ],
)
def test_a_mistake_is_refused_when_it_is_made(weights, message):
    with pytest.raises(InputError, match=message):
        reward(weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"completions": ["a"], "answer": ["a"], "prompts": ["a"]}, "given answer, prompts.*reference_column="),
        ({"completions": ["a"], "reference": ["a", "b"]}, "1 completions"),
        ({"completions": ["a"], "reference": "a"}, "must be a list"),
        ({"completions": [[1, 2]], "reference": ["a"]}, "Decode"),
        ({"completions": ["a"], "reference": [3]}, "not a int"),
        ({"completions": ["a"], "reference": [{"findings": "a"}]}, "Give its text"),
        ({"completions": ["肺部"], "reference": ["肺部清晰"]}, "tokenize="),
        ({"reference": ["a"]}, "completions="),
    ],
)
def test_a_wrong_call_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        reward("rouge-l")(**arguments)


def test_lexical_training_imports_nothing_heavy():
    code = """
import sys, scorefleet
scorefleet.reward("rouge-l")(completions=["a"], reference=["a"])
scorefleet.reward("bertscore")
assert not {"torch", "ray", "pandas", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
