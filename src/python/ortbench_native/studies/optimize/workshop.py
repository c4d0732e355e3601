"""The candidates' files and losses. They lie in the cache until the search ends, for --resume."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from ...core.cache import cache_entry, remove_entry
from ...core.case import Case
from ...core.errors import BenchmarkError
from ...core.files import drafted_folder, write_atomically
from ...core.keys import short_hash
from ...core.recipe import Recipe
from ...core.samples import AllData
from ...core.tensors import to_array
from ...measure.answers.judging import judge_sides
from ...measure.group import Group
from ...measure.preparing import assign_program
from ...measure.scheduler import Scheduler
from ...recipes.builder import Builder
from ...recipes.jobs import Layer
from ...results.records import Agreement
from .ranking import SwitchedCalls, harm_of, smooth_measure
from .tasks import Task


class Workshop:
    def __init__(self, scheduler: Scheduler, task: Task, output: Path, extra_key: object) -> None:
        self._scheduler, self._task, self._name = scheduler, task, output.name
        self.graphs = task.graphs(output.name)
        key = Group([task.case], scheduler.resolver).ids, str(output.absolute()), extra_key
        self._folder = cache_entry("optimizing", short_hash(key))
        if scheduler.earlier is None:
            remove_entry(self._folder)
        self._folder.mkdir(exist_ok=True)
        self._builders: dict[str, Builder] = {}
        self._cases: dict[Recipe, Case] = {}

    def remembered(self, name: str, number: int) -> int:
        """Returns the number that an interrupted search chose, so that it goes on the same way."""
        if not (file := self._folder / name).exists():
            write_atomically(file, str(number).encode())
        return int(file.read_text())

    def start(self, calibration: AllData | None) -> None:
        """Saves the sets that the builders read: for calibration, and to size the layers."""
        files = []
        for number, data in enumerate(calibration.sets() if calibration else ()):
            if all(len(feed.tensors) == 1 and not feed.sequence for feed in data.feeds):
                files.append(self._folder / f"set-{number}.npz")
                arrays = {feed.name: to_array(feed.tensors[0]) for feed in data.feeds}
                plain = {
                    name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()
                }
                np.savez(files[-1], allow_pickle=False, **plain)
        custom_ops = self._task.case.settings.custom_ops
        for name, source in self.graphs.items():
            scratch = self._folder / f"steps-{name}"
            self._builders[name] = Builder(source.file.path, scratch, files, custom_ops)

    def folder_of(self, recipe: Recipe) -> Path:
        return self._folder / short_hash(recipe)

    def build(self, recipe: Recipe, timeout_s: float) -> Case:
        if recipe not in self._cases:
            if not (folder := self.folder_of(recipe)).exists():
                with drafted_folder(folder) as draft:
                    for name, builder in self._builders.items():
                        builder.build(recipe, draft / name, timeout_s)
            taken = {case.workload.model for case in self._cases.values()}
            name = recipe.title + (f" ({len(taken) + 1})" if recipe.title in taken else "")
            self._cases[recipe] = self._task.case_for(name, folder / self._name)
        return self._cases[recipe]

    def case_of(self, recipe: Recipe) -> Case:
        return self._cases[recipe]

    def bytes_of(self, recipe: Recipe) -> int:
        return sum(path.stat().st_size for path in self.folder_of(recipe).iterdir())

    def judge(
        self, recipes: Sequence[Recipe], data: AllData | None, part: str
    ) -> dict[Recipe, Agreement | BenchmarkError]:
        """Judges the recipes on one part of the data, unless an interrupted search already has."""
        total = data.total if data else 0
        files = {each: self._folder / f"{short_hash((each, part, total))}.json" for each in recipes}
        found: dict[Recipe, Agreement | BenchmarkError] = {}
        for recipe, file in files.items():
            with suppress(OSError, msgspec.DecodeError):
                found[recipe] = msgspec.json.decode(file.read_bytes(), type=Agreement)
        if waiting := [each for each in recipes if each not in found]:
            judged = self._task.judge([self._cases[each] for each in waiting], data)
            for recipe, answers in zip(waiting, judged, strict=True):
                found[recipe] = answers
                if isinstance(answers, Agreement):
                    files[recipe].write_bytes(msgspec.json.encode(answers))
        return found

    def harm_by_layer(
        self, recipe: Recipe, data: AllData, loss_name: str, runs: tuple[int, int], timeout_s: float
    ) -> list[tuple[Layer, float]]:
        """Measures what each layer loses by itself. `runs` has a number to aim for, and a limit."""
        kept = self._folder / f"{short_hash((recipe, 'layers'))}.json"
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(kept.read_bytes(), type=list[tuple[Layer, float]])
        if (program := self._task.single_call()) is None:
            return []
        (folder := self._folder / "switchable").mkdir(exist_ok=True)
        try:
            layers = self._builders[self._name].build_switchable(
                recipe, folder / self._name, timeout_s
            )
            if len(layers) < 2 or runs[1] < len(layers):
                return []
            case = self._task.case_for("its layers, one at a time", folder / self._name)
            baseline, side = Group([self._task.case, case], self._scheduler.resolver).sides
            sample = self._task.for_ranking(data.spread(max(runs[0] // len(layers), 1)))
            assign_program(baseline, program := program._replace(all_data=sample))
            source = self._scheduler.resolver.source(case.workload.model)
            assign_program(side, program._replace(sources=(source,), adapt=None))
            calls = SwitchedCalls(program, len(layers))
            judge_sides(baseline, [side], calls, smooth_measure(loss_name), self._scheduler.sink)
        finally:
            shutil.rmtree(folder)
        if error := side.error or baseline.error:
            raise error
        found = [(layer, harm_of(calls.by_layer.get(n))) for n, layer in enumerate(layers)]
        kept.write_bytes(msgspec.json.encode(found))
        return found

    def close(self, is_finished: bool) -> None:
        for builder in self._builders.values():
            builder.close()
        if is_finished:
            remove_entry(self._folder)
