"""Other kinds of predictions and references: made up, and from public data sets where those are at hand."""

import gzip
import json
import random
import re
from itertools import accumulate
from pathlib import Path

from fixtures.reports import DATA, WORDS, reports


def _zipf_pairs(rows, words, length, gap, references=1):
    """Texts of words with Zipf's frequencies. A row's texts are edits of one text."""
    rng, weights = random.Random(0), list(accumulate(1 / (rank + 2) for rank in range(len(words))))

    def row():
        base = rng.choices(words, cum_weights=weights, k=rng.randint(length // 2, 3 * length // 2))
        for _ in range(1 + references):
            others = rng.choices(words, cum_weights=weights, k=len(base))
            yield gap.join(
                a if rng.random() < 0.75 else b for a, b in zip(base, others, strict=True) if rng.random() < 0.95
            )

    made = [list(row()) for _ in range(rows)]
    return [texts[0] for texts in made], [texts[1:] if references > 1 else texts[1] for texts in made]


def made_up():
    rng = random.Random(1)
    latin = [
        "".join(rng.choices("eeeennniisrratdhulcgmobwfkzäöüß", k=rng.randint(2, 4 + n.bit_length())))
        for n in range(30000)
    ]
    latin = [word.capitalize() + "," * (n % 9 == 0) if n % 3 == 0 else word for n, word in enumerate(latin)]
    han = [chr(0x4E00 + n) if n % 40 else "，" for n in range(4000)]

    def looping():
        references, _ = reports(64)
        return [f"{text.partition('.')[0][:20]} {n} . " * 2000 for n, text in enumerate(references)], references

    def repeated():
        references, (predictions,) = reports(40000)
        return predictions[:4] * 10000, references

    return {
        "made-up German": _zipf_pairs(40000, latin, 16, " "),
        "made-up Chinese": _zipf_pairs(20000, han, 35, ""),
        "made-up four-reference captions": _zipf_pairs(20000, WORDS, 11, " ", references=4),
        "made-up 2,000-word documents": _zipf_pairs(200, latin, 2000, " "),
        "looping outputs": looping(),
        "repeated predictions": repeated(),
    }


def public():
    if not DATA:
        return {}

    def lines(name):
        return Path(DATA, name).read_text().removesuffix("\n").split("\n")

    def wmt(language):
        return [lines(f"wmt22/generaltest2022.en-{language}.{side}.{language}") for side in ("hyp.Online-W", "ref.A")]

    with gzip.open(Path(DATA, "coco_thumb.jsonl.gz"), "rt") as file:
        captions = {record["id"]: record for record in map(json.loads, file)}.values()
    summaries = [[re.sub("</?t>", "", text) for text in lines(f"realsumm/{side}.txt")] for side in ("out", "ref")]
    return {
        "WMT22 German": wmt("de"),
        "WMT22 Chinese": wmt("zh"),
        "THumB captions": [[record[side] for record in captions] for side in ("prediction", "references")],
        "REALSumm summaries": summaries,
    }
