"""The steps that a preset can put texts through before they are scored."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import bounds_of, lowercased
from scorefleet.inputs.arrays import build, lists_of, spans
from scorefleet.inputs.corpus import Corpus
from scorefleet.text.tagging import Tagger
from scorefleet_kernels.lexical.splitters import SPACES

Step = Callable[[pa.Array], pa.Array]


def collapse_spaces(texts: pa.Array) -> pa.Array:
    others = SPACES.replace(" ", "")
    return pc.utf8_trim(pc.replace_substring_regex(texts, f"[{SPACES}]{{2,}}|[{others}]", " "), " ")


def r2gen(texts: pa.Array) -> pa.Array:
    """Lower case, with each full stop a token. A text that is already so is left as it is, to its last space."""
    lowered = lowercased(texts)
    if pc.any(pc.match_substring_regex(texts, r"[0-9]\.[0-9]")).as_py():
        # A decimal point is no full stop. It waits out the split as U+FFFF, which is not a character.
        for _ in range(2):  # Twice, for 1.2.3.
            lowered = pc.replace_substring_regex(lowered, r"([0-9])\.([0-9])", "\\1\uffff\\2")
    split = pc.replace_substring(collapse_spaces(pc.replace_substring(lowered, ".", " . ")), "\uffff", ".")
    unsplit = pc.match_substring_regex(lowered, rf"[^ ]\.|\.[^ ]|[{SPACES.replace(' ', '')}]")
    return pc.if_else(pc.or_(unsplit, pc.not_equal(lowercased(texts), texts)), split, texts)


def _on_both_sides(step: Step) -> Callable[[Corpus], tuple[Step, Step | None]]:
    return lambda corpus: (step, step)


# Each gives what is done to a corpus's predictions, and what to its references.
STEPS = {
    "lowercase": _on_both_sides(lowercased),
    "collapse-spaces": _on_both_sides(collapse_spaces),
    "r2gen": _on_both_sides(r2gen),
    "iu-rr": lambda corpus: (Tagger.of_references(corpus).tag, None),
}


def _applied(step: Step, texts: pa.Array) -> pa.Array:
    return build(step(texts[span]) for span in spans(len(texts)))


def clean(corpus: Corpus, steps: Sequence[str]) -> Corpus:
    for name in (step.partition("@")[0] for step in steps):
        for_predictions, for_references = STEPS[name](corpus)
        references = corpus.references
        if for_references:
            references = lists_of(_applied(for_references, references.flatten()), bounds_of(references))
        else:  # The references were prepared, and what was done to the predictions depends on how.
            name += f"@{Tagger.of_references(corpus).digest}"
        systems = {system: _applied(for_predictions, texts) for system, texts in corpus.systems.items()}
        corpus = replace(corpus, references=references, systems=systems, cleaning=(*corpus.cleaning, name))
    return corpus
