"""Reads a shape's fields as people write them, in a table's row or on the command line."""

import re
from collections.abc import Mapping
from decimal import Decimal

from ...core.errors import UsageError, errors_about
from ...results.conv_shape import LISTS, ConvRow, checked_shape

# The accepted column titles for each field. The columns listed under "" are ignored.
_SPELLINGS = {
    "Rank": "rank",
    "N": "n batch batchsize",
    "G": "g group groups",
    "Cpg": "cpg channelspergroup",
    "Fpg": "fpg filterspergroup",
    "in_channels": "inchannels inputchannels cin",
    "out_channels": "outchannels outputchannels cout",
    "I": "i input inputsize",
    "K": "k kernel kernelsize kernelshape",
    "P": "p pad pads padding",
    "S": "s stride strides",
    "D": "d dilation dilations",
    "count": "count",
    "name": "name layer",
    "": "# id no row index unnamed0 output note notes comment comments remark remarks",
}
_FIELDS = {word: field for field, words in _SPELLINGS.items() for word in words.split()}
_SCIENTIFIC = re.compile(r"(?<![\d.])\d(?:[.,]\d+)?E[+-]?\d{1,2}(?!\d)", re.I)
_TOTALS = {"in_channels": "Cpg", "out_channels": "Fpg"}
KNOWN = "N, G, Cpg, Fpg, I, K, P, S, D, Rank, in_channels, out_channels, count, name and notes"


def field_named(title: str) -> str | None:
    """Returns the field for a column title: '' if it is ignored, and None if it is unknown."""
    word = re.sub(r"[\s_:.-]", "", title).lower()
    return _FIELDS.get(word) if word else ""


def _expand_scientific(field: str, text: str) -> str:
    number = Decimal(text.replace(",", "."))
    if int(number.as_tuple().exponent) > 0:
        raise UsageError(
            f"{field} is '{text}', which may have lost digits; format the column as whole numbers"
        )
    return str(int(number)) if number == int(number) else text


def _numbers(field: str, text: str, is_single: bool) -> list[int]:
    # Spreadsheets may show a whole number as 64.00, 1,024 or 6.40E+01.
    plain = _SCIENTIFIC.sub(lambda match: _expand_scientific(field, match[0]), text)
    plain = re.sub(r"\.0{1,2}(?!\d)", "", plain.strip(" '\t[]()"))
    if is_single:
        plain = re.sub(r",0{1,2}$", "", plain)
    grouped = re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", plain)
    if grouped and (is_single or re.search(r"\D0", plain)):
        plain = re.sub(r"\D", "", plain)
    parts = re.split(r"\s*[x×*,;/]\s*|\s+", plain.strip(", "), flags=re.I)
    if not all(re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,17})", part) for part in parts):
        example = "3" if is_single else "3 or 3x3"
        raise UsageError(f"{field} is '{text.strip()}'; give whole numbers, such as {example}")
    return list(map(int, parts))


def row_of(cells: Mapping[str, str], table: str, number: int) -> ConvRow:
    """Builds a row from cells that are keyed by field name. An empty cell takes the default."""
    texts = {field: text for field, text in cells.items() if field and text.strip()}
    name = texts.pop("name", "").strip()
    values = {field: _numbers(field, text, field not in LISTS) for field, text in texts.items()}
    count = values.pop("count", None)
    if count and (len(count) > 1 or count[0] < 1):
        raise UsageError(f"count is '{texts['count']}'; give a number of at least 1")
    groups = max(values.get("G", [1])[0], 1)
    for total, field in _TOTALS.items():
        if sizes := values.pop(total, None):
            per_group = [size // groups for size in sizes]
            if sizes[0] % groups or values.setdefault(field, per_group) != per_group:
                raise UsageError(f"{total} is {sizes[0]}, which is not G × {field}; correct one")
    return ConvRow(table, number, checked_shape(values), count[0] if count else None, name)


def is_typed_shape(text: str) -> bool:
    return len(re.findall(r"\b[A-Za-z_]+\s*[=:]\s*[\[(]?-?\d", text)) > 1 or "=" in text


def typed_row(text: str, table: str, number: int) -> ConvRow:
    """Parses a shape such as `Cpg=3,Fpg=64,I=224x224,K=7`, or a case name of the MLAS benchmark."""
    bare = re.sub(r"^(conv:|SCONV\w*/[^/]*/)|/real_time\w*$", "", text.strip())
    before, *rest = re.split(r"([A-Za-z_]+)\s*[=:]", bare)
    cells: dict[str, str] = {}
    with errors_about(f"shape '{text}'"):
        if before.strip():
            raise UsageError(f"'{before}' belongs to no field; write each as FIELD=SIZES")
        for title, value in zip(rest[::2], rest[1::2], strict=True):
            field = field_named(title)
            if not field:
                raise UsageError(f"there is no field '{title}'; use {KNOWN}")
            if field in cells:
                raise UsageError(f"{field} is given twice; keep one")
            cells[field] = value.strip(" ,;/")
            if not cells[field]:
                raise UsageError(f"{field} has no value; give one")
        return row_of(cells, table, number)
