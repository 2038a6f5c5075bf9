"""What the lexical metrics' `official` functions share. Like them, it runs in a Python that may lack scorefleet."""

from collections.abc import Callable, Iterable
from typing import Any

from scorefleet.metrics.base import OfficialScorer
from scorefleet.text.scripts import UNSPACED

Options = dict[str, Any]
Columns = dict[str, list[Any]]


def columns_of(rows: Iterable[dict[str, Any]]) -> Columns:
    rows = list(rows)
    return {name: [row[name] for row in rows] for name in rows[0]}


def sacrebleu_scorer(kind: str, column: str, options: Options) -> OfficialScorer:
    import sacrebleu

    metric = getattr(sacrebleu, kind)(**options)

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
        return {column: [each.score for each in map(metric.sentence_score, predictions, references)]}

    return score


def require_java() -> None:
    import shutil

    if not shutil.which("java"):
        raise ImportError(name="Java")


def ptb_lines(texts: list[str]) -> list[str]:
    """As pycocoevalcap's PTBTokenizer, but through a pipe: that one writes the texts to a file."""
    import re
    import subprocess
    from pathlib import Path

    from pycocoevalcap.tokenizer import ptbtokenizer

    require_java()
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer"]
    # A line break would shift every later row. A word between the rows keeps the jar from looking into the next.
    lines = "".join(re.sub("[\n\r\v\f\x85\u2028\u2029]", " ", text) + "\nx\n" for text in texts)
    done = subprocess.run(
        [*command, "-preserveLines", "-lowerCase"], input=lines.encode(), capture_output=True, check=True
    )
    rows = done.stdout.decode().split("\n")[: 2 * len(texts) : 2]
    return [" ".join(word for word in row.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS) for row in rows]


def _splitter(name: str) -> Callable[[str], list[str]]:
    if name == "whitespace":
        return str.split
    if name == "nltk":
        from nltk import word_tokenize

        return word_tokenize
    if name == "unicode":
        import regex

        return lambda text: regex.findall(r"[\p{L}\p{M}\p{N}]+", regex.sub(f"[{UNSPACED}]", r" \g<0> ", text))
    from sacrebleu import BLEU

    tokenizer = BLEU(tokenize=name).tokenizer
    return lambda text: tokenizer(text.rstrip()).split()


def spaced(options: Options, texts: list[str]) -> list[str]:
    """Each text with spaces between its tokens, for a package that has no tokeniser of its own."""
    if options["lowercase"]:
        texts = [text.lower() for text in texts]
    if options["tokenize"] == "space":
        return texts
    if options["tokenize"] == "ptb":
        return ptb_lines(texts)
    split = _splitter(options["tokenize"])
    return [" ".join(split(text)) for text in texts]


def spaced_rows(options: Options, rows: list[list[str]]) -> list[list[str]]:
    texts = iter(spaced(options, [text for row in rows for text in row]))
    return [[next(texts) for _ in row] for row in rows]


def on_words(options: Options, score_row: Callable[[list[list[str]], list[str]], dict[str, Any]]) -> OfficialScorer:
    """For nltk, which takes a row's references and then its prediction, as lists of words."""

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
        rows = zip(spaced_rows(options, references), spaced(options, predictions), strict=True)
        return columns_of(score_row([text.split() for text in row], prediction.split()) for row, prediction in rows)

    return score


def coco_rows(options: Options, predictions: list[str], references: list[list[str]]) -> list[dict[int, list[str]]]:
    """The two arguments of pycocoevalcap's `compute_score`."""
    sides = references, [[text] for text in predictions]
    return [dict(enumerate(spaced_rows(options, side))) for side in sides]
