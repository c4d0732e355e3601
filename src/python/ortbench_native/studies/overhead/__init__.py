"""Show what calling a model from Python costs, beside the C++ loop."""

from ...core.schema import every_section
from ..declaration import MODEL_HELP, Study

STUDY = Study(
    every_section(without=("engine", "streams", "rate", "graph", "flush_l2")),
    models="?",
    models_help=f"{MODEL_HELP} (the default); it runs on one thread unless --threads is given",
)
