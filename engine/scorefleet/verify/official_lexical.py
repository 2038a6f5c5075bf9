"""The official lexical packages behind one calling convention.

Each function is named after a metric. It takes the metric's options, and all the references if the metric is fitted.
It returns a function of predictions, each row's references and sources, which gives a list for each per-row column.
"""

import shutil
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Options = dict[str, Any]
Scorer = Callable[[list[str], list[list[str]], Any], dict[str, list[Any]]]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


def _by_row(score: Callable[[str, list[str]], dict[str, float]]) -> Scorer:
    def columns(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        rows = list(map(score, predictions, references))
        return {name: [row[name] for row in rows] for name in rows[0]}

    return columns


def _words(options: Options) -> Callable[[str], list[str]]:
    """The tokens for a package that has no tokeniser of its own."""

    def split(text: str) -> list[str]:
        if (name := options["tokenize"]) in ("whitespace", "space"):
            return text.split(" " if name == "space" else None)
        if name == "nltk":
            from nltk import word_tokenize

            return word_tokenize(text)
        if name == "unicode":
            import regex

            return regex.findall(r"[\p{L}\p{M}\p{N}]+", regex.sub(f"[{_UNSPACED}]", r" \g<0> ", text))
        from sacrebleu import BLEU

        return BLEU(tokenize=name).tokenizer(text.rstrip()).split()

    return lambda text: split(text.lower() if options.get("lowercase", True) else text)


def _sacrebleu(kind: str, name: str) -> Callable[[Options, Any], Scorer]:
    def start(options: Options, all_references: Any) -> Scorer:
        import sacrebleu

        metric = getattr(sacrebleu, kind)(**options)
        return _by_row(lambda ours, theirs: {name: metric.sentence_score(ours, theirs).score})

    return start


bleu, sentence_bleu = _sacrebleu("BLEU", "bleu"), _sacrebleu("BLEU", "sentence-bleu")
chrf, ter = _sacrebleu("CHRF", "chrf"), _sacrebleu("TER", "ter")


def nltk_bleu(options: Options, all_references: Any) -> Scorer:
    from nltk.translate import bleu_score

    words, smooth = _words(options), getattr(bleu_score.SmoothingFunction(), f"method{options['smoothing']}")
    weights = [(1 / order,) * order + (0,) * (4 - order) for order in range(1, 5)]

    def score(ours: str, theirs: list[str]) -> dict[str, Any]:
        try:
            values = bleu_score.sentence_bleu(list(map(words, theirs)), words(ours), weights, smooth)
        except AssertionError:  # Smoothing method 6 has no answer for a row without a matching trigram.
            values = [None] * 4
        return {f"nltk-bleu-{order}": value for order, value in enumerate(values, 1)}

    return _by_row(score)


def nltk_meteor(options: Options, all_references: Any) -> Scorer:
    from nltk.translate.meteor_score import meteor_score

    words, settings = _words(options), {name: options[name] for name in ("alpha", "beta", "gamma")}
    return _by_row(
        lambda ours, theirs: {"nltk-meteor": meteor_score(list(map(words, theirs)), words(ours), **settings)}
    )


def rouge(options: Options, all_references: Any) -> Scorer:
    from nltk.stem.porter import PorterStemmer
    from rouge_score.rouge_scorer import RougeScorer

    words, stem = _words(options), PorterStemmer().stem

    def tokenize(text: str) -> list[str]:
        return [stem(word) if options["stem"] and len(word) > 3 else word for word in words(text)]

    kinds = ["rouge1", "rouge2", "rougeL"] + ["rougeLsum"] * options["lsum"]
    tokenizer = None if options["tokenize"] == "ascii" else SimpleNamespace(tokenize=tokenize)
    scorer = RougeScorer(kinds, options["stem"], tokenizer=tokenizer)
    return _by_row(
        lambda ours, theirs: {
            f"rouge-{kind[5:].lower()}{part}": value
            for kind, values in scorer.score_multi(theirs, ours).items()
            for part, value in zip(("-precision", "-recall", ""), values, strict=True)
        }
    )


def _coco_rows(prepare: Callable[[str], str], predictions: list[str], references: list[list[str]]) -> Any:
    theirs = {row: list(map(prepare, texts)) for row, texts in enumerate(references)}
    return theirs, {row: [prepare(text)] for row, text in enumerate(predictions)}


def _spaced(options: Options) -> Callable[[str], str]:
    return lambda text: " ".join(_words(options)(text))


def coco_bleu(options: Options, all_references: Any) -> Scorer:
    from pycocoevalcap.bleu.bleu import Bleu

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        _, columns = Bleu().compute_score(*_coco_rows(_spaced(options), predictions, references), verbose=0)
        return {f"coco-bleu-{order}": column for order, column in enumerate(columns, 1)}

    return score


def coco_rouge(options: Options, all_references: Any) -> Scorer:
    from pycocoevalcap.rouge.rouge import Rouge

    spaced = _spaced(options)
    return _by_row(lambda ours, theirs: {"coco-rouge-l": Rouge().calc_score([spaced(ours)], list(map(spaced, theirs)))})


def coco_meteor(options: Options, all_references: Any) -> Scorer:
    from pycocoevalcap.meteor.meteor import Meteor

    if not shutil.which("java"):
        raise ImportError(name="Java")
    jar = Meteor()

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        # A line break, or the separator of its fields, would hang the pipe to the jar.
        safe = [[text.replace("|", " | ") for text in row] for row in references]
        rows = _coco_rows(lambda text: text.replace("\n", " ").replace("\r", " "), predictions, safe)
        return {"coco-meteor": jar.compute_score(*rows)[1]}

    return score


def cider(options: Options, all_references: list[list[str]]) -> Scorer:
    from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test

    spaced, scorer = _spaced(options), CiderScorer()
    for row in all_references:  # A row at a time, so that only the frequencies are held.
        scorer.crefs = [cook_refs(list(map(spaced, row)))]
        scorer.compute_doc_freq()

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        # It takes the number of rows from `crefs`, and scores as many as `ctest` has.
        scorer.ctest = [cook_test(spaced(text)) for text in predictions]
        scorer.crefs = [cook_refs(list(map(spaced, row))) for row in references]
        scorer.crefs += [None] * (len(all_references) - len(references))
        return {"cider": scorer.compute_cider()}

    return score
