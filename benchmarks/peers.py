"""Each lexical metric's official package, and then its fastest peers, called in their quickest way.

Entering one loads it, and gives a function of the predictions and the references. A reference is a text, or a list of
the same number of texts in each row.
"""

import importlib
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path


def _lists(references):
    return references if isinstance(references[0], list) else [[text] for text in references]


def _each_pair(predictions, references):
    if isinstance(references[0], str):
        return references, predictions
    pairs = [(text, ours) for ours, row in zip(predictions, references, strict=True) for text in row]
    return [theirs for theirs, _ in pairs], [ours for _, ours in pairs]


def peer(make):
    @contextmanager
    def start(**options):
        with warnings.catch_warnings(action="ignore"):
            yield make(**options)

    return start


def sacrebleu(kind, by_sentence=False, **fixed):
    def make(**options):
        metric = getattr(importlib.import_module("sacrebleu"), kind)(**fixed, **options)
        if by_sentence:
            return lambda ours, theirs: list(map(metric.sentence_score, ours, _lists(theirs)))
        return lambda ours, theirs: metric.corpus_score(ours, list(zip(*_lists(theirs), strict=True)))

    return peer(make)


def coco(module, kind, **fixed):
    def make():
        metric = getattr(importlib.import_module(f"pycocoevalcap.{module}.{module}"), kind)()

        def score(ours, theirs):
            return metric.compute_score(dict(enumerate(_lists(theirs))), dict(enumerate(_lists(ours))), **fixed)

        return score

    return peer(make)


@peer
def ptb_jar():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    return lambda texts: PTBTokenizer().tokenize({row: [{"caption": text}] for row, text in enumerate(texts)})


def nltk(kind, tokenised=False):
    def make():
        from nltk import word_tokenize
        from nltk.translate import bleu_score, meteor_score

        split = (lambda text: word_tokenize(text.lower())) if tokenised else str.split
        options = {"smoothing_function": bleu_score.SmoothingFunction().method1} if tokenised else {}
        score = bleu_score.sentence_bleu if kind == "bleu" else meteor_score.meteor_score
        return lambda ours, theirs: [
            score(list(map(split, row)), split(text), **options) for text, row in zip(ours, _lists(theirs), strict=True)
        ]

    return peer(make)


def rouge_score(package, stem):
    def make():
        scorer = importlib.import_module(f"{package}.rouge_scorer").RougeScorer(["rouge1", "rouge2", "rougeL"], stem)
        batch = getattr(scorer, "score_batch", lambda *sides: list(map(scorer.score, *sides)))
        return lambda ours, theirs: batch(*_each_pair(ours, theirs))

    return peer(make)


@peer
def rouge_rust():
    import fast_rouge

    return lambda ours, theirs: fast_rouge.score_batch_flat(*_each_pair(ours, theirs))


@peer
def bleuscore():
    import bleuscore

    return lambda ours, theirs: bleuscore.compute(
        references=_lists(theirs), predictions=ours, max_order=4, smooth=False
    )


@peer
def fastchrf():
    import fastchrf

    return lambda ours, theirs: fastchrf.pairwise_chrf(_lists(ours), _lists(theirs))


@peer
def sacrebleu_mojo():
    import sacrebleu_mojo

    return lambda ours, theirs: sacrebleu_mojo.corpus_chrf(ours, list(map(list, zip(*_lists(theirs), strict=True))))


PEERS = {
    "bleu": {"sacrebleu": sacrebleu("BLEU", force=True), "bleuscore": bleuscore},
    "sentence-bleu": {"sacrebleu": sacrebleu("BLEU", by_sentence=True, effective_order=True)},
    "nltk-bleu": {"nltk": nltk("bleu")},
    "nltk-bleu:tokenize=nltk,lowercase=true,smoothing=1": {"nltk": nltk("bleu", tokenised=True)},
    "coco-bleu": {"pycocoevalcap": coco("bleu", "Bleu", verbose=0)},
    "rouge": {"rouge-score": rouge_score("rouge_score", False), "rouge-rust": rouge_rust},
    "rouge:stem=true": {
        "rouge-score": rouge_score("rouge_score", True),
        "rouge-score-rs": rouge_score("rouge_score_rs", True),
    },
    "coco-rouge": {"pycocoevalcap": coco("rouge", "Rouge")},
    "chrf": {"sacrebleu": sacrebleu("CHRF"), "fastchrf": fastchrf},
    "ter": {"sacrebleu": sacrebleu("TER")},
    "cider": {"pycocoevalcap": coco("cider", "Cider")},
    "nltk-meteor": {"nltk": nltk("meteor")},
    "coco-meteor": {"METEOR 1.5": coco("meteor", "Meteor")},
}
if sys.version_info >= (3, 12):  # It has no release for an older Python.
    PEERS["chrf"]["sacrebleu-mojo"] = sacrebleu_mojo


if __name__ == "__main__":  # As a user's own script would score two text files: PREDICTIONS REFERENCES [METRIC PEER]...
    sides = [Path(name).read_text().splitlines() for name in sys.argv[1:3]]
    for metric, name in zip(sys.argv[3::2], sys.argv[4::2], strict=True):
        with PEERS[metric][name]() as score:
            score(*sides)
