"""Which columns hold the ids, the predictions, the references and the sources.

A name that says its side, such as `prediction`, decides. Any other, such as `report` or `response`, is taken only
where no other column could be the text for that side.
"""

from collections.abc import Sequence

from scorefleet.errors import InputError
from scorefleet.inputs import evidence
from scorefleet.inputs.names import SECTIONS, columns_named, hint_of, is_safe_to_show, kind_of, listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Column
from scorefleet.inputs.table import Table

_OPENAI_BATCH_TEXT = ("response", "body", "choices", "0", "message", "content")


def _whole(names: Sequence[str]) -> list[Column]:
    return [(name,) for name in names]


class Chooser:
    """Gives each role its columns, and no column to two roles unless the user names it."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table = table
        self._options = options
        self._names = table.names
        self._taken: set[str] = set()

    def choose(self, roles: Sequence[str], references_optional: bool = False) -> dict[str, list[Column]]:
        """`roles` are required. Ids, sources, the split and the systems are taken where they are found."""
        if len(roles) > 1 and UNNAMED in self._names:
            if not references_optional:
                raise InputError(f"{self._table.name} has one text a row, and so no references. Give them with -r.")
            roles = roles[:1]
        chosen = {role: self._take(self._named(role, role in roles)) for role in dict.fromkeys((*roles, "source"))}
        chosen |= self._named_labels(chosen, "prediction" in roles)
        # Beside no column of references, a `report` or the sections are the references.
        has_references = bool(chosen.get("reference") or self._own("reference"))
        for role in roles:
            if not chosen[role]:
                general = len(roles) == 1 or role == "reference" or has_references or references_optional
                chosen[role] = self._take(self._text(role, general))
            if not chosen[role] and not (role == "reference" and references_optional):
                raise self._none_known(role, len(roles) > 1)
        if not chosen["source"] and not self._options.source_column:
            chosen["source"] = _whole(self._only(self._of("source"), "source"))
        return self._with_id_and_split(chosen)

    def choose_reports(self) -> dict[str, list[Column]]:
        """For an input with one text a row, of either side. Its role is `prediction`."""
        side = "reference" if self._options.reference_column and not self._options.prediction_column else "prediction"
        chosen = {"prediction": self._take(self._named(side, True))}
        chosen |= self._named_labels(chosen, False)
        if not chosen["prediction"]:
            chosen["prediction"] = self._reports()
        if not chosen["prediction"]:
            raise self._none_known("prediction", False, "report")
        if len(chosen["prediction"]) > 1 and not self._are_sections(chosen["prediction"]):
            raise self._several([name for name, *_ in chosen["prediction"]], "prediction", "report")
        return self._with_id_and_split(chosen)

    def choose_candidates(self) -> dict[str, list[Column]]:
        """For an input with a list of predictions a row. Their role is `candidates`."""
        chosen = self.choose(("prediction",))
        if len(chosen["prediction"]) > 1:
            raise self._several([name for name, *_ in chosen["prediction"]], "prediction", "candidate")
        chosen["candidates"] = chosen.pop("prediction")
        return chosen

    def _reports(self) -> list[Column]:
        predictions = self._own("prediction")
        if self._options.section and not predictions and self._sections("prediction"):
            return self._text("prediction", True)
        sided = predictions + self._own("reference")
        if sided:
            others = self._general() + self._hinted("prediction")
            if len(sided + others) > 1:
                raise self._several(sided + others, "prediction", "report")
            return _whole(sided)
        return self._text("prediction", True, self._hinted("reference"))

    def _take(self, columns: list[Column]) -> list[Column]:
        self._taken.update(name for name, *_ in columns)
        return columns

    def _free(self) -> list[str]:
        return [name for name in self._names if name not in self._taken]

    def _of(self, kind: str) -> list[str]:
        return [name for name in self._free() if kind_of(name) == kind]

    def _own(self, role: str) -> list[str]:
        return self._of(role) + (self._of("numbered reference") if role == "reference" else [])

    def _general(self) -> list[str]:
        return [name for kind in ("text", *SECTIONS) for name in self._of(kind)]

    def _hinted(self, role: str) -> list[str]:
        names = [name for name in self._free() if hint_of(name) == role]
        return evidence.holding_prose(self._table, names) if role == "reference" else names

    def _unknown_prose(self) -> list[str]:
        unknown = [name for name in self._free() if not kind_of(name) and not hint_of(name)]
        return evidence.holding_prose(self._table, unknown)

    def _named(self, role: str, required: bool) -> list[Column]:
        wanted = getattr(self._options, f"{role}_column")
        if UNNAMED in self._names:
            paths = [column for column in columns_named(self._names, wanted or "") if column[0] == UNNAMED]
            return (paths or [(UNNAMED,)]) if required else []
        if wanted is None:
            return []
        columns = []
        for part in [wanted] if wanted in self._names else wanted.split(","):
            found = self._found(part, role)
            if required and not found and role == "reference":
                raise self._no_column(part, role)
            columns += found
        if not required and wanted.isdecimal():  # The number may be meant for the file of sources.
            columns = [column for column in columns if kind_of(column[0]) in (None, role)]
        if required and not columns:
            raise self._no_column(wanted, role)
        if role != "reference" and len(columns) > 1 and not self._are_sections(columns):
            raise self._several([name for name, *_ in columns], role)
        return columns

    def _found(self, wanted: str, role: str) -> list[Column]:
        found = columns_named(self._names, wanted)
        self._only([name for name, *_ in found], role)
        return [column for column in found if len(column) == 1 or evidence.is_ever_filled(self._table, column)]

    @staticmethod
    def _are_sections(columns: list[Column]) -> bool:
        return sorted(kind_of(name) or "" for name, *_ in columns) == list(SECTIONS)

    def _named_labels(self, texts: dict[str, list[Column]], has_systems: bool) -> dict[str, list[Column]]:
        """The ids and the systems that the options name. Both are written to the run directory."""
        chosen = {}
        for role in ("id", "system") if has_systems else ("id",):
            wanted = getattr(self._options, f"{role}_column")
            if wanted is None:
                continue
            parts = [wanted] if wanted in self._names else wanted.split(",")
            parts.sort(key=lambda part: not matching(self._names, part))  # A name goes before a number.
            chosen[role] = next(filter(None, (self._found(part, role) for part in parts)), [])
            for column in chosen[role]:
                is_text = any(column in columns for columns in texts.values())
                allowed = (None, "id") if role == "id" else (None, "split", "source")
                if is_text or (len(column) == 1 and kind_of(column[0]) not in allowed):
                    held = "ids" if kind_of(column[0]) == "id" and not is_text else "texts"
                    raise InputError(
                        f"{self._table.name}: --{role}-column names a column of {held}. Name the column of {role}s. "
                        "Where the files differ, give both, as in 1,NAME."
                    )
            self._take([column for column in chosen[role] if len(column) == 1])
        return chosen

    def _text(self, role: str, takes_general: bool, more_hinted: Sequence[str] = ()) -> list[Column]:
        """With `takes_general`, a name that does not say its side may be for this one."""
        if role == "reference" and self._options.section and self._sections(role):
            return _whole(self._sections(role))
        if self._own(role):
            return _whole(self._only(self._of(role), role) + self._own(role)[len(self._of(role)) :])
        if role == "prediction" and self._is_openai_batch():
            return [_OPENAI_BATCH_TEXT]
        hinted = [*self._hinted(role), *more_hinted]
        general = self._whole_or_sections(role) if takes_general else []
        found = general or hinted[:1]
        if not found:
            return []
        rivals = [name for name in hinted if name not in found]
        rivals += self._unrelated_sections(general, role) if general else self._general()
        rivals += self._unknown_prose()
        if rivals:
            raise self._several(found + rivals, role)
        return _whole(found)

    def _is_openai_batch(self) -> bool:
        has_fields = "custom_id" in self._names and "response" in self._free()
        return has_fields and evidence.is_ever_filled(self._table, _OPENAI_BATCH_TEXT)

    def _whole_or_sections(self, role: str) -> list[str]:
        if role != "source" and (self._options.section or not self._of("text")):
            return self._sections(role) or self._only(self._of("text"), role)
        return self._only(self._of("text"), role)

    def _unrelated_sections(self, found: list[str], role: str) -> list[str]:
        """Sections that are not those of the `report` beside them are another text: the truth, or a model's."""
        if role == "source" or kind_of(found[0]) != "text":
            return []
        sections = evidence.holding_prose(self._table, [name for kind in SECTIONS for name in self._of(kind)])
        return [] if not sections or evidence.are_parts_of(self._table, sections, found[0]) else sections

    def _sections(self, role: str) -> list[str]:
        found = {section: self._only(self._of(section), role) for section in SECTIONS}
        section = self._options.section
        if section not in found:
            return found["findings"] + found["impression"]
        if any(found.values()) and not found[section]:
            raise InputError(f"{self._table.name} has no {section} among {listed(self._names)}. Correct --section.")
        return found[section]

    def _with_id_and_split(self, chosen: dict[str, list[Column]]) -> dict[str, list[Column]]:
        chosen["id"] = chosen.get("id") or _whole(self._ids())
        chosen["split"] = _whole(self._of("split")[:1]) if self._options.split is not None else []
        return {role: columns for role, columns in chosen.items() if columns}

    def _ids(self) -> list[str]:
        if "custom_id" in self._free() and "response" in self._names:  # There, `id` is the server's for the request.
            return ["custom_id"]
        found = matching(self._of("id"), "id") or self._of("id")
        if not found:
            hinted = self._hinted("id")
            return hinted if len(hinted) == 1 else []
        if len(found) > 1 and self._options.by_position:
            return []
        return self._only(found, "id")

    def _only(self, names: list[str], role: str) -> list[str]:
        if len(set(names)) < len(names):
            raise InputError(f"{self._table.name} has two columns of one name: {listed(names)}. Rename one.")
        if len(names) < 2:
            return names
        row = evidence.first_renamed_row(self._table, names)
        if row is not None:
            raise InputError(
                f"{self._table.name}, row {row + 1}, has another name for {listed(names[:1])}. Use one name."
            )
        raise self._several(names, role)

    def _several(self, names: list[str], role: str, noun: str | None = None) -> InputError:
        shown = [name if is_safe_to_show(name) else f"column {self._names.index(name) + 1}" for name in names]
        sections = [name for name in names if kind_of(name) in SECTIONS]
        both = f" ('{','.join(sections)}' is both sections)" if self._are_sections(_whole(sections)) else ""
        return InputError(
            f"{self._table.name} has several columns that could hold the {noun or role}s: {', '.join(shown)}. "
            f"Choose with --{role}-column{both}."
        )

    def _no_column(self, wanted: str, role: str) -> InputError:
        return InputError(
            f"{self._table.name} has no column {wanted}. Correct --{role}-column: "
            f"its columns are {listed(self._names)}."
        )

    def _none_known(self, role: str, could_use_references: bool, noun: str | None = None) -> InputError:
        fix = f"Name or number it with --{role}-column"
        if could_use_references and (role == "reference" or (self._general() and not self._unknown_prose())):
            fix += ", or give the references with -r"
        return InputError(
            f"{self._table.name} has no known column of {noun or role}s among {listed(self._names)}. {fix}."
        )
