"""COMET as unbabel-comet's Python API computes it: reference-based, reference-free and joint models."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import column_of, matrix_of, scalar_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric, OfficialScorer, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.annotated import annotated
from scorefleet.metrics.neural.base import NeuralMetric, device_of, official_has_gpu
from scorefleet.models.annotation_columns import flags_of
from scorefleet.models.annotator import Annotator
from scorefleet.models.comet_settings import Settings, find_checkpoint, lacks_softmax_patch, read_settings
from scorefleet.models.files import find_encoder
from scorefleet_kernels.lexical.texts import Texts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comet(NeuralMetric, MeanMetric):
    """The mean of unbabel-comet's scores, for COMET, COMET-QE, CometKiwi and UniTE checkpoints."""

    name = "comet"

    model: str = "Unbabel/wmt22-comet-da"
    encoder: str | None = None
    source: Literal["column", "reference", "empty"] | None = None
    settings: Settings | None = field(default=None, repr=False, metadata={"internal": True})
    patched: bool = field(default=False, repr=False, metadata={"internal": True})
    """Whether the checkpoint's hash has overruled its hparams.yaml."""

    @property
    def reads_sources(self) -> bool:
        return self.source == "column"

    @property
    def reads_references(self) -> bool:
        return self.source == "reference" or (self.settings is not None and "ref" in self.settings.input_segments)

    @property
    def encodes_pairs(self) -> bool:
        return self.settings is not None and self.settings.joint

    @property
    def annotators(self) -> tuple[Annotator, ...]:
        if self.settings is None or self.encodes_pairs:
            return ()
        from scorefleet.models.comet import CometAnnotator

        return (CometAnnotator(self.files, str(self.precision), self.settings),)

    def identity(self) -> dict[str, object]:
        return super().identity() | ({"layer_transformation": "softmax"} if self.patched else {})

    def check(self, corpus: Corpus) -> None:
        if self.source is None and corpus.sources is None and corpus.has_references:
            log.warning("comet: there are no sources, so each reference serves as one. comet:source= pins the choice.")

    def resolve(self, context: Context) -> Self:
        checkpoint = find_checkpoint(self.model)
        settings = read_settings(checkpoint)
        patched = lacks_softmax_patch(checkpoint)
        if patched:
            log.warning("comet: this is CometKiwi with an older hparams.yaml. It runs with softmax, as it was trained.")
            settings = settings._replace(layer_transformation="softmax")
        config = find_encoder(self.encoder or settings.pretrained_model, self.option("encoder"))
        tokenizer = config
        if settings.encoder_model == "MiniLM" and not self.encoder:
            tokenizer = find_encoder("xlm-roberta-base", self.option("encoder"))
        return replace(
            self,
            files=(checkpoint, config, tokenizer),
            settings=settings,
            patched=patched,
            source=self.source or ("column" if context.has_sources else "reference"),
            precision=self.precision_in(context),
        )

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        assert self.settings
        if not self.reads_references:  # One pair a row is enough.
            batch = replace(batch, references=batch.references[batch.bounds[:-1]], bounds=np.arange(len(batch) + 1))
        batch, sources = self._with_sources(batch)
        others = {"src": sources, "ref": batch.references}
        read = [texts for segment, texts in others.items() if segment in self.settings.input_segments]
        scores, truncated = self._pair_scores(batch, np.stack([batch.pair_predictions, *read]))
        means = batch.by_row(np.add, scores) / np.diff(batch.bounds)
        return np.column_stack([means, batch.by_row(np.maximum, truncated)])

    def _with_sources(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        """Each pair's source, and a batch that has it among its texts."""
        if self.source == "reference":
            return batch, batch.references
        if self.source == "column":
            assert batch.sources is not None
            return batch, batch.by_pair(batch.sources)
        empty = pc.index(batch.texts, scalar_of("")).as_py()
        if empty < 0:
            empty = len(batch.texts)
            batch = batch.with_texts(pa.concat_arrays([batch.texts, column_of(Texts.of_strings([""]))]))
        return batch, np.full_like(batch.references, empty)

    def _pair_scores(self, batch: Batch, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With whether each pair was cut. `segments` has the predictions, then any sources, then any references."""
        from scorefleet.models.comet import CometEncoder, CometHead
        from scorefleet.models.comet_joint import joint_scores

        device = device_of(batch)
        checkpoint, config, _ = self.files
        head = device.loaded(CometHead, checkpoint, config, self.settings)
        if self.encodes_pairs:
            encoder = device.loaded(CometEncoder, *self.files, self.settings, self.precision)
            return joint_scores(encoder, head, batch.texts, segments, device, batch.advance)
        found = annotated(batch, self.annotators[0], kept=segments[1:])
        rows = found.rows[segments]
        return head.compare(matrix_of(found.table["vector"]), rows), flags_of(found.table["truncated"])[rows].any(0)

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        import torch
        import yaml
        from comet.models import str2model

        # As its own `load_from_checkpoint`, which has no way to name the encoder's folder.
        checkpoint = Path(options["checkpoint"])
        hparams = yaml.load((checkpoint.parents[1] / "hparams.yaml").read_bytes(), yaml.BaseLoader)
        changes = {"load_pretrained_weights": False, "pretrained_model": options["encoder"]}
        if options["patched"] or hparams.get("layer_transformation") == "sparsemax_patch":
            changes["layer_transformation"] = "softmax"
        kind = str2model[hparams["class_identifier"]]
        model = kind.load_from_checkpoint(checkpoint, torch.device("cpu"), strict=False, **changes)
        if options.get("half"):  # The benchmarks' tuned peer.
            model = model.half()
        settings = {"gpus": int(official_has_gpu(options)), "progress_bar": False, "num_workers": 0}

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
            def source(row: int, reference: str) -> str:
                if options["source"] == "column":
                    return sources[row]
                return reference if options["source"] == "reference" else ""

            samples = [
                {"src": source(row, reference), "mt": predictions[row], "ref": reference}
                for row, texts in enumerate(references)
                for reference in texts
            ]
            scores = iter(model.predict(samples, options.get("batch_size", 16), **settings).scores)
            return {"comet": [sum(next(scores) for _ in texts) / len(texts) for texts in references]}

        return score

    def official_options(self) -> dict[str, Any]:
        checkpoint, config, _ = self.files
        paths = {"checkpoint": str(checkpoint.path), "encoder": str(config.folder)}
        return paths | {"source": self.source, "patched": self.patched}

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(self.rounding_limit(3e-3, 1e-5))
