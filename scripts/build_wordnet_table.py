"""Builds nltk-meteor's table of synonyms from nltk's copy of WordNet 3.0.

    NLTK_DATA=FOLDER python scripts/build_wordnet_table.py

The table holds nltk's own answer for every string that has one, inflected forms included, so that scoring needs
neither WordNet nor its morphology.
"""

import pyarrow as pa
import pyarrow.parquet as pq
from nltk.corpus import wordnet

from scorefleet.columns import TEXT
from scorefleet.text.wordnet import TABLE

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}


def known_forms() -> set[str]:
    """All that nltk can take back to a lemma: the lemmas, the irregular forms, and each suffix rule run backwards."""
    forms = set()
    for part, name in PARTS_OF_SPEECH.items():
        with wordnet.open(f"{name}.exc") as file:
            forms.update(line.split()[0] for line in file)
        rules = [("", ""), *wordnet.MORPHOLOGICAL_SUBSTITUTIONS[part]]
        for lemma in wordnet.all_lemma_names(part):
            forms.update(lemma.removesuffix(base) + ending for ending, base in rules if lemma.endswith(base))
    return forms


def synonyms_of(form: str) -> list[str]:
    """Those that METEOR can match: it leaves out phrases, and compares with words in lower case."""
    names = {name for synset in wordnet.synsets(form) for name in synset.lemma_names()}
    return sorted(name for name in names - {form} if "_" not in name and name == name.lower())


def main() -> None:
    if wordnet.get_version() != "3.0":
        raise SystemExit(f"nltk found WordNet {wordnet.get_version()}. Point NLTK_DATA at version 3.0.")
    synonyms = {form: synonyms_of(form) for form in sorted(known_forms())}
    rows = {form: " ".join(found) for form, found in synonyms.items() if found}
    pq.write_table(
        pa.table({"form": pa.array(rows, TEXT), "synonyms": pa.array(rows.values(), TEXT)}),
        TABLE,
        compression="zstd",
        compression_level=19,
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
        data_page_size=1 << 26,
        max_rows_per_page=len(rows),
    )
    print(f"Wrote {len(rows):,} forms to {TABLE}")


if __name__ == "__main__":
    main()
