"""A located metric as the plain options that the official packages' callers take."""

from typing import Any

from scorefleet.metrics.base import Metric


def official_options(metric: Metric) -> dict[str, Any]:
    options = dict(metric.options)
    if files := getattr(metric, "files", ()):
        # A checkpoint is named by its file, and a model or a tokenizer in transformers' format by its folder.
        options["paths"] = [str(each.folder if each.names[0] == "config.json" else each.path) for each in files]
        options["floors"] = getattr(metric, "floors", ())
        options["parts"] = [official_options(part) for part in getattr(metric, "parts", ())]
    return options
