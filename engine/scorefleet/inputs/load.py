"""From what the user gave to a corpus."""

from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.options import ReadOptions


def _column(values: Any, kind: pa.DataType) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return values.cast(kind) if isinstance(values, pa.Array) else pa.array(values, kind)


def load_corpus(predictions: Any, references: Any, sources: Any, options: ReadOptions) -> Corpus:
    systems = predictions if isinstance(predictions, dict) else {"system": predictions}
    if isinstance(references, list) and isinstance(references[0], list):
        lists = _column(references, pa.large_list(TEXT))
    else:
        flat = _column(references, TEXT)
        lists = pa.LargeListArray.from_arrays(np.arange(len(flat) + 1), flat)
    columns = {name: _column(values, TEXT) for name, values in systems.items()}
    return Corpus(lists, columns, sources=None if sources is None else _column(sources, TEXT))
