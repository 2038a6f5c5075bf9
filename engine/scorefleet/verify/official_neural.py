"""The official neural packages behind one calling convention. See official_lexical for it.

Options here also hold `paths`: where each of the metric's model files is.
"""

import contextlib
import json
import re
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Options = dict[str, Any]
Scorer = Callable[[list[str], list[list[str]], list[str] | None], dict[str, list[Any]]]


def _has_gpu(options: Options) -> bool:
    import torch

    return options.get("device", "auto") != "cpu" and torch.cuda.is_available()


def _require_transformers_4() -> None:
    import transformers

    if not transformers.__version__.startswith("4."):
        raise ImportError(name="transformers 4")


def bertscore(options: Options, all_references: list[list[str]]) -> Scorer:
    import torch
    from bert_score import BERTScorer

    _require_transformers_4()  # On 5 it runs, and drops RoBERTa's leading space.
    folder = tempfile.TemporaryDirectory()
    # It takes any path with "t5" in it for a T5 model, and the hub's cache has hashes in its paths.
    is_t5 = "t5" in json.loads(Path(options["paths"][0], "config.json").read_bytes())["model_type"]
    Path(folder.name, name := "t5" if is_t5 else "model").symlink_to(options["paths"][0])
    fitted_on = [text for row in all_references for text in row] if options.get("idf") else None
    with folder, contextlib.chdir(folder.name):
        device = "cuda" if _has_gpu(options) else "cpu"
        scorer = BERTScorer(name, options["layer"], nthreads=0, idf=bool(fitted_on), idf_sents=fitted_on, device=device)
    floors = torch.tensor(options.get("floors") or [0, 0, 0])[:, None]

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        scores = (torch.stack(scorer.score(predictions, references)).nan_to_num() - floors) / (1 - floors)
        return dict(zip(["bertscore-precision", "bertscore-recall", "bertscore-f1"], scores.tolist(), strict=True))

    return score


def comet(options: Options, all_references: Any) -> Scorer:
    import torch
    import yaml
    from comet.models import str2model

    # As its own `load_from_checkpoint`, which has no way to name the encoder's folder.
    checkpoint, encoder = Path(options["paths"][0]), options["paths"][1]
    described = yaml.load((checkpoint.parents[1] / "hparams.yaml").read_bytes(), yaml.BaseLoader)
    patch = {"layer_transformation": "softmax"} if described.get("layer_transformation") == "sparsemax_patch" else {}
    model = str2model[described["class_identifier"]].load_from_checkpoint(
        checkpoint, torch.device("cpu"), strict=False, load_pretrained_weights=False, pretrained_model=encoder, **patch
    )
    model = model.half() if options.get("half") else model

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        def source(row: int, reference: str) -> str:
            return sources[row] if options["source"] == "column" else reference * (options["source"] == "reference")

        pairs = [(row, reference) for row, texts in enumerate(references) for reference in texts]
        samples = [{"src": source(row, text), "mt": predictions[row], "ref": text} for row, text in pairs]
        settings = {"gpus": int(_has_gpu(options)), "progress_bar": False, "num_workers": 0}
        scores = iter(model.predict(samples, options.get("batch_size", 16), **settings).scores)
        return {"comet": [sum(next(scores) for _ in texts) / len(texts) for texts in references]}

    return score


def chexbert_model(options: Options) -> Any:
    from f1chexbert import f1chexbert

    # It looks for its files under fixed names.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("chexbert.pth").symlink_to(options["paths"][0])
        (encoder := Path("bert-base-uncased")).mkdir()
        for file in Path(options["paths"][1]).iterdir():
            (encoder / file.name).symlink_to(file)
        if not (encoder / "vocab.txt").exists():  # transformers 5 does not save one.
            ids = json.loads((encoder / "tokenizer.json").read_bytes())["model"]["vocab"]
            (encoder / "vocab.txt").write_text("\n".join(sorted(ids, key=ids.get)) + "\n", "utf-8")
        f1chexbert.CACHE_DIR = folder
        return f1chexbert.F1CheXbert(device="cuda" if _has_gpu(options) else "cpu")


def chexbert(options: Options, all_references: Any) -> Scorer:
    import torch

    model, vectors = chexbert_model(options), []
    model.model.bert.register_forward_hook(lambda module, inputs, output: vectors.append(output[0][0, 0]))
    names = {"": "blank", 1: "positive", 0: "negative", -1: "uncertain"}

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        vectors.clear()
        columns: dict[str, list[Any]] = {}
        for side, texts in (("prediction", predictions), ("reference", [row[0] for row in references])):
            labels = [model.get_label(text.strip(), mode="classification") for text in texts]
            for finding, column in zip(model.target_names, zip(*labels, strict=True), strict=True):
                columns[f"chexbert-{finding.lower().replace(' ', '-')}-{side}"] = [names[label] for label in column]
        ours, theirs = torch.stack(vectors).chunk(2)
        return columns | {"sembscore": torch.cosine_similarity(ours, theirs).tolist()}

    return score


def radgraph_model(options: Options) -> Any:
    from radgraph import RadGraph

    files, variant = Path(options["paths"][0]), options["variant"]
    with tempfile.TemporaryDirectory() as cache:
        (folder := Path(cache, variant)).mkdir()
        if files.name == "weights.th":
            for name in ("weights.th", "vocabulary"):
                (folder / name).symlink_to(files.with_name(name))
            config = json.loads(files.with_name("config.json").read_bytes())
        else:
            with tarfile.open(files) as archive:
                archive.extractall(folder, filter="data")
            config = json.loads((folder / "config.json").read_bytes())
        for part in (config["dataset_reader"]["token_indexers"], config["model"]["embedder"]["token_embedders"]):
            part["bert"]["model_name"] = options["paths"][1]
        (folder / "config.json").write_text(json.dumps(config))
        return RadGraph(model_type=variant, model_cache_dir=cache, cuda=0 if _has_gpu(options) else -1)


def _rexrank_rewards(ours: dict[str, Any], theirs: dict[str, Any]) -> tuple[float, float, float]:
    """CXR-Report-Metric's scores of two graphs. It is not a package, so its rule is restated here."""

    def sets(entities: dict[str, Any]) -> tuple[set[Any], set[Any]]:
        named = {number: (entity["tokens"], entity["label"]) for number, entity in entities.items()}
        links = {(named[n], named[to], kind) for n, entity in entities.items() for kind, to in entity["relations"]}
        return set(named.values()), links

    sides = zip(sets(ours["entities"]), sets(theirs["entities"]), strict=True)
    entity, relation = (2 * len(a & b) / max(len(a) + len(b), 1) for a, b in sides)
    return (entity + relation) / 2, entity, relation


def radgraph(options: Options, all_references: Any) -> Scorer:
    from radgraph.rewards import compute_reward
    from radgraph.utils import preprocess_reports

    model, definition = radgraph_model(options), options.get("definition", "cased")
    names = ["rexrank", "entity-f1", "relation-f1"] if definition == "rexrank" else ["simple", "partial", "complete"]

    def graph(text: str) -> dict[str, Any]:
        # The package raises on a text without words.
        has_words = preprocess_reports([text], options["variant"])[0]["sentences"][0]
        found = model([text])["0"] if has_words else {"entities": {}}
        for entity in found["entities"].values() if definition == "lowercase" else []:
            entity["tokens"] = entity["tokens"].lower()
        return found

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        pairs = [(graph(ours), graph(theirs)) for ours, (theirs,) in zip(predictions, references, strict=True)]
        rewards = [_rexrank_rewards(*p) if definition == "rexrank" else compute_reward(*p, "all") for p in pairs]
        return {f"radgraph-{name}": [reward[n] for reward in rewards] for n, name in enumerate(names)}

    return score


def radcliq(options: Options, all_references: list[list[str]]) -> Scorer:
    """The four parts, prepared as CXR-Report-Metric prepares them. nltk's BLEU stands in for its port, fast_bleu."""
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    def spaced(texts: list[str]) -> list[str]:
        return [re.sub(" +", " ", text) for text in texts]

    def words(text: str) -> list[str]:
        return [word for word in text.lower().replace(".", " .").split(" ") if word]

    settings = [part | {"device": options.get("device", "auto")} for part in options["parts"]]
    graphs, labels = radgraph(settings[0], None), chexbert(settings[2], None)
    matches = bertscore(settings[1], list(map(spaced, all_references)))

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        pairs, smooth = zip(predictions, references, strict=True), SmoothingFunction().method1
        return {
            "radcliq-radgraph": graphs(predictions, references, None)["radgraph-rexrank"],
            "radcliq-bertscore": matches(spaced(predictions), list(map(spaced, references)), None)["bertscore-f1"],
            "radcliq-sembscore": labels(predictions, references, None)["sembscore"],
            "radcliq-bleu-2": [sentence_bleu([words(r[0])], words(p), (0.5, 0.5), smooth) for p, r in pairs],
        }

    return score
