"""The real trainers, on tiny models with random weights, and the stand-ins for pycocoevalcap."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.training import coco

REFERENCES, (PREDICTIONS,) = reports(37)
SHORT = [" ".join(text.split()[: 4 + row % 5]) for row, text in enumerate(REFERENCES[:7])]
QUIET = {"report_to": [], "use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "bf16": False}


@pytest.fixture(scope="module")
def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = ["<pad>", "</s>", "<unk>", *sorted({word for text in SHORT for word in text.split()})]
    inner = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    made = PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>", eos_token="</s>", unk_token="<unk>")
    made.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    return made


@pytest.mark.parametrize("chat", [False, True])
def test_trl_grpo(chat, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    trl = pytest.importorskip("trl")
    from datasets import Dataset
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), pad_token_id=0, eos_token_id=1, **sizes))
    prompts = [[{"role": "user", "content": text[:9]}] if chat else text[:9] for text in SHORT]
    seen = []

    def watch(completions, reference, **others):
        seen.append(([each[0]["content"] if chat else each for each in completions], reference))
        return [0.0] * len(completions)

    mix = scorefleet.reward({"rouge-l": 1, "cider": 0.1}, fit_on=REFERENCES)
    ter = scorefleet.reward({"ter": 0.01})
    steps = {"max_steps": 3, "logging_steps": 1, "per_device_train_batch_size": 4, "num_generations": 4}
    trainer = trl.GRPOTrainer(
        model,
        [mix, ter, watch],
        trl.GRPOConfig(str(tmp_path), max_completion_length=8, gradient_checkpointing=False, **steps, **QUIET),
        Dataset.from_dict({"prompt": prompts, "reference": SHORT}),
        processing_class=tokenizer,
    )
    trainer.train()

    assert len(seen) == 3
    for logged, (completions, references) in zip(trainer.state.log_history, seen, strict=False):
        result = scorefleet.score(completions, references, ["rouge", "cider", "ter"], fit_on=REFERENCES)
        assert logged[f"rewards/{mix.__name__}/mean"] == pytest.approx(result["rouge-l"] + 0.1 * result["cider"])
        assert logged["rewards/0.01xter/mean"] == pytest.approx(-0.01 * result.rows["ter"].to_numpy().mean())
    assert any(logged.get(f"rewards/{mix.__name__}/std") for logged in trainer.state.log_history)


@pytest.mark.parametrize("by_batch", [False, True])
def test_seq2seq_trainer(by_batch, tokenizer, tmp_path):
    pytest.importorskip("accelerate")
    import transformers as hf

    hf.set_seed(0)
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2, "initializer_factor": 20.0}
    model = hf.T5ForConditionalGeneration(
        hf.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    ).eval()
    rows = [{"input_ids": tokenizer.encode(text), "labels": [*tokenizer.encode(text), 1]} for text in SHORT]
    generation = {"predict_with_generate": True, "generation_max_length": 8, "per_device_eval_batch_size": 3}
    trainer = hf.Seq2SeqTrainer(
        model,
        hf.Seq2SeqTrainingArguments(str(tmp_path), batch_eval_metrics=by_batch, **generation, **QUIET),
        hf.DataCollatorForSeq2Seq(tokenizer),
        eval_dataset=rows,
        processing_class=tokenizer,
        compute_metrics=scorefleet.ComputeMetrics(tokenizer, ["chrf", "cider"]),
    )
    generated = [model.generate(**tokenizer(text, return_tensors="pt"), max_length=8)[0] for text in SHORT]
    expected = scorefleet.score(tokenizer.batch_decode(generated, skip_special_tokens=True), SHORT, ["chrf", "cider"])
    assert expected["chrf"] > 0
    for _ in range(2):
        logged = trainer.evaluate()
        assert {score: logged[f"eval_{score}"] for score in expected} == dict(expected)


def test_compute_metrics_on_padding_and_on_logits(tokenizer):
    compute = scorefleet.ComputeMetrics(tokenizer, "chrf")
    ids = np.array([[3, 4, 1, -100], [5, 0, -100, -100]])
    assert compute(SimpleNamespace(predictions=(ids, None), label_ids=ids)) == {"chrf": 100}
    with pytest.raises(scorefleet.InputError, match="predict_with_generate"):
        compute(SimpleNamespace(predictions=np.zeros((2, 4, 9)), label_ids=ids))
    with pytest.raises(scorefleet.InputError, match="no labels"):
        compute(SimpleNamespace(predictions=ids, label_ids=None))


def test_lightning_on_two_ranks(tmp_path):
    pytest.importorskip("lightning")
    script = Path(__file__).with_name("lightning_ranks.py")
    (tmp_path / "rows.json").write_text(json.dumps([PREDICTIONS, REFERENCES]))
    # The ranks meet through a file. Naming a port only stops Lightning from looking for a free one.
    loopback = {"MASTER_PORT": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=os.environ | loopback, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[-3000:]

    def numbers(records):
        return [[record[key] for key in ("score", "value", "low", "high", "rows")] for record in records]

    for rank in range(2):
        found = json.loads((tmp_path / f"rank-{rank}.json").read_text())
        assert found["rows_seen"] == 19  # The sampler repeats one of the 37.
        assert numbers(found["by_id"]) == numbers(scorefleet.score(PREDICTIONS, REFERENCES, ["bleu", "cider"]).records)
        assert numbers(found["unpadded"]) == numbers(
            scorefleet.score(PREDICTIONS[:36], REFERENCES[:36], "bleu").records
        )
        assert found["from_one_rank"] == 100
        assert found["failure"] == ["ScorefleetError", "InputError"][rank]


GTS = {row: [REFERENCES[row], *REFERENCES[row + 1 : row + 1 + row % 3]] for row in reversed(range(20))} | {
    "x": ["a", ""]
}
RES = {"x": ["</s>"]} | {row: [PREDICTIONS[row] if row else ""] for row in range(20)}


@pytest.mark.parametrize(("name", "arguments"), [("Bleu", (4,)), ("Bleu", (2,)), ("Rouge", ()), ("Cider", ())])
def test_pycocoevalcap_scorers(name, arguments, capsys):
    module = pytest.importorskip(f"pycocoevalcap.{name.lower()}.{name.lower()}")
    ours, theirs = getattr(coco, name)(*arguments), getattr(module, name)(*arguments)
    value, rows = ours.compute_score(GTS, RES, verbose=0)
    assert not capsys.readouterr().out
    official_value, official_rows = theirs.compute_score(GTS, RES)
    assert value == pytest.approx(official_value, rel=1e-9)
    np.testing.assert_allclose(rows, official_rows, rtol=1e-9, atol=1e-12)
    assert (type(rows), ours.method()) == (type(official_rows), theirs.method())


def test_r2gens_compute_scores():
    gts, res = ({row: [text] for row, text in enumerate(side)} for side in (REFERENCES, PREDICTIONS))
    result = scorefleet.score(PREDICTIONS, REFERENCES, ["coco-bleu", "coco-meteor", "coco-rouge"])
    names = ["BLEU_1", "BLEU_2", "BLEU_3", "BLEU_4", "METEOR", "ROUGE_L"]
    assert coco.compute_scores(gts, res) == dict(zip(names, result.values(), strict=True))
    assert coco.Meteor().compute_score(gts, res) == (result["coco-meteor"], result.rows["coco-meteor"].to_pylist())
    with pytest.raises(scorefleet.InputError, match="same keys"):
        coco.compute_scores(gts, {0: ["a"]})
    with pytest.raises(scorefleet.InputError, match="one string"):
        coco.compute_scores({0: ["a"]}, {0: "a"})
