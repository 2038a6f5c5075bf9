"""Checkpoints with seeded weights, in the formats that COMET, CheXbert and RadGraph are published in.

Their scores mean nothing. The official packages load them unchanged, so they serve to compare with those packages:
tiny ones for parity, and ones of the published sizes for timing. Configs and tokenizers come from the hub.
"""

import json
import shutil
import tarfile
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
import yaml
from transformers import AutoConfig, AutoModel, AutoTokenizer

from benchmarks.workloads import reports
from scorefleet.metrics.neural.files import find_encoder

XLM_R, BERT, MODERN_BERT = (
    "FacebookAI/xlm-roberta-large",
    "google-bert/bert-base-uncased",
    "answerdotai/ModernBERT-base",
)
TINY = {"hidden_size": 64, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 128}
TINY["initializer_range"] = 0.15
ENTITY_LABELS = {
    "radgraph": ["ANAT-DP", "OBS-DP", "OBS-DA", "OBS-U"],
    "radgraph-xl": [
        "Anatomy::definitely present",
        "Observation::definitely present",
        "Observation::definitely absent",
        "Observation::uncertain",
        "Observation::measurement::definitely present",
        "Anatomy::uncertain",
    ],
}
RELATIONS = ["modify", "located_at", "suggestive_of"]
SPAN_WIDTH, FEATURES, HIDDEN = 8, 20, 150


def _encoder(source, folder, size):
    """A seeded encoder, with its config and tokenizer saved in `folder`."""
    files = find_encoder(source, "encoder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in files.names:
        shutil.copyfile(files.folder / name, folder / name)
    config = json.loads((folder / "config.json").read_bytes()) | (TINY if size == "tiny" else {})
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    with torch.device("cuda" if size == "full" and torch.cuda.is_available() else "cpu"):
        model = AutoModel.from_config(AutoConfig.from_pretrained(folder)).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        # Fresh norms and zero biases would hide a forgotten gain, shift or bias.
        if "norm" in name.lower() or name.endswith("bias"):
            weight += (0.2 if size == "tiny" else 0.02) * torch.randn_like(weight)
    return model.cpu()


def _comet(out, model, encoder_folder, size, changes):
    layers, width = model.config.num_hidden_layers + 1, model.config.hidden_size
    settings = {
        "class_identifier": "regression_metric",
        "encoder_model": "XLM-RoBERTa",
        "pretrained_model": str(encoder_folder),
        "layer": "mix",
        "pool": "avg",
        "layer_transformation": "sparsemax",
        "layer_norm": False,
        "hidden_sizes": [96, 32] if size == "tiny" else [3072, 1024],
        "activations": "Tanh",
        "final_activation": None,
        "dropout": 0.1,
        "train_data": [],
        "validation_data": [],
    } | changes
    state = {f"encoder.model.{key}": value for key, value in model.state_dict().items() if "pooler" not in key}
    state["encoder.model.embeddings.position_ids"] = torch.arange(514)[None]
    mix = 0.4 * torch.randn(layers)
    mix[-1] = mix.max()  # The top layer counts, so no timing gains from skipping it.
    if settings.get("sent_layer", settings["layer"]) == "mix":
        for i, weight in enumerate(mix):
            state[f"layerwise_attention.scalar_parameters.{i}"] = weight.reshape(1).clone()
        state["layerwise_attention.gamma"] = torch.tensor([1.3])
        state["layerwise_attention.dropout_mask"] = torch.zeros(layers)
        state["layerwise_attention.dropout_fill"] = torch.full((layers,), -1e20)
    vectors = {"regression_metric": 6, "referenceless_regression_metric": 4}.get(settings["class_identifier"], 1)
    for i, (a, b) in enumerate(pairwise([vectors * width, *settings["hidden_sizes"], 1])):
        state[f"estimator.ff.{3 * i}.weight"] = torch.randn(b, a) / a**0.5
        state[f"estimator.ff.{3 * i}.bias"] = 0.1 * torch.randn(b)
    (out / "checkpoints").mkdir(parents=True)
    (out / "hparams.yaml").write_text(yaml.safe_dump(settings))
    # The published CometKiwi says sparsemax in its checkpoint, and ran with softmax. Its YAML file says so.
    settings["layer_transformation"] = settings["layer_transformation"].removesuffix("_patch")
    checkpoint = {"state_dict": state, "hyper_parameters": settings, "hparams_name": "kwargs"}
    torch.save(checkpoint | {"pytorch-lightning_version": "1.8.2"}, out / "checkpoints/model.ckpt")


def _centred(x: torch.Tensor, outputs: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A random linear layer whose outputs have mean 0 and spread 1 on the rows of x."""
    weight = torch.randn(outputs, x.shape[1])
    y = x @ weight.T
    return weight / y.std(0)[:, None], -y.mean(0) / y.std(0)


def _chexbert(out: Path, model, first_tokens: torch.Tensor) -> None:
    state = {f"module.bert.{key}": value for key, value in model.state_dict().items()}
    for i in range(14):
        head = f"module.linear_heads.{i}"
        state[f"{head}.weight"], state[f"{head}.bias"] = _centred(first_tokens, 4 if i < 13 else 2)
    out.mkdir(parents=True, exist_ok=True)
    torch.save({"epoch": 0, "model_state_dict": state, "optimizer_state_dict": {}}, out / "chexbert.pth")


def _radgraph(out: Path, model, encoder_folder: Path, texts: list[torch.Tensor]) -> None:
    kind, width = out.name, model.config.hidden_size
    entities, relations = f"{kind}__ner_labels", f"{kind}__relation_labels"
    prefix = "_embedder.token_embedder_bert._matched_embedder.transformer_model."
    state = {prefix + key: value for key, value in model.state_dict().items()}

    def put(name: str, weight: torch.Tensor, bias: torch.Tensor) -> None:
        state[f"{name}.weight"], state[f"{name}.bias"] = weight, bias

    def feed_forward(name: str, x: torch.Tensor, passed: int | None = None) -> torch.Tensor:
        for i in range(2):
            weight, bias = _centred(x, HIDDEN)
            if passed is not None:  # Unit 0 carries the span's width, so short spans can be favoured.
                weight[0], bias[0] = 0, 0
                weight[0, 0 if i else passed] = 1
            put(f"{name}._linear_layers.{i}", weight, bias)
            x = torch.relu(x @ weight.T + bias)
        return x

    widths = state["_endpoint_span_extractor._span_width_embedding.weight"] = 0.1 * torch.randn(SPAN_WIDTH, FEATURES)
    widths[:, 0] = torch.arange(SPAN_WIDTH)
    spans = torch.stack(
        [
            torch.cat([text[a], text[b], widths[b - a]])
            for text in texts
            for a in range(len(text))
            for b in range(a, min(a + SPAN_WIDTH, len(text)))
        ]
    )
    ner = f"_ner._ner_scorers.{entities}"
    y = feed_forward(f"{ner}.0._module", spans, passed=2 * width)
    weight, bias = _centred(y, len(ENTITY_LABELS[kind.removeprefix("modern-")]))
    weight[:, 0] = -0.5
    bias -= (y @ weight.T + bias).amax(1).quantile(0.95)
    put(f"{ner}.1._module", weight, bias)
    # The pruner copies the entity net; a random one would keep spans whose relations are then dropped.
    pruner = f"_relation._mention_pruners.{relations}._scorer"
    state |= {pruner + key[len(ner) :]: value.clone() for key, value in state.items() if key.startswith(f"{ner}.0.")}
    put(f"{pruner}.1._module", 0.1 * weight.mean(0, keepdim=True), 0.1 * bias.mean(0, keepdim=True))
    u, v = (spans[torch.randint(len(spans), (2000,))] for _ in range(2))
    y = feed_forward(f"_relation._relation_feedforwards.{relations}", torch.cat([u, v, u * v], 1))
    weight, bias = _centred(y, len(RELATIONS))
    put(f"_relation._relation_scorers.{relations}", weight, bias - (y @ weight.T + bias).amax(1).quantile(0.85))

    # Never run, but the official loader demands them.
    span = spans.shape[1]
    for task in ("_coref", "_events"):
        state[f"{task}._distance_embedding.weight"] = torch.zeros(10, FEATURES)
    for name, shape in {
        "_antecedent_feedforward._module._linear_layers.0": (HIDDEN, 3 * span + FEATURES),
        "_antecedent_feedforward._module._linear_layers.1": (HIDDEN, HIDDEN),
        "_mention_pruner._scorer.0._module._linear_layers.0": (HIDDEN, span),
        "_mention_pruner._scorer.0._module._linear_layers.1": (HIDDEN, HIDDEN),
        "_mention_pruner._scorer.1._module": (1, HIDDEN),
        "_antecedent_scorer._module": (1, HIDDEN),
        "_f_network._linear_layers.0": (span, 2 * span),
    }.items():
        put(f"_coref.{name}", torch.zeros(shape), torch.zeros(shape[0]))

    (out / "vocabulary").mkdir(parents=True, exist_ok=True)
    torch.save(state, out / "weights.th")
    (out / "vocabulary/non_padded_namespaces.txt").write_text("*labels\n*tags\n")
    (out / f"vocabulary/{entities}.txt").write_text("\n".join(["", *ENTITY_LABELS[kind.removeprefix("modern-")], ""]))
    (out / f"vocabulary/{relations}.txt").write_text("\n".join([*RELATIONS, ""]))
    bert = {"bert": {"type": "pretrained_transformer_mismatched", "model_name": str(encoder_folder), "max_length": 512}}
    (out / "config.json").write_text(
        json.dumps(
            {
                "dataset_reader": {"type": "dygie", "max_span_width": SPAN_WIDTH, "token_indexers": bert},
                "model": {
                    "type": "dygie",
                    "embedder": {"token_embedders": bert},
                    "initializer": {},
                    "module_initializer": {},
                    "feature_size": FEATURES,
                    "max_span_width": SPAN_WIDTH,
                    "target_task": "relation",
                    "feedforward_params": {"num_layers": 2, "hidden_dims": HIDDEN, "dropout": 0.4},
                    "loss_weights": {"ner": 0.2, "relation": 1.0, "coref": 0.0, "events": 0.0},
                    "modules": {
                        "ner": {},
                        "relation": {"spans_per_word": 0.5},
                        "coref": {"spans_per_word": 0.3, "max_antecedents": 100, "coref_prop": 0},
                        "events": {
                            "trigger_spans_per_word": 0.3,
                            "argument_spans_per_word": 0.8,
                            "loss_weights": {"trigger": 0.2, "arguments": 1.0},
                        },
                    },
                },
            },
            indent=1,
        )
    )
    with tarfile.open(out.with_name(f"{kind}.tar.gz"), "w:gz", compresslevel=0) as archive:
        for name in ("config.json", "weights.th", "vocabulary"):
            archive.add(out / name, name)


class StandIns:
    """Each method writes a checkpoint into `folder`, unless it is there, and returns the metric that uses it."""

    def __init__(self, folder, size="tiny"):
        self.folder, self._size = Path(folder), size
        self._encoder = cache(lambda source: _encoder(source, self._home(source), size))

    def _home(self, source):
        return self.folder / "encoders" / Path(source).name

    def _states(self, source):
        tokenizer = AutoTokenizer.from_pretrained(self._home(source))
        texts = [torch.tensor([tokenizer.encode(text)]) for text in reports(24, seed=99)[0]]
        states = [self._encoder(source)(ids)[0][0] for ids in texts]
        torch.manual_seed(1)
        return states

    def bertscore(self, source="roberta-large"):
        if not (self._home(source) / "model.safetensors").exists():
            self._encoder(source).save_pretrained(self._home(source))
        return f"bertscore:model={self._home(source)}"

    def comet(self, name="comet", source=XLM_R, **changes):
        if not (self.folder / name).exists():
            model = self._encoder(source)
            torch.manual_seed(1)
            _comet(self.folder / name, model, self._home(source), self._size, changes)
        return f"comet:model={self.folder / name}"

    def cometkiwi(self):
        settings = {"sent_layer": "mix", "input_segments": ["mt", "src"], "layer_transformation": "sparsemax_patch"}
        return self.comet("cometkiwi", class_identifier="unified_metric", **settings)

    def chexbert(self):
        if not (self.folder / "chexbert.pth").exists():
            _chexbert(self.folder, self._encoder(BERT), torch.stack([state[0] for state in self._states(BERT)]))
        return f"chexbert:model={self.folder / 'chexbert.pth'},encoder={self._home(BERT)}"

    def radgraph(self, variant="radgraph-xl"):
        source = MODERN_BERT if variant.startswith("modern") else BERT
        if not (self.folder / variant).exists():
            model = self._encoder(source)
            _radgraph(self.folder / variant, model, self._home(source), [state[1:-1] for state in self._states(source)])
        return f"radgraph:model={self.folder / variant}.tar.gz"

    def radcliq(self):
        self.chexbert(), self.radgraph("radgraph")
        files = f"radgraph={self.folder / 'radgraph.tar.gz'},chexbert={self.folder / 'chexbert.pth'}"
        return f"radcliq:{files},chexbert_encoder={self._home(BERT)}"
