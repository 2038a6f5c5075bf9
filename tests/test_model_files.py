"""Finding models: hub names and revisions, published hashes, and files that are not what they seem."""

import hashlib
import shutil

import huggingface_hub
import pyarrow as pa
import pytest

import scorefleet
from fixtures.reports import reports
from fixtures.stand_ins import BERT, INFO_XLM, KIWI, XLM_R, add_to_hub_cache
from scorefleet import InputError
from scorefleet.columns import TEXT
from scorefleet.metrics.base import Context
from scorefleet.metrics.job import definition
from scorefleet.metrics.spec import parse_metric
from scorefleet.models import files, published
from scorefleet.models.pieces import Pieces

REFERENCES, (PREDICTIONS,) = reports(4)
ON_BERT = {"source": BERT, "encoder_model": "BERT"}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 2323621253\n"


def resolved(spec):
    return parse_metric(spec).resolve(Context())


@pytest.fixture
def use_hub_cache(monkeypatch):
    """Serves hub names from one cache, without a network. Gives the patterns that are then asked for."""
    download = huggingface_hub.snapshot_download
    asked = []

    def use(hub):
        def offline(name, **options):
            asked.extend(options["allow_patterns"])
            return download(name, cache_dir=hub, local_files_only=True, **options)

        monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
        monkeypatch.setattr(files, "_from_hub", files._from_hub.__wrapped__)
        return asked

    return use


@pytest.fixture
def publish(monkeypatch, tmp_path):
    """Makes a stand-in's file the one with a published hash."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    published._sha256.cache_clear()

    def publish(name, file):
        size = file.stat().st_size
        known = published.Published(hashlib.sha256(file.read_bytes()).hexdigest(), size, size)
        monkeypatch.setitem(published.PUBLISHED, name, known)

    return publish


def test_the_default_models_load_under_their_hub_names(stand_ins, use_hub_cache, publish):
    specs = [stand_ins.comet(), stand_ins.chexbert(), stand_ins.radgraph()]
    expected = scorefleet.score(PREDICTIONS, REFERENCES, specs)
    use_hub_cache(stand_ins.hub_cache())
    publish("chexbert", stand_ins.folder / "chexbert.pth")
    found = scorefleet.score(PREDICTIONS, REFERENCES, ["comet", "chexbert", "radgraph"])
    assert found.rows == expected.rows
    assert ["|published=chexbert|" in job.signature for job in found.jobs] == [False, True, False]


def skip_unless_sentencepiece_converts():
    pytest.importorskip("sentencepiece.sentencepiece_model_pb2", exc_type=ImportError)  # It needs a recent protobuf.


def test_cometkiwi_with_only_a_sentencepiece_model_and_no_references(stand_ins, use_hub_cache):
    skip_unless_sentencepiece_converts()
    expected = scorefleet.score(PREDICTIONS, REFERENCES, stand_ins.cometkiwi(), sources=REFERENCES)
    use_hub_cache(stand_ins.hub_cache())
    assert files.find_encoder(INFO_XLM, "model").names == ("config.json", "sentencepiece.bpe.model")
    found = scorefleet.score(PREDICTIONS, None, "comet:model=Unbabel/wmt22-cometkiwi-da", sources=REFERENCES)
    assert found.rows["comet"] == expected.rows["comet"]


def test_a_sentencepiece_model_gives_the_ids_of_transformers_4_on_any(tmp_path):
    skip_unless_sentencepiece_converts()
    for name in ("config.json", "sentencepiece.bpe.model"):
        shutil.copy(files.find_encoder(XLM_R, "model").folder / name, tmp_path)
    tokens = Pieces(files.find_encoder(str(tmp_path), "model")).of_texts(pa.array(["-- \x85 ? ΟΔΟΣ . \xa0 & "], TEXT))
    assert tokens.ids.tolist() == [4210, 6, 97636, 705, 2108, 12623, 49021, 6, 5, 619]


def test_a_published_hash_is_said_and_changes_no_key(stand_ins, publish):
    metric = resolved(stand_ins.radgraph())
    before = definition(metric)
    assert metric.signature_notes() == []
    publish("radgraph-xl", metric.files[0].path)
    assert (metric.signature_notes(), definition(metric)) == (["published=radgraph-xl"], before)


def test_a_file_is_hashed_at_most_once_and_only_if_it_could_be_published(tmp_path, publish, monkeypatch):
    hashed = []
    file_digest = hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: hashed.append(1) or file_digest(*arguments))
    (tmp_path / "blobs").mkdir()
    contents = {"model": b"weights", "longer": b"weights!", f"blobs/{'0' * 64}": b"another"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    publish("chexbert", tmp_path / "model")
    for _ in range(2):
        published._sha256.cache_clear()  # As in a new process.
        assert [published.published_name(tmp_path / name) for name in contents] == ["chexbert", None, None]
    assert len(hashed) == 1

    (entry,) = (tmp_path / "cache/scorefleet/sha256").iterdir()
    entry.write_text("0" * 8 + entry.read_text()[8:])
    published._sha256.cache_clear()
    assert published.published_name(tmp_path / "model") == "chexbert", "a damaged entry is made again"
    changed = tmp_path / "blobs" / published.PUBLISHED["chexbert"].sha256
    changed.write_bytes(b"changed")
    assert published.published_name(changed) is None


def test_cometkiwis_hash_overrules_an_older_hparams_yaml(stand_ins, tmp_path, publish, caplog):
    present = stand_ins.comet("kiwi-on-bert", **ON_BERT, **KIWI)
    folder = shutil.copytree(stand_ins.folder / "kiwi-on-bert", tmp_path / "older")
    (folder / "hparams.yaml").write_text((folder / "hparams.yaml").read_text().replace("sparsemax_patch", "sparsemax"))
    older = f"comet:model={folder}"

    def score(spec):
        return scorefleet.score(PREDICTIONS, REFERENCES, spec + ",source=reference", out=tmp_path / "run")["comet"]

    expected = score(present)
    present_definition = definition(resolved(present))
    assert score(older) != pytest.approx(expected, abs=1e-4), "a checkpoint that is not CometKiwi keeps its sparsemax"
    publish(published.COMETKIWI, folder / "checkpoints/model.ckpt")
    assert score(older) == expected, "the result that was stored under sparsemax is not served"
    assert "older hparams.yaml" in caplog.text
    assert definition(resolved(present)) == present_definition


@pytest.mark.parametrize(
    ("hparams", "message"),
    [
        ("class_identifier: xcomet_metric", "does not run XCOMET"),
        ("class_identifier: ranking_metric", "does not run ranking_metric"),
        ("class_identifier: unified_metric\nencoder_model: XLM-RoBERTa-XL", "encoder_model=XLM-RoBERTa-XL"),
        ("class_identifier: [a]", "does not run"),
        ("- a", "names no class_identifier"),
    ],
)
def test_a_kind_is_refused_before_its_checkpoint_is_fetched(tmp_path, use_hub_cache, hparams, message):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/hparams.yaml").write_text(hparams)
    add_to_hub_cache(tmp_path / "hub", "owner/model", tmp_path / "model")
    asked = use_hub_cache(tmp_path / "hub")
    with pytest.raises(InputError, match=message):
        resolved("comet:model=owner/model")
    assert asked == ["hparams.yaml"]


def test_a_git_lfs_pointer_is_named(stand_ins, tmp_path):
    clone = shutil.copytree(stand_ins.bertscore(BERT).partition("=")[2], tmp_path / "clone")
    (clone / "unread.model").write_text(POINTER)
    assert resolved(f"bertscore:model={clone},layer=1").files
    (clone / "checkpoints").mkdir()
    (clone / "hparams.yaml").write_text("class_identifier: regression_metric")
    pointers = {
        "checkpoints/model.ckpt": "comet:model={}",
        "chexbert.pth": "chexbert:model={}",
        "radgraph-xl.tar.gz": "radgraph:model={}",
        "model.safetensors": "bertscore:model={},layer=1",
    }
    for name, spec in pointers.items():
        (clone / name).write_text(POINTER)
        for model in [clone] if "safetensors" in name else [clone, clone / name]:
            with pytest.raises(InputError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
                resolved(spec.format(model))


def test_a_hub_revision_can_be_named(stand_ins, tmp_path, use_hub_cache):
    for variant in ("radgraph", "radgraph-xl"):
        stand_ins.radgraph(variant)
    hub = tmp_path / "hub"
    stand_ins.bertscore(BERT)
    add_to_hub_cache(hub, "bert-base-uncased", stand_ins.folder / "encoders/bert-base-uncased", "v1.0")
    commits = {}
    for branch, variant in (("main", "radgraph-xl"), ("older", "radgraph")):
        (tmp_path / branch).mkdir()
        shutil.copy(stand_ins.folder / f"{variant}.tar.gz", tmp_path / branch)
        commits[branch] = add_to_hub_cache(hub, "StanfordAIMI/RRG_scorers", tmp_path / branch, branch)
    use_hub_cache(hub)

    assert definition(resolved(f"radgraph:model=radgraph-xl@{commits['main']}")) == definition(resolved("radgraph"))
    for spec in ("radgraph:model=radgraph@older", "radgraph:model=StanfordAIMI/RRG_scorers@older,variant=radgraph"):
        assert commits["older"] in str(resolved(spec).files[0].path)
    with pytest.raises(InputError, match="has 5 layers"):  # bert-score's layer for that name is 9.
        resolved("bertscore:model=bert-base-uncased@v1.0")
    assert resolved("bertscore:model=bert-base-uncased@v1.0,layer=2,rescale=true").floors


def test_an_unknown_revision_is_named(monkeypatch):
    def refuse(*arguments, **options):
        raise huggingface_hub.errors.RevisionNotFoundError.__new__(huggingface_hub.errors.RevisionNotFoundError)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match="owner/model has no revision refs/pr/1"):
        resolved("comet:model=owner/model@refs/pr/1")
