"""Saves a model that is an object of another library, which needs examples of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from ..core.errors import UsageError
from ..core.schema import INPUTS
from ..core.tensors import Array, to_array
from ..engines.engine import Engine
from ..engines.loader import loader_class
from ..measure.resolve import Resolver
from ..models import in_memory
from ..targets.local import LocalTarget
from .options import cases_of, parse_options, workloads_of


def name_for_object(
    model: object,
    engine: Engine,
    files: Sequence[str],
    arrays: Sequence[Mapping[str, Any]],
    keywords: Mapping[str, Any],
) -> str:
    """Saves the model to the cache, and returns its name.

    `files` are the call's other models, and `arrays` is its data, if that was given from memory.
    """
    with closing(LocalTarget()) as target:
        examples = list(_examples(Resolver(target), files, arrays, keywords))
        if not examples or not all(examples):
            raise UsageError(
                f"a {type(model).__name__} does not describe its inputs; give --data a dict of "
                "arrays or --shape their shapes, or compare it with a model's file"
            )
        content = loader_class(engine)(target).saved_model(model, examples)
    return in_memory.name_for_file(content, engine.suffixes[0])


def _examples(
    resolver: Resolver,
    files: Sequence[str],
    arrays: Sequence[Mapping[str, Any]],
    keywords: Mapping[str, Any],
) -> Iterator[dict[str, Array]]:
    options = parse_options({each.name: keywords.get(each.name) for each in INPUTS})
    if files:
        for case in cases_of(options, files[:1]):
            program = resolver.program(case)
            for index in program.first_of_each_shape():
                yield {feed.name: to_array(feed.tensors[0]) for feed in program.sets[index]}
    elif arrays:
        yield from ({name: np.asarray(value) for name, value in each.items()} for each in arrays)
    else:
        for workload in workloads_of(options, ""):
            yield {name: np.zeros(shape, np.float32) for name, shape in workload.shapes.items()}
