"""Tables in Markdown pages. Each stands between two marks, so that a run can replace it."""

import re
from collections.abc import Iterable

from benchmarks.report import TARGETS, Table


def _block(name: str, lines: Iterable[str]) -> str:
    return "\n".join([f"<!-- bench: {name} -->", *lines, "<!-- end -->"])


def results_page(tables: Iterable[Table]) -> str:
    return "\n".join(f"## {it.name}\n\n{_block(it.name, it.markdown())}\n" for it in tables)


def refreshed(page: str, tables: Iterable[Table]) -> str:
    """Targets that the run left out keep their lines."""
    for table in tables:
        found = re.search(rf"<!-- bench: {table.name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if found is None:
            raise ValueError(f"the page has no place marked <!-- bench: {table.name} -->")
        lines = table.markdown()
        if table.name == TARGETS:
            by_name = {line.split("|")[1]: line for line in (*found[1].splitlines(), *lines)}
            lines = list(by_name.values())
        page = page[: found.start()] + _block(table.name, lines) + page[found.end() :]
    return page
