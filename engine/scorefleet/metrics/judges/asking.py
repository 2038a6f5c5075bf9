"""Puts pairs to a judge's model. Each answer is given as it comes, and None is given while there is none."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from scorefleet.metrics import plugins
from scorefleet.metrics.judges.base import Judge
from scorefleet.models.llm.answers import Answer

if TYPE_CHECKING:
    from scorefleet.models.device import Device
    from scorefleet.models.llm.generation import Rules
    from scorefleet.models.llm.server import Body
    from scorefleet.models.llm.vocabulary import Vocabulary

Answers = Generator[tuple[int, Answer] | None, None, None]


class Pair(NamedTuple):
    reference: str
    prediction: str


def ask_servers(judge: Judge, pairs: Sequence[Pair]) -> Answers:
    def request(pair: Pair) -> "Body | None":
        with plugins.redacted(judge):
            return judge.request(*pair)

    with closing(judge.servers()) as servers:
        yield from servers.answers(map(request, pairs))


def ask_embedded(judge: Judge, pairs: Sequence[Pair], device: "Device", to_the_end: bool = False) -> Answers:
    """An answer stops where its score is settled, unless its words are wanted `to_the_end`."""
    from scorefleet.models.llm import generation
    from scorefleet.models.llm.vocabulary import vocabulary_of

    (files,) = judge.files
    vocabulary = vocabulary_of(files)
    with plugins.redacted(judge):
        rules = _rules(judge, vocabulary, to_the_end)
        prompts = [judge.prompt_ids(*pair, vocabulary) for pair in pairs]
    generator = device.loaded(generation.Generator, files, judge.precision, alone=True)
    try:
        with closing(generator.generate(prompts, rules)) as completions:
            for done in completions:
                yield done and (done.place, Answer(vocabulary.decode(done.tokens), done.ending))
    finally:
        generator.release()


def _rules(judge: Judge, vocabulary: "Vocabulary", to_the_end: bool) -> "Rules":
    from scorefleet.models.llm.generation import Rules, common_length

    def is_settled(answer: list[int], new: int) -> bool:
        if to_the_end or not judge.settled_by or judge.settled_by not in vocabulary.decode(answer[-new:]):
            return False
        return judge.is_settled(vocabulary.decode(answer))

    one, other = [judge.prompt_ids(text, text, vocabulary) for text in ("a", "The")]
    return Rules(
        prefix=one[: common_length(one, other)],
        layout=vocabulary.encode(judge.layout),
        ends=judge.end_ids(vocabulary),
        is_settled=is_settled,
        usual_answer=judge.usual_answer,
        longest_answer=judge.longest_answer,
        longest_row=judge.longest_row,
    )
