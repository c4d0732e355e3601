"""The result file, from which every other view can be made."""

from ...records import Report
from ...store.result_file import to_json


def render(*reports: Report) -> bytes:
    return to_json(*reports)
