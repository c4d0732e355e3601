"""Reads an ONNX file without its weights: parsing it whole would double a model's memory."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _core
from ..core.dtypes import NAMES_IN_ONNX
from ..core.errors import BenchmarkError
from ..core.files import LFS_POINTER_START
from ..core.tensors import Port

if TYPE_CHECKING:
    from onnx import ModelProto

KEPT_TENSOR_BYTES = 1024

_NOT_ONNX = "it is not a valid ONNX model (corrupt, or another format); export it to ONNX again"
_TRUNCATED = "the file is truncated or corrupt; download or copy it again"
_OTHER_FORMATS = {
    LFS_POINTER_START: "it is a Git LFS pointer, not the model; run 'git lfs pull'",
    b"PK\x03\x04": "it is a zip archive or a PyTorch checkpoint, not ONNX; unpack or export it",
    b"\x1f\x8b": "it is a gzip archive, not ONNX; unpack it",
    b"GGUF": "it is a GGUF file, not ONNX; export the model to ONNX",
    b"<!doctype": "it is a web page, not ONNX; download the raw file",
    b"<html": "it is a web page, not ONNX; download the raw file",
}


class Skeleton:
    """A model's bytes, without the data of any tensor larger than KEPT_TENSOR_BYTES."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @cached_property
    def model(self) -> "ModelProto":
        import onnx
        from google.protobuf.message import DecodeError

        try:
            return onnx.ModelProto.FromString(self.content)
        except DecodeError as error:
            raise BenchmarkError(_NOT_ONNX) from error

    def inputs(self) -> list[Port]:
        """Returns the inputs as the graph lists them, which may include weights."""
        return _ports(_core.model_inputs(self.content))

    def outputs(self) -> list[Port]:
        return _ports(_core.model_outputs(self.content))

    def external_files(self) -> dict[str, int]:
        """Maps each external data file to the minimum size that it must have."""
        if b"location" not in self.content:  # this test is quicker than walking a large graph
            return {}
        files: dict[str, int] = {}
        try:
            for entries in _core.external_data(self.content):
                end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
                files[entries["location"]] = max(files.get(entries["location"], 0), end)
        except (KeyError, ValueError) as error:
            raise BenchmarkError(_NOT_ONNX) from error
        return files


def _ports(declared: Iterable["_core.PortFields"]) -> list[Port]:
    return [
        Port(name, kind, NAMES_IN_ONNX.get(element_type, ""), shape, optional)
        for name, kind, element_type, shape, optional in declared
    ]


def read_skeleton(path: Path) -> Skeleton | None:
    """Reads a model's skeleton. Returns None for the .ort format, whose graph we do not read."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
            if not head:
                raise BenchmarkError("the file is empty; download or export it again")
            if head[4:8] == b"ORTM":
                return None
            for signature, problem in _OTHER_FORMATS.items():
                if head.lstrip().lower().startswith(signature.lower()):
                    raise BenchmarkError(problem)
            if head[0] != 0x08:  # every writer starts with ir_version
                raise BenchmarkError(_NOT_ONNX)
            return Skeleton(_core.strip_weights(file, KEPT_TENSOR_BYTES))
    except OSError as error:
        raise BenchmarkError(f"cannot read it ({error.strerror}); check the path") from error
    except EOFError as error:
        raise BenchmarkError(_TRUNCATED) from error
    except ValueError as error:
        raise BenchmarkError(_NOT_ONNX) from error
