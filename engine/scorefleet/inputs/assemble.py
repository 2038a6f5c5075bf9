"""Joins the references, the sources and the systems into a corpus, and records where each system came from."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import bounds_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of, side_by_side, spans, take
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.join import Match, match
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import address_of
from scorefleet.inputs.read import Rows
from scorefleet.inputs.reorder import reordered

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class References:
    """What every system is joined to. Where there are no `inputs`, the predictions hold the references."""

    inputs: list[Rows]
    source: Rows | None
    joined: Rows | None
    """The rows of the first input, with the references of all."""
    optional: bool = False
    """Whether sources will do in place of references."""


def join_references(inputs: list[Rows], source: Rows | None, options: ReadOptions, optional: bool) -> References:
    return References(inputs, source, _joined(inputs, source, options) if inputs else None, optional)


def _joined(inputs: list[Rows], source: Rows | None, options: ReadOptions) -> Rows:
    first, *others = inputs
    if not others and source is None:
        return first
    base = replace(first, columns=dict(first.columns))
    references = [first.columns["reference"]] if "reference" in first.columns else []
    for other in others:
        found = match(base, other, options)
        _note(other, found, "have no reference from it")
        references.append(reordered(other.columns["reference"], found.rows))
        _adopt_ids(base, other)
    if source is not None:
        found = match(base, source, options)
        if found.missing:
            raise InputError(f"{source.name} lacks {found.missing:,} ids of {base.name}. Give each row a source.")
        base.columns["source"] = reordered(source.columns["source"], found.rows)
        _adopt_ids(base, source)
    if references:
        base.columns["reference"] = side_by_side(references)
    return base


def _adopt_ids(base: Rows, other: Rows) -> None:
    if base.ids is None and other.ids is not None:
        base.columns["id"] = other.ids
        base.plan = other.plan
        base.names = other.names


def assemble(references: References, systems: dict[str, Rows], options: ReadOptions) -> tuple[Corpus, pa.Array | None]:
    """The corpus, and the references' extra column if one was read."""
    holder = None if references.inputs else next(iter(systems))
    base = references.joined or _joined([systems[str(holder)]], references.source, options)
    matches = {name: Match() if name == holder else match(base, rows, options) for name, rows in systems.items()}
    columns = {role: column for role, column in base.columns.items() if role != "prediction"}
    peers = {holder} | _borrow(columns, systems, matches, options)
    if options.unmatched == "shared":
        peers |= {name for name, found in matches.items() if found.missing}
    has_references = "reference" in columns
    if holder is not None:
        _check_own_references(systems, matches, "source" in columns)
    if not has_references:
        columns["reference"] = lists_of(take(base.columns["prediction"], np.full(len(base), -1)))
    scored, unreferenced = _scored_rows(columns["reference"], base.name, list(matches.values()), options)

    shared = _SharedOrigin(
        references=references.inputs or [systems[str(holder)]],
        source=references.source,
        peers=[rows for name, rows in systems.items() if name in peers],
        facts={
            "options": _recorded(options),
            "references_in_predictions": holder is not None,
            "dropped_rows": 0 if scored is None else len(base) - len(scored),
            "unreferenced_rows": unreferenced,
        },
    )
    texts = {}
    origins = {}
    for name, rows in systems.items():
        _note(rows, matches[name], "are scored as empty" if options.unmatched == "empty" else "are left out")
        texts[name] = reordered(rows.columns["prediction"], matches[name].rows_for(scored))
        origins[name] = shared.of(rows, matches[name])
    kept = {role: take(column, scored) for role, column in columns.items()}
    corpus = Corpus(
        references=kept["reference"],
        systems=texts,
        ids=kept.get("id"),
        sources=kept.get("source"),
        origins=origins,
        metadata=base.metadata,
        row_numbers=None if scored is None or "id" in kept else scored + 1,
        has_references=has_references,
    )
    return corpus, kept.get("extra")


def _recorded(options: ReadOptions) -> dict[str, Any]:
    return options.changed() | ({"metadata": address_of(options.metadata)} if options.metadata else {})


@dataclass
class _SharedOrigin:
    """What the origins of the systems of one command have in common."""

    references: list[Rows]
    source: Rows | None
    peers: list[Rows]
    """The systems that the rows depend on: they gave references, ids or sources, or lacked ids."""
    facts: dict[str, Any]

    def of(self, system: Rows, found: Match) -> dict[str, Any]:
        source = self.source
        origin = {
            "predictions": system.record,
            "references": [rows.record for rows in self.references],
            "sources": None if source is None else source.record,
            "sources_in_memory": source is not None and source.record is None,
            "peers": [rows.record for rows in self.peers],
            **self.facts,
            "missing_ids": found.missing,
            "extra_ids": found.extra,
        }
        if self.references[0].record:  # Otherwise nothing can be read again.
            origin["plans"] = {
                "predictions": system.saved_plan,
                "references": [rows.saved_plan for rows in self.references],
                "sources": None if source is None else source.saved_plan,
                "peers": [rows.saved_plan for rows in self.peers],
            }
        return origin


def _note(rows: Rows, found: Match, fate: str) -> None:
    if found.missing or found.extra:
        lacking = f"{found.missing:,} ids that it lacks {fate}"
        log.warning("%s: %s, and %s that the references lack are left out.", rows.name, lacking, f"{found.extra:,}")


def _borrow(
    columns: dict[str, pa.Array], systems: dict[str, Rows], matches: dict[str, Match], options: ReadOptions
) -> set[str]:
    """Takes the ids and sources that the references lack from a system, and returns the systems that gave them."""
    givers = set()
    for role, fix in (("id", "Sort the files alike, or give the references ids."), ("source", "Give --source.")):
        having = {name: rows for name, rows in systems.items() if role in rows.columns}
        if role in columns or not having:
            continue
        if role == "source" or not options.by_position:
            _check_agreement(role, having, matches, fix)
        giver = min(having, key=lambda name: matches[name].missing)
        columns[role] = reordered(having[giver].columns[role], matches[giver].rows)
        givers.add(giver)
    return givers


def _check_own_references(systems: dict[str, Rows], matches: dict[str, Match], has_sources: bool) -> None:
    """Without -r, every system has the same references, or none has any and there are sources."""
    lacking = [rows for rows in systems.values() if "reference" not in rows.columns]
    if not lacking:
        _check_agreement("reference", systems, matches, "Give one set with -r.")
    elif len(lacking) < len(systems):
        raise InputError(f"{lacking[0].name} has no references, and another system has. Give one set with -r.")
    elif not has_sources:
        raise InputError(f"{lacking[0].name} has no references and no sources. Give them with -r or --source.")


def _check_agreement(role: str, systems: dict[str, Rows], matches: dict[str, Match], fix: str) -> None:
    first, *others = systems

    def order(name: str) -> np.ndarray:
        rows = matches[name].rows
        return np.arange(len(systems[name])) if rows is None else rows

    for other in others:
        in_both = (order(first) >= 0) & (order(other) >= 0)
        our_rows = order(first)[in_both]
        their_rows = order(other)[in_both]
        for span in spans(len(our_rows)):
            ours = take(systems[first].columns[role], our_rows[span])
            theirs = take(systems[other].columns[role], their_rows[span])
            if not ours.equals(theirs):
                place = next(place for place in range(len(ours)) if not ours[place].equals(theirs[place]))
                row = their_rows[span][place] + 1
                raise InputError(
                    f"{systems[other].name}, row {row}, has another {role} than {systems[first].name}. {fix}"
                )


def _scored_rows(
    references: pa.LargeListArray, name: str, matches: list[Match], options: ReadOptions
) -> tuple[np.ndarray | None, int]:
    """The rows of the references to score (None for all), and how many are left out for having no reference."""
    bounds = bounds_of(references)
    lacking = bounds[1:] == bounds[:-1]
    if options.unmatched != "shared" and not np.count_nonzero(lacking):
        return None, 0
    kept = np.ones(len(references), np.bool_)
    for found in matches:
        if options.unmatched == "shared" and found.rows is not None:
            kept &= found.rows >= 0
    lacking &= kept
    unreferenced = int(np.count_nonzero(lacking))
    if unreferenced:
        if not options.drop_unreferenced:
            raise InputError(
                f"{name}, row {lacking.argmax() + 1}, has no reference, only nulls or blanks ({unreferenced:,} such "
                "in all). Give it one, or leave such rows out with --drop-unreferenced."
            )
        log.warning("%s: %s rows have no reference and are left out.", name, f"{unreferenced:,}")
        kept &= ~lacking
    total = np.count_nonzero(kept)
    if not total:
        raise InputError(f"No row of {name} has both a reference and every system's prediction. Check the files.")
    return None if total == len(kept) else np.flatnonzero(kept), unreferenced
