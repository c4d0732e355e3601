"""The registry of studies. A study is one function from options to a report.

Each study has a folder named after it. There, `__init__.py` declares its options as STUDY,
`study.py` has the function `measure`, and an optional `view.py` has the view of its report.
"""

# The heading under which `ortbench --help` lists each study.
STUDIES = {
    "run": "timing",
    "generate": "timing",
    "compare": "comparing",
    "bisect": "comparing",
    "optimize": "optimising",
    "tune": "optimising",
    "profile": "optimising",
    "overhead": "optimising",
    "conv": "suites and stand-ins",
}
