"""The embedded judge against transformers' own `generate`, a row at a time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

import scorefleet
from fixtures import judges
from fixtures.judge_servers import llama_server
from judge_cases import PREDICTIONS, REFERENCES
from scorefleet.errors import InputError
from scorefleet.metrics.base import Context
from scorefleet.metrics.spec import parse_metric
from scorefleet.models.device import Device
from scorefleet.models.files import find
from scorefleet.models.llm import generation
from scorefleet.models.llm.answers import Ending
from scorefleet.models.llm.decoder import Decoder
from scorefleet.models.llm.vocabulary import vocabulary_of

pytest_plugins = ["judge_cases"]

SHAPE = {"vocab_size": 24, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3, "pad_token_id": 0}
WINDOWS = {"sliding_window": 9, "head_dim": 8, "layer_types": ["sliding_attention", "full_attention"]}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SHAPE),
    "mistral": lambda: transformers.MistralConfig(**SHAPE, sliding_window=9),
    "gemma3": lambda: transformers.Gemma3Config(
        text_config=SHAPE | WINDOWS, vision_config=VISION, mm_tokens_per_image=4
    ),
}
PREFIX = [5, 6, 7, 8, 9, 10, 11]
RULES = generation.Rules(PREFIX, [], {2}, lambda answer, new: False, usual_answer=8, longest_answer=30, longest_row=48)


def saved(config, folder):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    return model, find(str(folder), ["*"], "model")


def completions(generator, prompts, rules=RULES):
    return [done[1:] for done in sorted(filter(None, generator.generate(prompts, rules)))]


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_answer_is_the_greedy_one(kind, tmp_path, monkeypatch):
    """With drafts that fail, rows that outgrow their slots, prompts read in parts, and threads that share steps."""
    model, files = saved(CONFIGS[kind](), tmp_path)
    prompts = [PREFIX[: length % 9] + torch.randint(3, 24, [length]).tolist() for length in (1, 2, 7, 8, 16, 35)]
    prompts += [PREFIX, prompts[2]]
    expected = []
    for prompt in prompts:
        limit = min(48, len(prompt) + 30)
        tokens = model.generate(torch.tensor([prompt]), max_length=limit, eos_token_id=2, do_sample=False)[0].tolist()
        answer = tokens[len(prompt) :]
        expected.append((answer[:-1], Ending.FINISHED) if answer[-1] == 2 else (answer, Ending.CUT_OFF))
    prompts.append([3] * 48)
    expected.append(([], Ending.TOO_LONG))

    device = Device("cpu")
    generator = generation.Generator(device, files, "fp32")
    assert completions(generator, prompts) == expected
    generator.release()
    generator._decoder.reads_prefix_in_place = True
    device.budget = 11
    monkeypatch.setitem(generation.MOST_ROWS, "cpu", 3)
    with ThreadPoolExecutor(3) as threads:
        parts = threads.map(lambda start: completions(generator, prompts[start : start + 3]), [0, 3, 6])
        assert [each for part in parts for each in part] == expected


def test_the_layout_is_drafted_and_the_prefix_is_read_once(stand_in, tmp_path, monkeypatch):
    monkeypatch.setitem(generation.MOST_ROWS, "cpu", 1)
    judge = judges.write_judge(tmp_path, judges.real_green())
    spans = []
    choose = Decoder.choose
    monkeypatch.setattr(Decoder, "choose", lambda self, *step: spans.extend(step[1]) or choose(self, *step))
    result = scorefleet.score(PREDICTIONS[:4], REFERENCES[:4], f"green:model={judge},package={stand_in.package}")
    assert result.rows["green-verdict"].to_pylist() == ["ok"] * 4
    starts = [place for place, span in enumerate(spans) if span.length > 32]
    assert len(spans) - starts[-1] < 280  # Passes for the last answer, which has about 430 tokens.
    assert sum(span.position == 0 for span in spans) == 2  # One is the trial when the model is loaded.


def test_green_ids_do_not_depend_on_transformers(stand_in):
    judge = parse_metric(stand_in.spec("green")).resolve(Context())
    vocabulary = vocabulary_of(judge.files[0])
    ids = judge.prompt_ids("Clear  lungs.", "No\nchange.", vocabulary)
    chat = (
        "<|user|>\nCompare these two.\n1: Clear lungs.\n2: No change.\nGo on.</s>\n<|assistant|>\n</s>\n<|assistant|>\n"
    )
    assert vocabulary._tokenizer.decode(ids, skip_special_tokens=False) == f"<s> {chat}</s>"


def test_a_long_prompt_costs_its_row(stand_in):
    result = scorefleet.score(["é" * 2000, *PREDICTIONS[1:4]], REFERENCES[:4], stand_in.spec("green"))
    rows = result.rows.to_pydict()
    assert rows["green-verdict"] == ["too long", "ok", "ok", "ok"]
    assert result["green"] == pytest.approx(sum(rows["green"][1:]) / 3)
    assert result.counts(result.systems[0])["too long to be judged by green"] == 1


def test_a_judge_and_other_models_take_turns(stand_in, stand_ins):
    with scorefleet.Scorer([stand_in.spec("green"), stand_in.spec("crimson"), stand_ins.chexbert()]) as scorer:
        first = dict(scorer.score(PREDICTIONS[:3], REFERENCES[:3]))
        loaded = scorer.workers.executor()._device_worker.device._loaded
        assert [type(model) for model in loaded.values()] == [generation.Generator]
        assert not next(iter(loaded.values()))._decoder._caches
        assert dict(scorer.score(PREDICTIONS[:3], REFERENCES[:3])) == first


def test_ray_gives_the_same_rows(stand_in):
    rows = [
        scorefleet.score(PREDICTIONS[:40], REFERENCES[:40], stand_in.spec("green"), ray=ray).rows
        for ray in ("off", "local")
    ]
    assert rows[0] == rows[1]


def test_a_model_that_is_no_plain_decoder_is_refused(tmp_path):
    _, files = saved(transformers.MambaConfig(vocab_size=24, hidden_size=8, num_hidden_layers=1), tmp_path)
    with pytest.raises(InputError, match="give url="):
        generation.Generator(Device("cpu"), files, "fp32")


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
def test_llama_cpp_gives_the_embedded_rows(stand_in, tmp_path):
    pytest.importorskip("gguf")
    texts = PREDICTIONS[:24], REFERENCES[:24]
    embedded = scorefleet.score(*texts, stand_in.spec("green")).rows
    assert len(set(embedded["green"].to_pylist())) > 8
    with llama_server(judges.write_gguf(stand_in.green, tmp_path / "tiny.gguf"), slots=4) as url:
        served = scorefleet.score(*texts, stand_in.spec("green", f"url={url}"))
        assert served.rows == embedded
        assert "tiny.gguf" in served.records[0]["signature"]
        chat = scorefleet.score(
            ["é" * 2000, "Clear."], ["Clear."] * 2, stand_in.spec("crimson", f"url={url}", "failed=accept")
        )
        assert chat.rows["crimson-verdict"][0].as_py() == "too long"
