"""The table of metric names."""

import difflib
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from scorefleet.errors import InputError

if TYPE_CHECKING:
    from scorefleet.metrics.base import Metric

DEFAULT_METRICS = ("bleu", "rouge", "chrf")

# A metric's module is imported only when it is asked for.
METRICS = {
    "bleu": "scorefleet.metrics.lexical.bleu:Bleu",
    "sentence-bleu": "scorefleet.metrics.lexical.bleu:SentenceBleu",
    "nltk-bleu": "scorefleet.metrics.lexical.nltk_bleu:NltkBleu",
    "coco-bleu": "scorefleet.metrics.lexical.coco_bleu:CocoBleu",
    "rouge": "scorefleet.metrics.lexical.rouge:Rouge",
    "coco-rouge": "scorefleet.metrics.lexical.coco_rouge:CocoRouge",
    "chrf": "scorefleet.metrics.lexical.chrf:Chrf",
    "ter": "scorefleet.metrics.lexical.ter:Ter",
    "cider": "scorefleet.metrics.lexical.cider:Cider",
    "nltk-meteor": "scorefleet.metrics.lexical.nltk_meteor:NltkMeteor",
    "coco-meteor": "scorefleet.metrics.lexical.coco_meteor:CocoMeteor",
    "bertscore": "scorefleet.metrics.neural.bertscore:BertScore",
    "comet": "scorefleet.metrics.neural.comet:Comet",
    "chexbert": "scorefleet.metrics.clinical.chexbert:Chexbert",
    "radgraph": "scorefleet.metrics.clinical.radgraph:RadGraph",
    "radcliq": "scorefleet.metrics.clinical.radcliq:RadCliQ",
    "ratescore": "scorefleet.metrics.clinical.ratescore:RaTEScore",
    "srr-bert": "scorefleet.metrics.clinical.srr_bert:SrrBert",
    "radbert-ct": "scorefleet.metrics.clinical.radbert_ct:RadbertCt",
    "temporal": "scorefleet.metrics.clinical.temporal:Temporal",
    "green": "scorefleet.metrics.judges.green:Green",
    "crimson": "scorefleet.metrics.judges.crimson:Crimson",
}


def metric_class(name: str) -> "type[Metric]":
    if name == "meteor":
        raise InputError(
            "METEOR has two definitions, and one gives about twice the other. Use coco-meteor (METEOR 1.5) to match "
            "radiology and captioning papers, or nltk-meteor to match nltk and Hugging Face's evaluate."
        )
    if not (place := METRICS.get(name) or all_metrics().get(name)):
        close = difflib.get_close_matches(name.lower(), all_metrics(), 1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"There is no metric {name!r}.{guess} The metrics are {', '.join(all_metrics())}.")
    if name in METRICS:
        return resolve_name(place)
    from scorefleet.metrics.plugins import load_class

    return load_class(name, place)


def all_metrics() -> dict[str, str]:
    """Ours, and those that installed packages offer under the entry point `scorefleet.metrics`."""
    from importlib.metadata import entry_points

    return METRICS | {
        entry.name: entry.value for entry in entry_points(group="scorefleet.metrics") if entry.name not in METRICS
    }
