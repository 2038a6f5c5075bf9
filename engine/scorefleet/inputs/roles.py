"""Which columns of a sheet hold the ids, the predictions, the references and the sources."""

from scorefleet.errors import InputError
from scorefleet.inputs.names import kind_of, listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.sheet import BARE

SECTIONS = ("findings", "impression")


class Chooser:
    """Gives each role its columns, and no column to two roles unless the user names it."""

    def __init__(self, names: list[str], name: str, options: ReadOptions) -> None:
        self._names, self._name, self._options = names, name, options
        self._free = {column: kind_of(column) for column in names}

    def choose(self, roles: tuple[str, ...]) -> dict[str, list[str]]:
        """`roles` are required. Ids, sources and the split are taken where they are found."""
        if len(roles) > 1 and BARE in self._names:
            raise InputError(f"{self._name} has one text a row, and so no references. Give them with -r.")
        chosen = {role: self._named(role, role in roles) for role in dict.fromkeys((*roles, "source"))}
        for column in (column for columns in chosen.values() for column in columns):
            self._free.pop(column, None)
        for role in roles:
            chosen[role] = chosen[role] or self._text(role, alone=len(roles) == 1)
        if not chosen["source"] and not self._options.source_column:
            chosen["source"] = self._only(self._of("source"), "source")
        chosen["id"] = self._id([column for columns in chosen.values() for column in columns])
        chosen["split"] = self._of("split")[:1] if self._options.split is not None else []
        return {role: columns for role, columns in chosen.items() if columns}

    def _of(self, kind: str) -> list[str]:
        return [column for column in self._names if self._free.get(column) == kind]

    def _only(self, columns: list[str], role: str) -> list[str]:
        if len(set(columns)) < len(columns):
            raise InputError(f"{self._name} has two columns of one name: {listed(columns)}. Rename one.")
        if len(columns) > 1:
            raise InputError(
                f"{self._name} has several columns that could hold the {role}s: {listed(columns)}. "
                f"Choose with --{role}-column."
            )
        return columns

    def _named(self, role: str, required: bool) -> list[str]:
        if BARE in self._names:
            return [BARE] if required else []
        if (wanted := getattr(self._options, f"{role}_column")) is None:
            return []
        parts = wanted.split(",") if role == "reference" and wanted not in self._names else [wanted]
        found = [self._only(matching(self._names, part), role) for part in parts]
        if required and not all(found):
            raise InputError(
                f"{self._name} has no column {parts[found.index([])]}. Correct --{role}-column: "
                f"its columns are {listed(self._names)}."
            )
        return [column for columns in found for column in columns]

    def _text(self, role: str, alone: bool) -> list[str]:
        own = self._of(role)
        numbered = self._of("numbered reference") if role == "reference" else []
        # Beside no column of references, a `report` or the sections are the references.
        shared = alone or role == "reference" or self._has_references()
        if role == "reference" and self._options.section and (sections := self._sections(role)):
            columns = sections
        elif own or numbered:
            columns = self._only(own, role) + numbered
        elif not shared:
            columns = []
        elif role != "source" and (self._options.section or not self._of("text")):
            columns = self._sections(role) or self._only(self._of("text"), role)
        else:
            columns = self._only(self._of("text"), role)
        if not columns:
            fix = f"Name it with --{role}-column" + (", or give the references with -r." if not alone else ".")
            raise InputError(f"{self._name} has no known column of {role}s among {listed(self._names)}. {fix}")
        for column in columns:
            self._free.pop(column, None)
        return columns

    def _has_references(self) -> bool:
        return bool(self._options.reference_column or self._of("reference") or self._of("numbered reference"))

    def _sections(self, role: str) -> list[str]:
        found = {section: self._only(self._of(section), role) for section in SECTIONS}
        if (section := self._options.section) in found:
            if any(found.values()) and not found[section]:
                raise InputError(f"{self._name} has no {section} among {listed(self._names)}. Correct --section.")
            return found[section]
        return found["findings"] + found["impression"]

    def _id(self, texts: list[str]) -> list[str]:
        if named := matching(self._names, self._options.id_column)[:1]:
            if named[0] in texts or kind_of(named[0]) not in (None, "id"):
                raise InputError(f"{self._name}: --id-column names a column of texts. Name the column of ids.")
            return self._only([column for column in self._names if column == named[0]], "id")
        found = matching(self._of("id"), "id") or self._of("id")
        return [] if self._options.by_position and len(found) > 1 else self._only(found, "id")
