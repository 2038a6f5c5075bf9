"""What models and their pipelines write around the words, and how each kind is taken out of one text.

No mark that is looked for has whitespace in it, or can be made by joining what is left. So a text that has been through
a step holds none of that step's marks. Each mark starts in a way that the kernel `flag_suspects` knows.
"""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache


class _Marks:
    """Any of some patterns, in any case. They are compiled when first used, since most corpora need few."""

    def __init__(self, *patterns: str) -> None:
        self.patterns = patterns

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile("|".join(self.patterns), re.IGNORECASE)

    @cached_property
    def _angled(self) -> re.Pattern[str]:
        return _Marks(*(pattern for pattern in self.patterns if pattern.startswith("<"))).regex

    def regex_for(self, text: str) -> re.Pattern[str]:
        """Patterns that all start with one character are found several times as fast."""
        return self.regex if "[" in text or "◁" in text else self._angled

    def are_in(self, text: str) -> bool:
        return bool(self.regex_for(text).search(text))

    def split(self, text: str, maxsplit: int = 0) -> list[str]:
        return self.regex_for(text).split(text, maxsplit)


_THOUGHT = "(?:seed:)?think|thinking|thought|reasoning|reflection|scratchpad"
_OPENS_THOUGHT = _Marks(
    f"<(?:{_THOUGHT})>",
    r"<\|(?:begin_of_thought|start_thinking)\|>",
    r"<\|channel\|?>(?:analysis|commentary|thought)",  # gpt-oss's harmony, and Gemma
    "<unused94>",  # MedGemma
    r"\[think\]",
    "◁think▷",
)
_CLOSES_THOUGHT = _Marks(
    f"</(?:{_THOUGHT})>",
    r"<\|(?:end_of_thought|end_thinking)\|>",
    r"<\|channel\|>final",
    r"<channel\|>",
    "<unused95>",
    r"\[/think\]",
    "◁/think▷",
)
_OPENS_ANSWER = _Marks("<(?:final_)?answer>", r"<\|begin_of_solution\|>")
_CLOSES_ANSWER = _Marks("</(?:final_)?answer>", r"<\|end_of_solution\|>")
_THOUGHT_EDGE = _Marks(*_OPENS_THOUGHT.patterns, *_CLOSES_THOUGHT.patterns)
_REASONING = _Marks(*_THOUGHT_EDGE.patterns, *_OPENS_ANSWER.patterns, *_CLOSES_ANSWER.patterns)
# Harmony, decoded without its special tokens: "analysisWe need to...assistantfinalThe lungs are clear."
_BARE_HARMONY = re.compile("analysis.*assistantfinal", re.IGNORECASE | re.DOTALL)

_OPENS_TURN = r"<(?:\|im_start\|>|\|start\|>|start_of_turn>|\|turn>|\|start_header_id\|>|\|header_start\|>)"
_OPENS_MODEL_TURN = _Marks(_OPENS_TURN + r" ?(?:assistant|model)\b", "<[|｜]assistant[|｜]>", r"\[/inst\]")
_OPENS_OTHER_TURN = _Marks(_OPENS_TURN + r" ?(?:user|system|developer)\b", "<[|｜](?:user|system)[|｜]>", r"\[inst\]")
_OPENS_ANY_TURN = _Marks(*_OPENS_MODEL_TURN.patterns, *_OPENS_OTHER_TURN.patterns)
_CHAT_TOKEN = _Marks(
    r"<[|｜][\w▁:.-]{1,40}[|｜]?>",
    r"<\w{1,40}\|>",
    "<(?:/?s|pad|bos|eos|start_of_turn|end_of_turn|end_of_utterance)>",
    r"\[/?inst\]",
)

_SENTENCE_MARK = _Marks("<(?:/?t|q|n)>")

_NAME = r"[a-z][\w:-]{0,60}"
_CLOSING_TAG = _Marks(f"</({_NAME})>")
_TAG = _Marks(rf"""</?({_NAME})(?: +{_NAME}=(?:"[^"<>]*"|'[^'<>]*'|[\w.-]+))* ?/?>""")
_OF_ANOTHER_STEP = _Marks(*_REASONING.patterns, *_CHAT_TOKEN.patterns, *_SENTENCE_MARK.patterns)
_WORDS_IN_BRACKETS = ("unk", "start", "end")

_SUBWORD = re.compile(r"@@(?<=\S@@)(?: |$)|@-@|&apos;| ##(?<=\w ##)(?=[a-z0-9])")
_BPE_SEAM = re.compile("@@(?: |$)")
_SEAM = re.compile(_BPE_SEAM.pattern + r"|(?<=\w) (?:##(?=[a-z0-9])|(?=&apos;(?:[stmd]|re|ve|ll)\b))")
_PIECE_BOUNDARY = "▁"
_MOSES_ESCAPES = {
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&#91;": "[",
    "&#93;": "]",
    "&#124;": "|",
    "&amp;": "&",
}
_CLINGS = re.compile(r"[.,:;!?)]+(?:\s|$)")


def _joined(pieces: Iterable[str]) -> str:
    """What stood around some marks, with one space or line feed where they were, and none before punctuation."""
    parts: list[str] = []
    gap = ""
    for piece in pieces:
        words = piece.strip()
        if not words:
            gap = "\n" if "\n" in gap + piece else gap or piece
            continue
        gap += piece[: len(piece) - len(piece.lstrip())]
        if parts and (gap or not _CLINGS.match(words)):
            parts.append("\n" if "\n" in gap else " ")
        parts.append(words)
        gap = piece[len(piece.rstrip()) :]
    return "".join(parts)


def has_reasoning(text: str) -> bool:
    return _REASONING.are_in(text) or bool(_BARE_HARMONY.match(text))


def has_chat_tokens(text: str) -> bool:
    return _CHAT_TOKEN.are_in(text)


def _model_turn(text: str) -> str:
    """Less an echoed prompt, and less any turns that the model made up after its own."""
    if not _OPENS_ANY_TURN.are_in(text):
        return text
    own, *later = _OPENS_OTHER_TURN.split(text, maxsplit=1)
    if later and not "".join(_CHAT_TOKEN.split(own)).strip():
        turns = _OPENS_MODEL_TURN.split(text)
        return _OPENS_OTHER_TURN.split(turns[-1])[0] if len(turns) > 1 else ""
    return _OPENS_MODEL_TURN.split(own)[-1]


def _outside_thoughts(text: str) -> str:
    kept: list[str] = []
    start = 0
    thinking = False
    for edge in _THOUGHT_EDGE.regex_for(text).finditer(text):
        opens = bool(_OPENS_THOUGHT.regex.match(edge[0]))
        if opens and not thinking:
            kept.append(text[start : edge.start()])
        elif not thinking:  # The chat template wrote the opening tag, so all up to here is thought.
            kept.clear()
        thinking = opens
        start = edge.end()
    if not thinking:
        kept.append(text[start:])
    else:
        answer = _OPENS_ANSWER.regex.search(text, start)
        kept.append(text[answer.start() :] if answer else "")
    return _joined(kept)


def _answers(text: str) -> str:
    before, *answers = _OPENS_ANSWER.split(text)
    return _joined(_CLOSES_ANSWER.split(answer)[0] for answer in answers or [before])


def without_reasoning(text: str) -> str:
    """The model's answer alone. It is empty if the model never finished thinking."""
    if "<" in text or "[" in text or "◁" in text:
        chat = has_chat_tokens(text)
        if chat:
            text = _model_turn(text)
        if _REASONING.are_in(text):
            text = _answers(_outside_thoughts(text))
        if chat:
            text = _joined(_CHAT_TOKEN.split(text))
    harmony = _BARE_HARMONY.match(text)
    return text[harmony.end() :].strip() if harmony else text


@lru_cache(256)
def _is_of_another_step(tag: str) -> bool:
    return bool(_OF_ANOTHER_STEP.regex.match(tag))


def has_tags(text: str) -> bool:
    """A closing tag is the evidence, since `<unk>` and `<DATE>` are words, and `x <y and z> 2` is no tag."""
    return any(not _is_of_another_step(tag[0]) for tag in _CLOSING_TAG.regex.finditer(text))


def without_tags(text: str) -> str:
    """Keeps what is between the tags. `<think>` stays, or else its thoughts would pass for an answer."""
    closed = set(_CLOSING_TAG.regex.findall(text))
    pieces = []
    start = 0
    for tag in _TAG.regex.finditer(text):
        name = tag[1]
        is_word = name not in closed and (name in _WORDS_IN_BRACKETS or name.isupper())
        if not is_word and not _is_of_another_step(tag[0]):
            pieces.append(text[start : tag.start()])
            start = tag.end()
    return _joined([*pieces, text[start:]]) if pieces else text


def has_sentence_marks(text: str) -> bool:
    return _SENTENCE_MARK.are_in(text)


def without_sentence_marks(text: str) -> str:
    """A sentence a line, as ROUGE-Lsum reads them."""
    sentences = _SENTENCE_MARK.split(text)
    return "\n".join(filter(None, map(str.strip, sentences))) if len(sentences) > 1 else text


def has_subwords(text: str) -> bool:
    return text.startswith(_PIECE_BOUNDARY) or bool(_SUBWORD.search(text))


def without_subwords(text: str) -> str:
    """Joins the pieces of subword-nmt, SentencePiece and WordPiece, and undoes the escapes of Moses."""
    if text.startswith(_PIECE_BOUNDARY):
        text = text.replace(" ", "").replace(_PIECE_BOUNDARY, " ").strip()
    seam = _SEAM if "#" in text or "&" in text else _BPE_SEAM  # That is several times as quick.
    text = seam.sub("", text).replace(" @-@ ", "-")
    for escape, character in _MOSES_ESCAPES.items():
        text = text.replace(escape, character)
    return text
