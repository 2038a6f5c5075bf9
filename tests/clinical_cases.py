"""What the tests of RadEval's metrics share: texts, published cases, and the way to the official packages.

RaTEScore and RadEval need environments of their own. A variable names the interpreter of each.
"""

import ast
import os
import random
from types import SimpleNamespace

import nltk
import pytest
from huggingface_hub import try_to_load_from_cache

from fixtures.reports import reports
from scorefleet.models.package_text import Release, read_text
from scorefleet.verify.asking import Case, official_columns
from texts import PIECES

RADEVAL = Release("radeval", "radeval-2.2.1.tar.gz", "a6f846420b87f600a211973455671e6b0e504ade30515d1129f5cf3d2f279633")
# For each metric, its version and a fingerprint of its statistics, and then the same of its annotator.
MORE_PINNED = {
    "ratescore": (1, 24.1631, 1, 5017.6596),
    "srr-bert": (1, 2949.0922, 1, 676.91),
    "radbert-ct": (1, 360.7668, 1, 381.5747),
}
WORDS = r"""the The No heart Lungs are is and of by clear effusion stable Dr. Mr. vs. a.m. e.g. cm 5mm 1. 2. 10. 1) 2)
    (a) 3.5 12 2019-01-02 10:30 T12 FINDINGS: IMPRESSION: Findings: **Findings:** ** *** - • · (left) "Quoted" é É ²
    中文 I A XXXX x-ray and/or 5% b.i.d. He this \n + # ___ ... — ° ٣ ) ' [x]""".split()
GAPS = [*[" "] * 14, *[". "] * 5, ".", ", ", ".\n", "\n", "\n\n", "  ", ": ", ":\n", "? ", "! ", "\t", "\xa0", "\r\n"]
GAPS += [" . ", "; ", "", " \n ", " " * 5]


def odd_texts(count, seed=0):
    """Made of what the rules look for: lists, headings, abbreviations, markup and every kind of gap."""
    rng = random.Random(seed)

    def text():
        parts = [rng.choice(PIECES if rng.random() < 0.03 else WORDS) for _ in range(rng.randint(0, 14))]
        return "".join(part + rng.choice(GAPS) for part in parts)[: rng.choice([None, -1])]

    return [text() for _ in range(count)]


def awkward_pairs(count):
    """Predictions and references: reports, odd texts, empty ones, special tokens and texts past the models' limits."""
    references, (predictions,) = reports(count)
    long = " ".join(references * 40)[:3500].replace(".", ",").lower()
    pairs = [*zip(predictions, references, strict=True), *zip(odd_texts(count), odd_texts(count, 1), strict=True)]
    pairs += [("", "No effusion."), ("Clear lungs.", ""), (" \n", "No"), (long, references[0]), (references[1],) * 2]
    pairs += [("Big [SEP] heart [CLS] and [PAD] clear lungs [MASK] are <pad> seen </s> today.", references[2])]
    return tuple(map(list, zip(*pairs, strict=True)))


def use_punkt(data, monkeypatch):
    monkeypatch.setenv("NLTK_DATA", str(data / "nltk_data"))
    monkeypatch.setattr(nltk.data, "path", [str(data / "nltk_data")])


def published(file, scope, *names):
    """The lists of these names in a class or a function of RadEval's tests, whose texts are not ours to copy."""
    tree = ast.parse(read_text(RADEVAL, f"tests/{file}"))
    (inside,) = (node for node in tree.body if getattr(node, "name", None) == scope)
    values = {node.targets[0].id: node.value for node in inside.body if hasattr(node, "targets")}
    return [ast.literal_eval(values[name]) for name in names]


def require_weights(*models):
    for model in models:
        if not any(
            isinstance(try_to_load_from_cache(model, f), str) for f in ("model.safetensors", "pytorch_model.bin")
        ):
            pytest.skip(f"{model} is not in the hub's cache")


def python_with(package):
    variable = f"SCOREFLEET_{package.upper()}_PYTHON"
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return os.environ[variable]


def ask(package, official, options, *cases):
    """For each case, which is predictions and references, the columns that a function like `Metric.official` gives."""
    metric = SimpleNamespace(official=official, official_options=lambda: options | {"device": "cpu"})
    return official_columns(metric, [Case(*case) for case in cases], [], python_with(package))
