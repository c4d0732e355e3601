"""The result file, from which every other view can be made."""

from ...results.result_file import to_json
from ..views import View


def render(view: View) -> bytes:
    return to_json(view.report)
