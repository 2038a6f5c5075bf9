"""Fills in the pages' templates. All that goes into one is escaped."""

from typing import Any

import jinja2

from scorefleet.report import comparison_formats, formats

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(formats=formats, comparison_formats=comparison_formats, **values)
