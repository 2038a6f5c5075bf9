"""The steps that `--clean` or a preset puts texts through before they are scored."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, bounds_of, column_of, lowercased
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import build, lists_of, spans
from scorefleet.inputs.corpus import Corpus
from scorefleet.text import marks
from scorefleet.text.markup import suspects
from scorefleet.text.tagging import Tagger
from scorefleet_kernels.lexical.splitters import SPACES
from scorefleet_kernels.lexical.texts import Texts

Step = Callable[[pa.Array], pa.Array]
Cleaning = tuple[str, ...]
"""The names of steps, in order."""

log = logging.getLogger(__name__)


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


def _r2gen_for(corpus: Corpus) -> tuple[Step, Step]:
    references = corpus.references.flatten()
    raw = pc.match_substring_regex(references, r"[A-Z]|[a-z]\.(?: |$)")
    if 2 * raw.true_count > len(references):
        log.warning(
            "These references are raw. Papers score against those that R2Gen's code has cleaned and cut short, and so "
            "get other numbers. `scorefleet prepare r2gen ANNOTATION_JSON -o DIR` writes them."
        )
    return r2gen, r2gen


def _where_marked(rewrite: Callable[[str], str]) -> Step:
    def step(texts: pa.Array) -> pa.Array:
        suspect = suspects(texts)
        if suspect is None:
            return texts
        mask = arrow_of(suspect)
        rewritten = Texts.of_strings(map(rewrite, texts.filter(mask).to_pylist()))
        return pc.replace_with_mask(texts, mask, column_of(rewritten))

    return step


NONE = "none"
# In the order in which they run: an escape may hide a tag, and a thought may hold marks of any kind.
MARKUP_STEPS = {
    "bpe": marks.without_subwords,
    "reasoning": marks.without_reasoning,
    "tags": marks.without_tags,
    "sentence-marks": marks.without_sentence_marks,
}
# Each gives what is done to a corpus's predictions, and what to its references.
STEPS = {
    **{name: _on_both_sides(_where_marked(rewrite)) for name, rewrite in MARKUP_STEPS.items()},
    "lowercase": _on_both_sides(lowercased),
    "collapse-spaces": _on_both_sides(collapse_spaces),
    "r2gen": _r2gen_for,
    "iu-rr": lambda corpus: (Tagger.of_references(corpus).tag, None),
}


def parse_steps(names: Sequence[str]) -> tuple[str, ...]:
    """The steps that the user named, each once. Those for markup come first, while its marks are still whole."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in (*STEPS, NONE):
            raise InputError(f"There is no cleaning step {name!r}. The steps are: {', '.join(STEPS)}, or {NONE}.")
    if NONE in names and set(names) != {NONE}:
        raise InputError(f"--clean {NONE} scores the texts as they are, so it goes with no other step.")
    first = [name for name in MARKUP_STEPS if name in names]
    return tuple(name for name in dict.fromkeys([*first, *names]) if name != NONE)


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


def cleaned_views(corpus: Corpus, cleanings: Iterable[Cleaning]) -> dict[Cleaning, Corpus]:
    """The corpus after each of these. Each starts with the steps of the shorter ones, which are not done again."""
    views = {}
    for cleaning in sorted(cleanings, key=len):
        corpus = views[cleaning] = clean(corpus, cleaning[len(corpus.cleaning) :])
    return views
