"""Shows what --data feeds a model."""

import tokenizers

from ortbench_native.core.case import Case
from ortbench_native.core.tensors import to_array
from ortbench_native.measure.resolve import Resolver
from ortbench_native.studies.options import parse_options, workloads_of
from ortbench_native.targets.local import LocalTarget

TOKENS = """g (int64[n, s] input_ids, int64[n, s] attention_mask)
    => (float[n, s, 4] y, int64[n, s] m) {
    y = Gather(table, input_ids) m = Identity(attention_mask)
}"""


def echo(shape, more=""):
    return f"g (float[{shape}] x{more}) => (float[{shape}] out) {{ out = Identity(x) }}"


def program_of(path, data, **options):
    (workload,) = workloads_of(parse_options({"data": data, **options}), str(path))
    return Resolver(LocalTarget()).program(Case(workload))


def arrays_of(path, data, **options):
    sets = program_of(path, data, **options).sets
    return [{feed.name: to_array(feed.tensors[-1]) for feed in feeds} for feeds in sets]


def save_tokenizer(folder):
    """It knows the words a and b, as 1 and 2."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"
