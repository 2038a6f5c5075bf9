"""The judges against green-score and crimson-score, whose installed copies also give the prompts."""

import json
import random
import shutil
import sys
from importlib.util import find_spec

import pytest

import scorefleet
from fixtures import judges
from fixtures.judge_servers import llama_server
from judge_cases import PREDICTIONS, REFERENCES, green_verdict, write_rows
from scorefleet.metrics.base import Context
from scorefleet.metrics.judges import crimson, green
from scorefleet.metrics.judges.base import HAS_SCORE, UNPARSED
from scorefleet.models.llm import generation
from scorefleet.models.llm.answers import Answer, Ending
from scorefleet.models.llm.vocabulary import vocabulary_of

pytest_plugins = ["judge_cases"]

pytestmark = [
    pytest.mark.official,
    pytest.mark.skipif(not (find_spec("green_score") and find_spec("CRIMSON")), reason="their packages are missing"),
]

TEXTS = (
    [*PREDICTIONS[:12], "", "a </s> b {x}", " Ünï\n\ncode ", "no " * 400],
    REFERENCES[:16],
)


def installed(module):
    return find_spec(module).submodule_search_locations[0]


def columns(result):
    rows = result.rows.to_pydict()
    return {name: rows[name] for name in result.jobs[0].metric.score_names}


def official(metric, predictions, references, **changes):
    return metric.official(metric.official_options() | changes, [])(predictions, [[text] for text in references], None)


def damaged(text, slips, rng):
    for _ in range(rng.randrange(4)):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(slips) + text[place + rng.choice([0, 0, 0, 1, 2, 40]) :]
    return text if rng.random() < 0.9 else text[: rng.randrange(len(text) + 1)]


def test_green_rows_at_any_batch_size_and_through_llama_cpp(stand_in, monkeypatch, tmp_path):
    spec = f"green:model={stand_in.green},package={installed('green_score')},precision=fp32"
    result = scorefleet.score(*TEXTS, spec)
    expected = official(result.jobs[0].metric, *TEXTS)
    assert len(set(expected["green"])) > 6
    assert columns(result) == expected
    for rows in (1, 5):
        monkeypatch.setitem(generation.MOST_ROWS, "cpu", rows)
        assert columns(scorefleet.score(*TEXTS, spec)) == expected
    if shutil.which("llama-server") and find_spec("gguf"):
        with llama_server(judges.write_gguf(stand_in.green, tmp_path / "tiny.gguf"), slots=3) as url:
            assert columns(scorefleet.score(*TEXTS, f"{spec},url={url}")) == expected


def test_green_ids(stand_in):
    from green_score import GREEN
    from green_score.utils import make_prompt

    package = GREEN(str(stand_in.green), cpu=True)
    judge = green.Green(model=str(stand_in.green), package=installed("green_score")).resolve(Context())
    for prediction, reference in zip(*TEXTS, strict=True):
        chat = [{"from": "human", "value": make_prompt(reference, prediction)}, {"from": "gpt", "value": ""}]
        expected = package.tokenize_batch_as_chat([chat])["input_ids"][0].tolist()
        assert judge.prompt_ids(reference, prediction, vocabulary_of(judge.files[0])) == expected


def test_green_reads_malformed_verdicts_alike():
    from green_score import GREEN
    from green_score.utils import clean_responses, make_prompt
    from transformers import PreTrainedTokenizerBase

    package = GREEN(cpu=True)
    slips = ["", "\n", "\n\n", "\n \n", " ", " .", "No", "7", ": 3.", ": 12 .", "(a) x: 9.", "\n(2) x: 4.", "٣", "</s>"]
    slips += [green.EXPLANATION, f"{green.EXPLANATION}\n    <Explanation>\n", "<|assistant|>", green.MATCHED, "<unk>"]
    rng = random.Random(0)
    flagged = 0
    for _ in range(5000):
        answer = green_verdict(rng.choices(range(4), k=6), rng.choice([0, 1, 2, 10, "No", "Two"]))
        if rng.random() < 0.2:
            answer = answer.translate(str.maketrans("abcdef", "123456")).replace("M1t3h54", "Matched")
            answer = answer.replace("Clini31lly Signi6i31nt", "Clinically Significant")
        answer = damaged(answer, slips, rng)
        decoded = f"<|user|>\n{make_prompt('a', 'b')}\n<|assistant|>\n\n<|assistant|>\n{answer}"
        cleaned = clean_responses(PreTrainedTokenizerBase.clean_up_tokenization(decoded))
        verdict = green.Green().read(answer)
        assert (verdict.score, verdict.counts) == (package.compute_green(cleaned), package.compute_error_count(cleaned))
        flagged += not verdict.is_well_formed
    assert 500 < flagged < 4000


def crimson_answer(rng):
    def some(make):
        return [make() for _ in range(rng.randrange(4))]

    def name(side):
        return f"{side}{rng.randrange(3)}"

    def findings(side):
        levels = [*crimson.SIGNIFICANCE, "other"]
        return some(lambda: {"id": name(side), "finding": "a b, c", "clinical_significance": rng.choice(levels)})

    def slip():
        kinds = rng.sample(crimson.ATTRIBUTES, 2)
        return {"ref_id": name("R"), "error_types": kinds, "severity": rng.choice([*crimson.SEVERITY, "?"])}

    errors = {"false_findings": some(lambda: name("P")), "missing_findings": some(lambda: name("R"))}
    answer = {"reference_findings": findings("R"), "predicted_findings": findings("P")}
    answer |= {"matched_findings": some(lambda: {"ref_id": name("R")}), "errors": errors}
    errors["attribute_errors"] = some(slip)
    if rng.random() < 0.2:
        broken = rng.choice([answer, errors, *answer["reference_findings"], *errors["attribute_errors"]])
        broken[rng.choice(list(broken))] = rng.choice([None, 0, "", "R1", [], {}, [[]]])
    return json.dumps(answer, separators=rng.choice([(",", ":"), (", ", ": ")]))


def test_crimson_arithmetic_and_repairs():
    from CRIMSON import CRIMSONScore

    slips = ["", '"', '"x"', "\\", "\\_", "“", "’", ',"lone"', '"lone",', '"":[', '"errors":{},', ",", '",', ',"', "1"]
    rng = random.Random(0)
    scores = []
    for _ in range(8000):
        answer = damaged(crimson_answer(rng), slips, rng)
        try:
            result = CRIMSONScore._calculate_crimson(None, CRIMSONScore._parse_json_response(answer))
            expected = [result["crimson_score"], *result["error_counts"].values()]
        except Exception:
            expected = None
        statistics = crimson.Crimson().statistics_of(Answer(answer, Ending.FINISHED))
        assert (statistics[:HAS_SCORE].tolist() if statistics[HAS_SCORE] else None) == expected, answer
        assert expected or statistics[UNPARSED]
        scores.append(expected and expected[0])
    assert len(set(scores)) > 50


@pytest.mark.parametrize("guidelines", ["true", "false"])
def test_crimson_requests(serve, guidelines, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    mock = serve()
    spec = f"crimson:url={mock.url},package={installed('CRIMSON')},concurrency=1,guidelines={guidelines},precision=fp32"
    result = scorefleet.score(*TEXTS, spec)
    assert columns(result) == official(result.jobs[0].metric, *TEXTS)
    assert mock.bodies[:16] == mock.bodies[16:]


def test_crimson_embedded(stand_in):
    texts = PREDICTIONS[:4], REFERENCES[:4]
    spec = f"crimson:model={stand_in.crimson},package={installed('CRIMSON')},guidelines=false,precision=fp32"
    result = scorefleet.score(*texts, spec)
    assert columns(result) == official(result.jobs[0].metric, *texts)
    assert len(set(columns(result)["crimson"])) > 1


def test_verify(stand_in, cli, tmp_path):
    write_rows(tmp_path / "references.jsonl", REFERENCES[:3], "reference")
    write_rows(tmp_path / "a.jsonl", [*PREDICTIONS[:2], "é" * 2000], "prediction")
    spec = f"green:model={stand_in.green},package={installed('green_score')}"
    assert cli("score", "a.jsonl", "-r", "references.jsonl", "-m", spec, "-o", "run").code == 0
    outcome = cli("verify", "run", "--python", sys.executable)
    assert (outcome.code, "agrees" in outcome.out) == (0, True), outcome.out
