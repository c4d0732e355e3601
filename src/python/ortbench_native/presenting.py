"""What a Report's own methods do. They import it late, since it needs every layer."""

import io
import os
import shutil
from typing import Any

from .core.errors import UsageError
from .core.files import NEVER_OVERWRITTEN, user_path, write_atomically
from .core.text import listing
from .records import Report
from .report import formats, terminal
from .report.labels import setting_text
from .report.views import view_of
from .store.result_file import is_result_file
from .store.superseded import replace_result_file


def as_text(report: Report) -> str:
    view, stream = view_of(report), io.StringIO()
    width = shutil.get_terminal_size((120, 0)).columns
    terminal.show([*view.answer(), *view.problems(), *view.gate_lines()], stream, width)
    return stream.getvalue().rstrip()


def as_html(report: Report) -> str:
    from .report.formats.html import fragment

    view = view_of(report)
    return fragment([*view.gate_lines(), *view.answer(), *view.problems()])


def rows_of(report: Report) -> list[dict[str, Any]]:
    from .report.formats.csv import table_of

    columns, rows = table_of([report])
    return [{name: _plain(row.get(name)) for name in columns} for row in rows]


def _plain(value: object) -> object:
    return setting_text(value) if isinstance(value, dict | tuple) else value


def save(report: Report, place: str | os.PathLike[str], name: str | None) -> None:
    path = user_path(os.fspath(place))
    suffix, known = path.suffix.lower(), [*formats.summaries(), *formats.EXPORTS]
    name = name or {".md": "markdown", ".htm": "html"}.get(suffix, suffix[1:])
    if name not in known:
        raise UsageError(f"there is no format '{name}'; give `format` one of {listing(known)}")
    if suffix in NEVER_OVERWRITTEN or (name != "json" and is_result_file(path)):
        raise UsageError(f"{path} is a model's or a result's file; give another name")
    if name == "json":
        replace_result_file(path, report)
    else:
        write_atomically(path, formats.render(name, report))
