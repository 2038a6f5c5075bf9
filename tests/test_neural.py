"""What the neural metrics promise besides parity. These run on any transformers, and on the GPU if there is one."""

import gc
import shutil
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import torch

import scorefleet
from fixtures.reports import reports
from fixtures.stand_ins import BERT, MODERN_BERT, XLM_R, StandIns
from scorefleet import InputError, ScorefleetError
from scorefleet.columns import TEXT
from scorefleet.metrics.clinical.radcliq import RadCliQ
from scorefleet.models import files
from scorefleet.models.bertscore import BertScoreTokenizer
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.neural.encoder import PackedEncoder
from texts import PIECES, corpus

REFERENCES, (PREDICTIONS, OTHERS) = reports(40, systems=2)
METRICS = ["bertscore", "comet", "cometkiwi", "chexbert", "radgraph"]


def spec_of(stand_ins, name):
    return getattr(stand_ins, name)() + (",layer=3" if name == "bertscore" else "")


def numbers(result):
    return np.array([column.to_numpy() for column in result.rows.columns if pa.types.is_floating(column.type)]).T


@pytest.mark.parametrize("model", ["roberta-large", BERT, XLM_R, MODERN_BERT])
def test_pieces_by_word_are_the_tokenizers_own(model):
    pieces = Pieces(files.find_encoder(model, "model"))
    texts = corpus(9, 600, pieces=[*PIECES, "<s>", "</s>", "<mask>", "[MASK]", "'s", "|||IP_ADDRESS|||"])[0]
    by_word, whole = pieces.of_texts(pa.array(texts, TEXT)), pieces.of_words(texts)
    assert (by_word.ids.tolist(), by_word.offsets.tolist()) == (whole.ids.tolist(), whole.offsets.tolist())
    assert pieces._splits_at_spaces()


def test_roberta_ids_have_the_leading_space_on_any_transformers():
    tokens, _ = BertScoreTokenizer(files.find_encoder("roberta-large", "model")).tokens(
        pa.array(["Cardiomegaly ", " "], TEXT)
    )
    assert tokens.ids.tolist() == [0, 5866, 118, 4399, 571, 7776, 2, 0, 2]


@pytest.mark.parametrize("name", METRICS)
def test_a_rows_score_depends_on_no_other_row_system_or_batch(stand_ins, name, monkeypatch):
    spec = spec_of(stand_ins, name) + ",precision=fp32"
    alone = numbers(scorefleet.score(PREDICTIONS[5:9], REFERENCES[5:9], spec))
    monkeypatch.setattr("scorefleet.models.device._BUDGETS", {"cpu": 100, "cuda": 100})
    monkeypatch.setattr("scorefleet.storage.store.NEURAL_SHARD_ROWS", 25)
    together = numbers(scorefleet.score({"a": OTHERS, "b": PREDICTIONS}, REFERENCES, spec))
    np.testing.assert_allclose(together[45:49], alone, atol=1e-5)
    assert not np.allclose(together[5:9], alone, atol=1e-3)


@pytest.mark.parametrize("name", ["bertscore", "comet", "chexbert", "radgraph"])
def test_each_distinct_text_is_encoded_once(stand_ins, name, encoded):
    spec, systems = spec_of(stand_ins, name), {"a": PREDICTIONS, "b": PREDICTIONS[::-1], "c": REFERENCES[::-1]}
    scorefleet.score(systems, REFERENCES, spec)
    assert sum(encoded) == 80


@pytest.mark.parametrize("name", ["comet", "chexbert", "radgraph"])
def test_a_scorer_remembers_the_references(stand_ins, name, encoded):
    spec = spec_of(stand_ins, name) + ",precision=fp32"
    with scorefleet.Scorer(spec) as scorer:
        scorer.score(OTHERS, REFERENCES)
        again = scorer.score(PREDICTIONS[::-1], REFERENCES[::-1])
    assert sum(encoded) == 120
    np.testing.assert_allclose(
        numbers(again)[::-1], numbers(scorefleet.score(PREDICTIONS, REFERENCES, spec)), atol=1e-5
    )


@pytest.mark.parametrize("name", METRICS)
def test_running_out_of_memory_lowers_the_budget_and_goes_on(stand_ins, name, monkeypatch):
    spec, embed = spec_of(stand_ins, name) + ",precision=fp32", PackedEncoder._embedded
    expected = numbers(scorefleet.score(PREDICTIONS, REFERENCES, spec))

    def cramped(limit):
        def within(self, packed):
            if len(packed.ids) > limit:
                raise torch.OutOfMemoryError
            return embed(self, packed)

        monkeypatch.setattr(PackedEncoder, "_embedded", within)
        return numbers(scorefleet.score(PREDICTIONS, REFERENCES, spec))

    np.testing.assert_allclose(cramped(700), expected, atol=1e-5)
    with pytest.raises(ScorefleetError, match="too little free memory"):
        cramped(0)


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_of_memory(tmp_path, caplog):
    references, (predictions,) = reports(3000)
    spec = StandIns(tmp_path, "full").bertscore("distilroberta-base")
    expected = numbers(scorefleet.score(predictions, references, spec))
    gc.collect()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 700e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        np.testing.assert_allclose(numbers(scorefleet.score(predictions, references, spec)), expected, atol=5e-4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text


@pytest.mark.parametrize("name", METRICS)
def test_rows_that_overflow_in_fp16_are_redone_in_fp32(stand_ins, name, monkeypatch, encoded):
    spec, embed = spec_of(stand_ins, name), PackedEncoder._embedded
    predictions = [*PREDICTIONS[:5], " ".join(PREDICTIONS[:8])]
    expected = numbers(scorefleet.score(predictions, REFERENCES[:6], spec + ",precision=fp32"))

    def overflowing(self, packed):
        x = embed(self, packed)
        if self.dtype == torch.float16:
            x[packed.bounds[:-1][packed.lengths > 250] + 3, 0] = torch.inf
        return x

    monkeypatch.setattr(PackedEncoder, "_embedded", overflowing)
    encoded.clear()
    found = numbers(scorefleet.score(predictions, REFERENCES[:6], spec + ",precision=fp16"))
    np.testing.assert_allclose(found[5], expected[5], atol=1e-5)
    assert encoded[-1] <= 3, "only that row is redone"


@pytest.mark.parametrize("name", ["bertscore", "comet", "cometkiwi", "chexbert"])
def test_long_texts_are_counted(stand_ins, name):
    result = scorefleet.score(["clear " * 600, "clear", ""], ["a", "b", "c"], spec_of(stand_ins, name))
    assert result.counts("predictions")[f"truncated by {name.removesuffix('kiwi')}"] == 1


def test_a_tokenizer_without_a_limit_takes_the_models(stand_ins, tmp_path):
    spec = spec_of(stand_ins, "bertscore")
    folder = shutil.copytree(stand_ins.folder / "encoders/roberta-large", tmp_path / "model")
    (folder / "tokenizer_config.json").write_text("{}")
    rows = [" ".join(PREDICTIONS)], REFERENCES[:1]
    found = scorefleet.score(*rows, f"bertscore:model={folder},layer=3")
    assert found["bertscore-f1"] == pytest.approx(scorefleet.score(*rows, spec)["bertscore-f1"], abs=1e-6)


def test_idf_is_fitted_before_sharding(stand_ins, monkeypatch):
    spec = spec_of(stand_ins, "bertscore") + ",idf=true,precision=fp32"
    whole = numbers(scorefleet.score(PREDICTIONS, REFERENCES, spec))
    monkeypatch.setattr("scorefleet.storage.store.NEURAL_SHARD_ROWS", 3)
    np.testing.assert_allclose(numbers(scorefleet.score(PREDICTIONS, REFERENCES, spec)), whole, atol=1e-6)


def test_radgraph_scores_blank_and_looping_reports(stand_ins):
    spec = stand_ins.radgraph()
    assert scorefleet.score([" \n", ""], ["Clear.", "Clear."], spec).rows["radgraph-partial"].to_pylist() == [0, 0]
    assert scorefleet.score([""], [" "], spec)["radgraph-partial"] == 0
    assert scorefleet.score(["no effusion . " * 300, ""], ["a b", "a b"], spec).rows["radgraph-simple"][1].as_py() == 0
    tracemalloc.start()
    looping = "no effusion . " * 700
    result = scorefleet.score([looping], [looping], spec)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result["radgraph-complete"] == 1
    assert peak < 100e6


@pytest.mark.parametrize("name", ["radgraph", "radcliq"])
def test_radgraph_refuses_too_many_words_before_it_fetches_a_model(name, monkeypatch):
    monkeypatch.setattr(files, "_from_hub", lambda *arguments: pytest.fail("it fetched a model"))
    with pytest.raises(InputError, match=r"at most 4,096 words.*prediction of b in row 2 has 4,097") as refusal:
        scorefleet.score({"a": ["x", "y"], "b": ["effusion " * 4096, "effusion " * 4097]}, ["x", "y"], name)
    assert "effusion" not in str(refusal.value)
    with pytest.raises(InputError, match="the reference in row 1 has 12,000"):
        scorefleet.score(["x"], ["a." * 6000], name)


def test_uncertain_findings_can_count_as_negative(stand_ins):
    spec = stand_ins.chexbert()
    for option, positive in (("", {"positive", "uncertain"}), (",uncertain=negative", {"positive"})):
        result = scorefleet.score(PREDICTIONS, REFERENCES, spec + option)
        ours, theirs = (
            np.isin(result.rows[f"chexbert-edema-{side}"].to_pylist(), list(positive))
            for side in ("prediction", "reference")
        )
        assert "uncertain" in result.rows["chexbert-edema-reference"].to_pylist()
        assert result["chexbert-edema-support"] == theirs.sum()
        assert result["chexbert-edema-f1"] == pytest.approx(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))


def test_comet_says_what_served_as_the_source(stand_ins, caplog):
    spec = stand_ins.comet()
    assert "source=reference" in scorefleet.score(["a"], ["b"], spec).summary["signature"][0].as_py()
    assert "each reference serves as one" in caplog.text
    with pytest.raises(InputError, match="needs sources"):
        scorefleet.score(["a"], ["b"], spec + ",source=column")


def test_radcliq_shares_the_passes_of_its_parts(stand_ins, encoded, tmp_path):
    tiny = stand_ins.bertscore("distilroberta-base").partition("=")[2]
    specs = [
        f"{stand_ins.radcliq()},bertscore={tiny}",
        stand_ins.chexbert(),
        stand_ins.radgraph("radgraph") + ",definition=rexrank",
    ]
    texts = [[" ".join(text.split()) for text in side] for side in (PREDICTIONS, REFERENCES)]
    encoded.clear()
    result = scorefleet.score(*texts, [*specs, f"bertscore:model={tiny},rescale=true"])
    assert sum(encoded) == 3 * 80
    for part, score in (("radgraph", "radgraph-rexrank"), ("sembscore", "sembscore"), ("bertscore", "bertscore-f1")):
        assert result.rows[f"radcliq-{part}"] == result.rows[score]


def test_radcliq_has_an_inverse_only_where_it_is_positive():
    statistics = np.zeros((3, 6))
    statistics[:, 0] = [0.5, 0, -1.44]
    for scores in (RadCliQ().row_columns(statistics), RadCliQ().scores(4 * statistics, np.full(3, 4))):
        np.testing.assert_array_equal(scores["radcliq-v1-inverse"], [2, np.nan, np.nan])


def edited(source, target, change):
    checkpoint = torch.load(source, "cpu")
    change(checkpoint)
    target.parent.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint, target)


class Payload:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["state_dict"].pop("estimator.ff.6.bias"), r"lacks the tensor estimator\.ff\.6\.bias"),
        (lambda c: c["state_dict"].update({"estimator.ff.9.bias": torch.ones(1)}), r"not understood, estimator\.ff\.9"),
        (lambda c: c["hyper_parameters"].update(hidden_sizes=[96, 8]), r"estimator\.ff\.3\.weight has the shape"),
        (lambda c: c["hyper_parameters"].update(pool="median"), "pool=median"),
        (lambda c: c["hyper_parameters"].update(encoder_model="RemBERT"), "encoder_model=RemBERT"),
        (lambda c: c.update(extra=Payload()), "objects other than tensors"),
    ],
)
def test_comet_checkpoints_load_strictly(stand_ins, tmp_path, change, message, capsys):
    stand_ins.comet()
    edited(stand_ins.folder / "comet/checkpoints/model.ckpt", tmp_path / "checkpoints/model.ckpt", change)
    shutil.copy(stand_ins.folder / "comet/hparams.yaml", tmp_path)
    with pytest.raises(InputError, match=message):
        scorefleet.score(["a"], ["b"], f"comet:model={tmp_path / 'checkpoints/model.ckpt'}")
    assert "ran" not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "config.json", "model.safetensors"])
def test_a_model_file_that_is_cut_short_is_refused(stand_ins, tmp_path, name):
    folder = shutil.copytree(stand_ins.bertscore().partition("=")[2], tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:12])
    with pytest.raises(InputError, match="model"):
        scorefleet.score(["a"], ["b"], f"bertscore:model={folder},layer=1")


def test_radcliq_names_its_own_options():
    with pytest.raises(InputError, match="Give radcliq:radgraph= a hub name"):
        scorefleet.score(["a"], ["b"], "radcliq:radgraph=./gone.tar.gz")


def test_xcomet_is_refused_by_name(stand_ins):
    for spec in ("comet:model=Unbabel/XCOMET-XL", stand_ins.comet("x", class_identifier="xcomet_metric")):
        with pytest.raises(InputError, match="does not run XCOMET"):
            scorefleet.score(["a"], ["b"], spec)


def test_chexbert_takes_older_spellings_and_refuses_a_missing_head(stand_ins, tmp_path):
    spec, file = stand_ins.chexbert(), stand_ins.folder / "chexbert.pth"
    other = spec.replace(str(file), str(tmp_path))

    def older(checkpoint):
        state = checkpoint["model_state_dict"]
        state = {
            key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): state[key] for key in state
        }
        checkpoint["model_state_dict"] = state | {"module.bert.embeddings.position_ids": torch.arange(512)[None]}

    edited(file, tmp_path / "chexbert.pth", older)
    assert scorefleet.score(PREDICTIONS, REFERENCES, other).rows == scorefleet.score(PREDICTIONS, REFERENCES, spec).rows
    edited(file, tmp_path / "chexbert.pth", lambda c: c["model_state_dict"].pop("module.linear_heads.13.weight"))
    with pytest.raises(InputError, match=r"lacks the tensor linear_heads\.13\.weight"):
        scorefleet.score(["a"], ["b"], other)


def test_radgraph_reads_physionets_namespace_from_a_folder_and_refuses_coreference(stand_ins, tmp_path):
    spec = stand_ins.radgraph("radgraph")
    folder = shutil.copytree(stand_ins.folder / "radgraph", tmp_path / "model")
    torch.save(
        {k.replace("radgraph__", "None__"): v for k, v in torch.load(folder / "weights.th", "cpu").items()},
        folder / "weights.th",
    )
    for file in list(folder.glob("vocabulary/radgraph__*")):
        file.rename(file.with_name(file.name.replace("radgraph", "None")))
    found = scorefleet.score(PREDICTIONS, REFERENCES, f"radgraph:model={folder}")
    assert found.rows == scorefleet.score(PREDICTIONS, REFERENCES, spec).rows
    with pytest.raises(InputError, match="no labels for radgraph-xl"):
        scorefleet.score(["a"], ["b"], f"radgraph:model={folder},variant=radgraph-xl")
    (folder / "config.json").write_text(
        (folder / "config.json").read_text().replace('"coref_prop": 0', '"coref_prop": 2')
    )
    with pytest.raises(InputError, match="coref_prop"):
        scorefleet.score(["a"], ["b"], f"radgraph:model={folder}")


def test_a_changed_model_is_never_served_the_old_ones_scores(stand_ins, tmp_path):
    spec, file = stand_ins.chexbert(), stand_ins.folder / "chexbert.pth"
    found = []
    for scale in (1, -1):
        key = "module.bert.embeddings.LayerNorm.weight"
        edited(file, tmp_path / "chexbert.pth", lambda c: c["model_state_dict"][key].mul_(scale))  # noqa: B023
        found.append(
            scorefleet.score(PREDICTIONS, REFERENCES, spec.replace(str(file), str(tmp_path)), out=tmp_path / "run")
        )
    assert found[0]["sembscore"] != found[1]["sembscore"]
    assert found[0].summary["signature"] != found[1].summary["signature"]


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        ("GatedRepoError", 2, "hf auth login"),
        ("RepositoryNotFoundError", 2, "neither a local path"),
        ("OfflineModeIsEnabled", 1, "scorefleet download"),
    ],
)
def test_a_model_that_cannot_be_had_stops_the_run_before_any_metric(cli, tmp_path, monkeypatch, error, code, words):
    import huggingface_hub

    def refuse(*arguments, **options):
        raise getattr(huggingface_hub.errors, error).__new__(getattr(huggingface_hub.errors, error))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    (tmp_path / "a.txt").write_text("The lungs are clear.\n")
    outcome = cli("score", "a.txt", "-r", "a.txt", "-m", "bleu", "-m", "comet:model=owner/name", "-o", "run")
    assert (outcome.code, words in outcome.err) == (code, True)
    assert not (tmp_path / "run/store").exists()


def test_clinical_metrics_refuse_several_references():
    for name in ("chexbert", "radgraph", "radcliq"):
        with pytest.raises(InputError, match="one reference a row"):
            scorefleet.score(["a"], [["b", "c"]], name)
