"""A script for RadEval's own environment. It scores a JSON file of `refs` and `hyps`, and prints one line of JSON."""

import json
import os
import sys
import time
from functools import partialmethod
from pathlib import Path
from unittest import mock

METRICS = """bleu rouge bertscore radeval_bertscore f1chexbert f1radbert_ct radgraph ratescore radgraph_radcliq radcliq
    srrbert""".split()


def main():
    import radeval
    import torch

    # In 2.2.1 its RadGraph imports the package by this name, and its CheXbert asks for CUDA even where there is none.
    sys.modules["RadEval"] = radeval
    from radeval.metrics.f1chexbert import f1chexbert

    device = "cuda" if torch.cuda.is_available() else "cpu"
    f1chexbert.F1CheXbert.__init__ = partialmethod(f1chexbert.F1CheXbert.__init__, device=device)
    from radeval.metrics.radgraph._vendor import core

    f1chexbert.CACHE_DIR = core.CACHE_DIR = os.environ["HF_HUB_CACHE"]
    evaluate = radeval.RadEval(METRICS, show_progress=False)
    began = time.perf_counter()
    scores = evaluate(**json.loads(Path(sys.argv[1]).read_bytes()))
    print(json.dumps({"scores": scores, "scoring_seconds": time.perf_counter() - began}, default=float))


if __name__ == "__main__":
    with mock.patch("nltk.download"):  # It would contact nltk's server, though the data is here.
        main()
