"""How `verify` reaches RadEval, which is the official package of several metrics."""

import importlib
from typing import Any


def radeval_module(name: str) -> Any:
    """`radeval.metrics.NAME`. On import RadEval has nltk contact its server, even where the data is here."""
    from unittest import mock

    with mock.patch("nltk.download"):
        return importlib.import_module(f"radeval.metrics.{name}")
