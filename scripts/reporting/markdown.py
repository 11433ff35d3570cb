"""Tables, numbers, and the places in a page that are generated."""

import re
from collections.abc import Iterable

Row = dict[str, str]  # by column

GENERATED = re.compile(r"(?P<mark><!-- generated: (?P<name>.+) -->\n\n)(.+\n)+")


def filled(page: str, parts: dict[str, str]) -> str:
    """`page` with the paragraph under each `<!-- generated: NAME -->` replaced by that part."""
    return GENERATED.sub(lambda match: match["mark"] + parts[match["name"]], page)


def table(rows: Iterable[Row]) -> str:
    """Columns of numbers are aligned to the right."""
    rows = list(rows)
    if not rows:
        return "There are none.\n"
    is_numeric = [all(re.fullmatch(r"[-+\d.]*", row[title]) for row in rows) for title in rows[0]]
    rule = ["---:" if own else "---" for own in is_numeric]
    return "".join(f"| {' | '.join(line)} |\n" for line in [rows[0], rule, *map(dict.values, rows)])


def number(value: float) -> str:
    """About three digits."""
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
