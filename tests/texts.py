"""Texts for property tests: few words, so that they match, and every kind of character that tokenisers treat apart."""

import random

from hypothesis import strategies as st

PIECES = [
    *"the lungs are clear no No effusion effusions normal running runs a I".split(),
    *"0 1 25 3.5 1,000 . , .. ... - -- ' \" ( ) / % $ : ; ! ? _ & < >".split(),
    *["&amp;", "&quot;", "&lt;", "&gt;", "&amp;lt;", "<skipped>", "-\n", "|||", "\0"],
    *["cardiomediastinal", "cardiomediastinum", "cardiomediastinals", "abcdefghijklmnop", "abcdefgh"],
    *[
        "é",
        "É",
        "ß",
        "ẞ",
        "İ",
        "\u212a",
        "ΟΔΟΣ",
        "Σ",
        "лёгкие",
        "Ж",
        "肺",
        "清晰",
        "。",
        "🫁",
        "𐐀",
        "e\u0301",
        "²",
        "٣",
    ],
    *["\ufeff", "\u200b", "\n", "\r", "\t", "\xa0", "\x1c", "\x85", "\u2028", "\u3000", "  "],
]

text = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", " ", ""])), max_size=14).map(
    lambda parts: "".join(piece + gap for piece, gap in parts)
)


def corpus(seed, rows=200, longest=30, most_references=3, pieces=PIECES):
    """Predictions, and a ragged list of references for each. They are edits of one text, so that they overlap."""
    rng = random.Random(seed)

    def edit(parts):
        keep = rng.choice([0.3, 0.8, 0.95, 1])
        parts = [part if rng.random() < keep else rng.choice([*pieces, "", ""]) + " " for part in parts]
        cut = rng.randrange(len(parts) + 1)
        return "".join(rng.choice([parts, parts, parts[cut:] + parts[:cut], parts[cut:], parts + parts[cut:]]))

    predictions, references = [], []
    for _ in range(rows):
        few = rng.sample(pieces, rng.randint(2, len(pieces)))
        parts = [rng.choice(few) + rng.choice([" ", " ", " ", ""]) for _ in range(rng.randint(0, longest))]
        predictions.append(edit(parts))
        offered = [edit(parts) for _ in range(rng.randint(1, most_references))]
        # Among several references a blank one is an absent one, which the official packages do not know.
        references.append([reference for reference in offered if reference.strip()] or offered[:1])
    return predictions, references
