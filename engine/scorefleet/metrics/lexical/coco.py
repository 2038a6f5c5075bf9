"""What the metrics of the COCO pipeline share."""

from dataclasses import dataclass

import pyarrow.compute as pc

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.tokenizers import WordMetric

_RAW = r"[A-Z]|[a-z][.,!?](?: |$)"
_MOST_RAW = 0.05  # Tokenised captions still have the odd "st.".
_TOKENISING_STEPS = {"r2gen", "iu-rr"}


def refuse_raw_captions(corpus: Corpus, metric: str, default: str) -> None:
    """pycocoevalcap's scorers expect tokens. On raw captions, they give a CIDEr that is a quarter too low."""
    if corpus.metadata.get("scorefleet.layout") != "coco":
        return
    if any(step.partition("@")[0] in _TOKENISING_STEPS for step in corpus.cleaning):
        return
    if pc.mean(pc.match_substring_regex(corpus.references.flatten(), _RAW)).as_py() > _MOST_RAW:
        raise InputError(
            f"{metric}: these are raw captions in COCO's layout, which the COCO pipeline tokenises before it scores. "
            f"For its numbers, give --preset coco in place of -m {metric}, or use {metric}:tokenize=ptb "
            f"(={default} keeps the default)."
        )


@dataclass(frozen=True)
class CocoMetric(WordMetric):
    def check(self, corpus: Corpus) -> None:
        super().check(corpus)
        if not self.tokenize:
            refuse_raw_captions(corpus, self.name, self.default_tokenizer)
