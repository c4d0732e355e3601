"""The job format and file names shared by the cache and its builder process."""

from msgspec import Struct

from ...models.pretrained import Facts, Pretrained

MODEL, FACTS, REFERENCE = "model.onnx", "facts.json", "reference.npz"
BATCH, SEQUENCE = "batch_size", "seq_len"


class Job(Struct, frozen=True, kw_only=True):
    pretrained: Pretrained
    facts: Facts | None = None
    source: str = ""  # the model that an earlier step made
    inputs: int = 0
    switches: tuple[str, ...] = ()
    precision: str = "fp32"


def output_name(index: int) -> str:
    return f"output_{index + 1}"


def reference_key(inputs: int, is_padded: bool, index: int) -> str:
    return f"{inputs}_{'padded' if is_padded else 'full'}_{output_name(index)}"
