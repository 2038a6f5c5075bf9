"""What `--by` and `--group` name: a column of the metadata or of the references, or a CheXbert label."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, mask_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank
from scorefleet.inputs.metadata import Metadata
from scorefleet.inputs.names import kind_of, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName, by_numbers
from scorefleet.inputs.reload import NoColumn, id_name, reference_column, reference_texts
from scorefleet.report.question import NotComparable
from scorefleet.storage.manifest import TestSet
from scorefleet.storage.run_dir import RunDir

_MOST_SLICES = 100
_LONGEST_SLICE_NAME = 40
_SENTENCE = re.compile(r"[^\W\d_]{4}[.!?。]\s*$")
_WORDS_OF_A_PHRASE = 3


class RowLabels:
    def __init__(self, run: RunDir, test_set: TestSet, baseline: str, metadata: PathName | None) -> None:
        self._run = run
        self._entry = test_set.systems[baseline]
        self._alike = [entry for entry in test_set.systems.values() if entry.references == self._entry.references]
        self._given_metadata = metadata
        self._options = ReadOptions(**self._entry.inputs.get("options", {}))

    @cached_property
    def ids(self) -> pa.Array:
        return self._run.tables.ids(self._entry)

    def groups(self, name: str) -> pa.Array:
        column = self._column(name)
        unknown = blank(column)
        if unknown.any():
            raise InputError(f"Row {unknown.argmax() + 1} of the references has no {name}. Give every row one.")
        return column

    def slices(self, name: str) -> dict[str | None, np.ndarray]:
        """The rows of each value. The values are shown, so a column of reports must not pass for one of sites."""
        texts = (self._options.reference_column, self._options.prediction_column, self._options.source_column)
        if kind_of(name) not in (None, "id", "split", "source") or any(matching([name], text) for text in texts):
            raise _holds_text(name)
        if re.fullmatch(r"(ab)?normal|chexbert-.*", name) and not self._has_column(name):
            return self._finding_slices(name)
        column = self._column(name)
        values = column.unique()
        if len(values) > _MOST_SLICES or pc.max(pc.utf8_length(values)).as_py() > _LONGEST_SLICE_NAME:
            limits = f"at most {_MOST_SLICES} values of up to {_LONGEST_SLICE_NAME} characters"
            raise InputError(f"--by takes a column of {limits}, and {name} is not one. Add a coarser column.")
        members = {value.as_py(): np.flatnonzero(mask_of(pc.equal(column, value))) for value in values}
        if any(_SENTENCE.search(value) or self._quotes_reports(value, rows) for value, rows in members.items()):
            raise _holds_text(name)
        return {value: members[value] for value in sorted(members, key=by_numbers)}

    def _has_column(self, name: str) -> bool:
        """References that cannot be read again have none."""
        if self._metadata and self._metadata.has(name):
            return True
        try:
            reference_column(self._entry.inputs, name)
        except InputError:
            return False
        return True

    def _column(self, name: str) -> pa.Array:
        if self._metadata and self._metadata.has(name):
            return self._metadata.column(name, self.ids)
        try:
            return reference_column(self._entry.inputs, name)
        except InputError as error:
            more = "--metadata FILE adds columns by id."
            if self._metadata:
                more = f"{self._metadata.name} has no {name}, only {self._metadata.names}."
            raise (NotComparable if isinstance(error, NoColumn) else InputError)(f"{error} {more}") from None

    @cached_property
    def _metadata(self) -> Metadata | None:
        recorded = [entry.inputs.get("options", {}).get("metadata") for entry in reversed(self._alike)]
        path = next(filter(None, [self._given_metadata, *recorded]), None)
        return Metadata(path, self._options, id_name(self._entry.inputs)) if path else None

    def _quotes_reports(self, value: str, rows: np.ndarray) -> bool:
        """Whether it is a phrase that most of its rows' references have."""
        if len(value.split()) < _WORDS_OF_A_PHRASE:
            return False
        references = self._references.take(arrow_of(rows)).flatten()
        has_it = mask_of(pc.match_substring(references, value.strip(), ignore_case=True))
        return 2 * int(has_it.sum()) > len(rows)

    @cached_property
    def _references(self) -> pa.LargeListArray:
        try:
            return reference_texts(self._entry.inputs)
        except InputError as error:
            reason = f"A slice's name of {_WORDS_OF_A_PHRASE} words is shown only if the references do not have it."
            raise InputError(f"{reason} {error}") from None

    def _finding_slices(self, name: str) -> dict[str | None, np.ndarray]:
        from scorefleet.report import findings

        having = [(entry, metric) for entry in (self._entry, *self._alike) for metric in findings.chexbert_of(entry)]
        if not having:
            raise NotComparable(f"--by {name} needs the references' CheXbert labels. Score a system with -m chexbert.")
        finding = name.removeprefix("chexbert-").removesuffix("-reference")
        if finding in ("normal", "abnormal"):
            finding = findings.NO_FINDING
        if finding not in findings.FINDINGS:
            raise InputError(f"CheXbert has no finding {finding}. It has {', '.join(findings.FINDINGS)}.")
        has_it = findings.present(self._run, *having[0], "reference", [finding])[:, 0]
        words = finding.replace("-", " ")
        with_it, without = ("normal", "abnormal") if finding == findings.NO_FINDING else (words, f"no {words}")
        members: dict[str | None, np.ndarray] = {with_it: np.flatnonzero(has_it), without: np.flatnonzero(~has_it)}
        return {value: rows for value, rows in members.items() if len(rows)}


def _holds_text(name: str) -> InputError:
    return InputError(f"{name} holds the texts themselves, and --by shows its values. Name a column such as the site.")
