"""From a batch of cells to a column of text for each role, as a plan says."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import mask_of, scalar_of
from scorefleet.inputs import arrays
from scorefleet.inputs.cells import Place, is_one_string, labels, lists_of_texts, single_texts, texts
from scorefleet.inputs.formats.reader import Cells
from scorefleet.inputs.names import SECTIONS, kind_of
from scorefleet.inputs.nested import at_path
from scorefleet.inputs.plan import Plan

_LABELS = ("id", "split", "system", "extra")


def convert(batch: Mapping[str, Cells], plan: Plan, name: str, rows_before: int) -> dict[str, pa.Array]:
    converted = {}
    for role, columns in plan.columns.items():
        places = [Place(name, role, batch[column[0]], column, rows_before) for column in columns]
        apart = role == "candidates" or (role == "reference" and plan.several_references)
        cells = [at_path(place.cells, place.column[1:], apart) for place in places]
        converted[role] = convert_role(role, cells, places, plan.keeps_blank_reference)
    return converted


def convert_role(role: str, cells: list[Cells], places: list[Place], keeps_blank_reference: bool) -> pa.Array:
    if role in _LABELS:
        return labels(cells[0], places[0])
    if role == "candidates":
        return lists_of_texts(cells[0], places[0])
    if role != "reference" and len(cells) == 1:
        return single_texts(cells[0], places[0])
    are_sections = {kind_of(place.column[-1]) for place in places[:2]}.issubset(SECTIONS)
    if are_sections and len(cells) > 1:
        cells = [arrays.joined(list(map(single_texts, cells, places)))]
    if role != "reference":
        return single_texts(cells[0], places[0])
    if keeps_blank_reference and len(places) == 1 and not are_sections:
        return arrays.without_blanks(texts(cells[0], places[0]), lambda row: is_one_string(cells[0][row]))
    return arrays.side_by_side(list(map(arrays.without_blanks, map(texts, cells, places))))


def chosen_rows(columns: dict[str, pa.Array], only: dict[str, str]) -> dict[str, pa.Array]:
    """The rows of one split or system, without the columns that said so."""
    if not only:
        return columns
    masks = [mask_of(pc.equal(columns[role], scalar_of(value))) for role, value in only.items()]
    rows = np.flatnonzero(np.logical_and.reduce(masks))
    return {role: arrays.take(column, rows) for role, column in columns.items() if role not in only}
