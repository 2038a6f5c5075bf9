"""From what the user gave to a corpus."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import bounds_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of, side_by_side, spans, take
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.join import Match, match
from scorefleet.inputs.names import kind_of, matching
from scorefleet.inputs.options import ReadOptions, flag
from scorefleet.inputs.roles import SECTIONS
from scorefleet.inputs.side import Side, read_side
from scorefleet.inputs.systems import by_name, several, single

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class References:
    """What every system is joined to. Where there are no `sides`, the predictions hold the references."""

    sides: list[Side]
    source: Side | None
    joined: Side | None
    """The rows of the first side, with the references of all."""
    optional: bool = False
    """Whether sources will do in place of references."""


def load_corpus(
    predictions: Any, references: Any, sources: Any, options: ReadOptions, references_optional: bool = False
) -> Corpus:
    systems = by_name(predictions)
    loaded = load_references(references, sources, options, references_optional=references_optional)
    corpus = add_systems(loaded, systems, options)
    return replace(corpus, given_names=frozenset(systems)) if isinstance(predictions, Mapping) else corpus


def load_references(
    references: Any, sources: Any, options: ReadOptions, extra: str | None = None, references_optional: bool = False
) -> References:
    """`extra` is one more column to read from the first input."""
    inputs = [] if references is None else several(references, "references")
    sides = [
        read_side(given, ("reference",), "references", options, None if place else extra, len(inputs) == 1)
        for place, given in enumerate(inputs)
    ]
    source = None if sources is None else read_side(single(sources, "sources"), ("source",), "sources", options)
    return References(sides, source, _joined(sides, source, options) if sides else None, references_optional)


def add_systems(references: References, systems: Mapping[str, Any], options: ReadOptions) -> Corpus:
    sides = read_systems(references, systems, options)
    if options.id_column or options.source_column or options.split is not None or options.section:
        _check_used([*references.sides, *filter(None, [references.source]), *sides.values()], options)
    return assemble(references, sides, options)[0]


def read_systems(
    references: References, systems: Mapping[str, Any], options: ReadOptions, extra: str | None = None
) -> dict[str, Side]:
    roles = ("prediction",) if references.sides else ("prediction", "reference")
    sides: dict[str, Side] = {}
    for system, given in systems.items():
        # The keys of a dict could be anything, so a system is named in messages only by its place.
        name = "predictions" if len(systems) == 1 else f"predictions of system {len(sides) + 1}"
        side = read_side(single(given, name), roles, name, options, None if sides else extra, True, references.optional)
        if "reference" in roles and "reference" not in side.columns:
            if references.source is None and "source" not in side.columns:
                raise InputError(f"{side.name} has no references and no sources. Give them with -r or --source.")
            side.columns["reference"] = lists_of(take(side.columns["prediction"], np.full(len(side), -1)))
            side.has_references = False
        sides[system] = side
    return sides


def _joined(sides: list[Side], source: Side | None, options: ReadOptions) -> Side:
    if len(sides) == 1 and source is None:
        return sides[0]
    first = sides[0]
    base = Side(first.name, dict(first.columns), dict(first.chosen), first.names, metadata=first.metadata)
    parts = []
    for side in [*sides, *filter(None, [source])]:
        found = Match() if side is first else match(base, side, options)
        if side is source:
            if found.missing:
                raise InputError(f"{side.name} lacks {found.missing:,} ids of {base.name}. Give each row a source.")
            base.columns["source"] = take(side.columns["source"], found.rows)
        else:
            _note(side, found, "have no reference from it")
            parts.append(take(side.columns["reference"], found.rows))
        if base.ids is None and side.ids is not None:
            base.columns["id"], base.chosen["id"], base.names = side.ids, side.chosen["id"], side.names
    base.columns["reference"] = side_by_side(parts)
    return base


def assemble(references: References, sides: dict[str, Side], options: ReadOptions) -> tuple[Corpus, pa.Array | None]:
    """The corpus, and the references' extra column if one was read."""
    base = references.joined or _joined(list(sides.values())[:1], references.source, options)
    holder = None if references.sides else next(iter(sides))
    matches = {system: Match() if system == holder else match(base, side, options) for system, side in sides.items()}
    columns = dict(base.columns)
    peers = {holder} | _borrow(columns, sides, matches, options)
    if holder is not None:
        _check_agreement("reference", sides, matches, "Give one set with -r.")
    if options.unmatched == "shared":
        peers |= {system for system, found in matches.items() if found.missing}
    rows, unreferenced = _scored_rows(base, list(matches.values()), options)

    common = {
        "references": [side.record for side in references.sides or [sides[str(holder)]]],
        "sources": references.source.record if references.source else None,
        "options": options.changed(),
        "references_in_predictions": holder is not None,
        "sources_in_memory": references.source is not None and references.source.record is None,
        "peers": [side.record for system, side in sides.items() if system in peers],
        "dropped_rows": 0 if rows is None else len(base) - len(rows),
        "unreferenced_rows": unreferenced,
    }
    has_references = holder is None or sides[holder].has_references
    if not has_references:
        common["has_references"] = False
    systems, origins = {}, {}
    for system, side in sides.items():
        found = matches[system]
        _note(side, found, "are scored as empty" if options.unmatched == "empty" else "are left out")
        own = rows if found.rows is None else found.rows if rows is None else found.rows[rows]
        systems[system] = take(side.columns["prediction"], own)
        origins[system] = {"predictions": side.record, **common, "missing_ids": found.missing, "extra_ids": found.extra}
    kept = {role: take(column, rows) for role, column in columns.items() if role != "prediction"}
    corpus = Corpus(kept["reference"], systems, kept.get("id"), kept.get("source"), origins, base.metadata)
    if not has_references:
        corpus = replace(corpus, has_references=False)
    return corpus, kept.get("extra")


def _note(side: Side, found: Match, fate: str) -> None:
    if found.missing or found.extra:
        counts = (
            f"{found.missing:,} ids that it lacks {fate}, and {found.extra:,} that the references lack are left out"
        )
        log.warning("%s: %s.", side.name, counts)


def _borrow(
    columns: dict[str, pa.Array], sides: dict[str, Side], matches: dict[str, Match], options: ReadOptions
) -> set[str]:
    """Takes the ids and sources that the references lack from a system, and returns the systems that gave them."""
    givers = set()
    for role, fix in (("id", "Sort the files alike, or give the references ids."), ("source", "Give --source.")):
        if role not in columns and (having := {name: side for name, side in sides.items() if role in side.columns}):
            if role == "source" or not options.by_position:
                _check_agreement(role, having, matches, fix)
            giver = min(having, key=lambda system: matches[system].missing)
            columns[role] = take(having[giver].columns[role], matches[giver].rows)
            givers.add(giver)
    return givers


def _check_agreement(role: str, sides: dict[str, Side], matches: dict[str, Match], fix: str) -> None:
    first, *others = sides
    for system in others:
        pair = [(sides[name].columns[role], matches[name].rows) for name in (first, system)]
        orders = [np.arange(len(column)) if rows is None else rows for column, rows in pair]
        both = np.flatnonzero((orders[0] >= 0) & (orders[1] >= 0))
        for span in spans(len(both)):
            ours, theirs = (take(column, order[both[span]]) for (column, _), order in zip(pair, orders, strict=True))
            if not ours.equals(theirs):
                row = orders[1][both[span]][next(n for n in range(len(ours)) if not ours[n].equals(theirs[n]))]
                raise InputError(
                    f"{sides[system].name}, row {row + 1}, has another {role} than {sides[first].name}. {fix}"
                )


def _scored_rows(base: Side, matches: list[Match], options: ReadOptions) -> tuple[np.ndarray | None, int]:
    """The rows of the references to score (None for all), and how many are left out for having no reference."""
    bounds = bounds_of(base.columns["reference"])
    kept, lacking = np.ones(len(base), np.bool_), bounds[1:] == bounds[:-1]
    for found in matches:
        if options.unmatched == "shared" and found.rows is not None:
            kept &= found.rows >= 0
    if count := int(np.count_nonzero(lacking := lacking & kept)):
        if not options.drop_unreferenced:
            raise InputError(
                f"{base.name}, row {lacking.argmax() + 1}, has no reference, only nulls or blanks ({count:,} such "
                "in all). Give it one, or leave such rows out with --drop-unreferenced."
            )
        log.warning("%s: %s rows have no reference and are left out.", base.name, f"{count:,}")
        kept &= ~lacking
    if not (total := np.count_nonzero(kept)):
        raise InputError(f"No row of {base.name} has both a reference and every system's prediction. Check the files.")
    return None if total == len(kept) else np.flatnonzero(kept), count


def _check_used(sides: list[Side], options: ReadOptions) -> None:
    """One file may lack what an option names. If all do, the user would get a score that they did not ask for."""
    chosen = [name for side in sides for names in side.chosen.values() for name in names]
    kinds = set(map(kind_of, chosen))
    used = {
        "id_column": any(matching(side.names, options.id_column) for side in sides),
        "source_column": any("source" in side.columns for side in sides),
        "split": "split" in kinds,
        "section": options.section not in SECTIONS or options.section in kinds,
    }
    for name, found in used.items():
        if not found and (value := getattr(options, name)) is not None:
            inputs = " or ".join(dict.fromkeys(side.name for side in sides))
            raise InputError(f"{flag(name)} {value} matches no column of {inputs}. Correct it, or leave it out.")
