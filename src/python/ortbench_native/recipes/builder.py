"""Runs the steps in a worker, so that one that crashes or hangs costs only its recipe."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..core.errors import BenchmarkError
from ..core.recipe import Recipe
from ..workers.commands import python_command
from ..workers.local_process import start_process
from ..workers.process import WorkerError
from ..workers.protocol import Message
from ..workers.worker import Worker
from .jobs import Job, Layer


class Builder:
    def __init__(
        self, source: Path, scratch: Path, calibration: Sequence[Path], custom_ops: Sequence[str]
    ) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        self._job = Job(
            source=str(source),
            scratch=str(scratch),
            recipe=Recipe(),
            calibration=tuple(map(str, calibration)),
            custom_ops=tuple(str(Path(each).absolute()) for each in custom_ops),
        )
        self._worker: Worker | None = None

    def build(self, recipe: Recipe, output: Path, timeout_s: float) -> None:
        """Writes the model, and any weights file beside it."""
        self._ask("build", recipe, output, timeout_s)

    def build_switchable(self, recipe: Recipe, output: Path, timeout_s: float) -> list[Layer]:
        """Writes a float model in which one layer at a time can take the recipe's form."""
        reply = self._ask("build_switchable", recipe, output, timeout_s)
        return msgspec.json.decode(reply.view("answer"), type=list[Layer])

    def _ask(self, step: str, recipe: Recipe, output: Path, timeout_s: float) -> Message:
        if self._worker is None:
            command = python_command(f"{__package__}.steps", "")
            self._worker = Worker(start_process(command, {}, False))
        job = msgspec.json.encode(replace(self._job, recipe=recipe, output=str(output)))
        try:
            return self._worker.ask({"op": step, "job": job}, "making the model", timeout_s)
        except WorkerError as error:
            raise BenchmarkError(str(error)) from error
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()
