"""`--clean`: the steps for markup, and the refusal that names them."""

import random
import re
import time

import pyarrow as pa
import pytest

import scorefleet
from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.text import marks
from scorefleet.text.cleaning import clean, parse_steps
from scorefleet.text.markup import check_markup

ANSWER = "The lungs are clear. No effusion."
WRAPPED = [
    "<think>\nZone by zone.\n</think>\n\n<answer>{}</answer><|im_end|>",
    "Zone by zone.\n</think>\n\n{}",
    "<think>Zone by zone. <answer>{}",
    "<think>I write <answer> tags.</think>Here it is: <answer> {} </answer> Anything else?",
    "<THINKING>a</THINKING>{}<reflection>b</reflection>",
    "{} <think>and then it was cut off",
    "<|channel|>analysis<|message|>Zones.<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysisZone by zone.assistantfinal{}",
    "<unused94>thought\nZone by zone.<unused95>{}<end_of_turn>",
    "<|channel>thought\nZones.<channel|>{}<turn|>",
    "[THINK]Zones.[/THINK]{}</s>",
    "◁think▷Zones.◁/think▷{}",
    "<s>[INST] Describe the film. [/INST] {}</s>",
    "Describe the film. [/INST] {}",
    "</s><s>{}</s><pad><pad>",
    "{}<｜end▁of▁sentence｜>",
    "<bos><start_of_turn>user\nDescribe.<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "{}<|im_end|>\n<|im_start|>user\nThanks<|im_end|>\n<|im_start|>assistant\nWelcome",
]
WORDS = [
    "A nodule of <0.5 cm, and another >2 cm.",
    "x < y > z, and x <y and z> 2",
    "<start> the <unk> is clear <end>",
    "Seen by <PERSON> on [**2101-3-4**] [IMPRESSION]  at a@b.org. R&D ## Findings",
    "Analysis of the film shows nothing. ",
    "",
]


def corpus_of(predictions, references=None):
    references = [[text] for text in references or [ANSWER] * len(predictions)]
    return Corpus(pa.array(references, TEXT_LISTS), {"model": pa.array(["<b>x</b>", *predictions], TEXT)[1:]})


def cleaned(texts, *steps):
    return clean(corpus_of(texts), parse_steps(steps)).systems["model"].to_pylist()


def follow_advice(corpus):
    with pytest.raises(InputError, match="--clean none") as refusal:
        check_markup(corpus, accepted=False)
    assert "lungs" not in str(refusal.value)
    steps = re.findall(r"--clean (?!none)([\w-]+)", str(refusal.value))
    cured = clean(corpus, parse_steps(steps))
    return cured.systems["model"].to_pylist(), check_markup(cured, accepted=False)


@pytest.mark.parametrize(
    "form", [*WRAPPED, "<s_lung>{}</s_lung><s_others></s_others>", '<think>a</think><p id="1">{}</p>']
)
def test_markup_is_refused_and_the_advice_leaves_the_answer(form):
    corpus = corpus_of([form.format(ANSWER)] * 2 + [ANSWER])
    assert set(check_markup(corpus, accepted=True)["model"].values()) == {2}
    assert follow_advice(corpus) == ([ANSWER] * 3, {})


def test_the_advice_cures_any_jumble_of_marks():
    parts = (
        re.findall(r"<[^<>]*>|\[[^]]*]|\w+|.", "".join(WRAPPED)) + [*"<>/|[]:. \n", "<b>", "</b>", "</B>", "<t>"] * 6
    )
    chance = random.Random(0)
    texts = ["".join(chance.choices(parts, k=chance.randint(3, 12))) for _ in range(4000)]
    texts, counts = follow_advice(corpus_of(texts))
    assert set(counts["model"]) == {"sentence-marks"}
    assert not any(marks.has_reasoning(text) or marks.has_chat_tokens(text) or marks.has_tags(text) for text in texts)


def test_words_are_not_markup(caplog):
    assert check_markup(corpus_of(WORDS, WORDS), accepted=False) == {}
    assert cleaned(WORDS, "reasoning", "tags", "sentence-marks", "bpe") == WORDS
    assert "--clean" not in caplog.text


def test_markup_in_few_rows_or_in_the_references_too_is_counted(caplog):
    tagged = f"<findings>{ANSWER}</findings>"
    assert check_markup(corpus_of([tagged, ANSWER]), accepted=False) == {"model": {"tags": 1}}
    assert check_markup(corpus_of([tagged], [tagged]), accepted=False) == {"model": {"tags": 1}}
    assert "--clean tags" in caplog.text


@pytest.mark.parametrize("place", [*range(1018, 1028), 5000])
def test_a_mark_is_found_wherever_it_lies(place):
    assert check_markup(corpus_of(["", "a" * place + "</s>", "b"]), accepted=True) == {"model": {"chat-tokens": 1}}


@pytest.mark.parametrize(
    ("step", "text", "expected"),
    [
        ("reasoning", "<think>never finished", ""),
        (
            "tags",
            "<b>Heart</b>: normal.\n<i>Lungs</i><br/>clear <unk> <cut>off",
            "Heart: normal.\nLungs clear <unk> off",
        ),
        ("tags", "<think>a</think><b>c</b>", "<think>a</think> c"),
        ("sentence-marks", "<t> a b . </t> <t> c . </t>", "a b .\nc ."),
        ("sentence-marks", "a b .<q>c .<n>d", "a b .\nc .\nd"),
        ("bpe", "light@@ house x @-@ ray &quot; &amp;lt; cut@@", 'lighthouse x-ray " &lt; cut'),
        ("bpe", "▁light house ▁keep er .", "lighthouse keeper."),
        ("bpe", "light ##house", "lighthouse"),
    ],
)
def test_steps(step, text, expected):
    assert cleaned([text], step) == [expected]


def test_sentence_marks_and_subwords_are_noted_and_not_refused(caplog):
    predictions = [
        "the light@@ house keep@@ er didn &apos;t sleep at all .",
        "we re@@ pain@@ ted the green@@ house on friday .",
    ]
    references = [
        "the light@@ house keep@@ er didn &apos;t rest at all .",
        "they re@@ pain@@ ted the green@@ house last week .",
    ]
    corpus = corpus_of(predictions, references)
    assert check_markup(corpus, accepted=False) == {"model": {"bpe": 2}}
    assert check_markup(corpus_of(["a"], ["<t> a </t>"]), accepted=False) == {}
    assert "--clean bpe" in caplog.text
    assert "--clean sentence-marks" in caplog.text
    words = clean(corpus, ["bpe"])
    result = scorefleet.score(words.systems["model"], words.references, "bleu")
    assert result["bleu"] == pytest.approx(35.5402, abs=1e-4)


def test_steps_are_checked_and_put_in_order():
    assert parse_steps(["lowercase", "tags", "reasoning", "tags"]) == ("reasoning", "tags", "lowercase")
    assert parse_steps(["none"]) == parse_steps([]) == ()
    with pytest.raises(InputError, match="no other step"):
        parse_steps(["none", "tags"])
    with pytest.raises(InputError, match="The steps are"):
        parse_steps(["think"])


@pytest.mark.parametrize("unit", ["<think>", "</think> ", "<a ", '<a b="c" ', "<|a", " ", "analysis", "<b> ", "[INST]"])
def test_a_degenerate_output_takes_linear_time(unit):
    began = time.process_time()
    cleaned([unit * 20_000 + "</b></s>"], "reasoning", "tags", "sentence-marks", "bpe")
    assert time.process_time() - began < 2


@pytest.mark.parametrize(("reference", "noted"), [(ANSWER, True), ("it is clear.", True), ("a 1.5 cm nodule .", False)])
def test_r2gen_notes_raw_references(reference, noted, caplog):
    clean(corpus_of([ANSWER], [reference]), ["r2gen"])
    assert ("prepare r2gen" in caplog.text) == noted


def test_the_api_refuses_cleans_and_signs():
    rows = [WRAPPED[0].format(ANSWER)], [ANSWER]
    with pytest.raises(InputError, match="--clean reasoning"):
        scorefleet.score(*rows, "bleu")
    result = scorefleet.score(*rows, "bleu", clean=["reasoning"])
    assert scorefleet.score(*rows, "bleu", clean=["none"])["bleu"] < result["bleu"] == pytest.approx(100)
    assert "clean=reasoning" in result.summary["signature"][0].as_py()
