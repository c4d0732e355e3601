"""From a matrix to validated variants, and to groups of cases that share their inputs."""

import itertools
from collections.abc import Callable, Iterator

from ...core.case import Case
from ...core.errors import BenchmarkError, UsageError
from ...core.text import listing, plural
from ...engines import PYTORCH
from ...measure.resolve import Resolver
from ...models.pretrained import Facts
from ...models.source import Source
from ...records import Notice, SuiteWorkload, Transformer, Variant
from ...targets.machine import available_memory
from ...workloads.program import Program
from . import variants
from .cache import Cache
from .inputs import program_with, timed_arrays
from .jobs import SEQUENCE
from .matrix import Matrix


class Suite:
    def __init__(
        self, matrix: Matrix, cache: Cache, resolver: Resolver, announce: Callable[[str], None]
    ) -> None:
        self._matrix, self._cache = matrix, cache
        self._resolver, self._announce = resolver, announce
        self.variants: dict[Transformer, Variant] = {}
        self.groups: list[list[Case]] = []
        self.warnings: list[Notice] = []
        self.sources: dict[Transformer, Source] = {}
        self._facts: dict[str, Facts] = {}

    def prepare(self) -> None:
        matrix = self._matrix
        needs_cuda = matrix.use_gpu and not set(PYTORCH).isdisjoint(matrix.engines)
        if needs_cuda and not self._cache.ask({"op": "has_cuda"}).integer("answer"):
            raise UsageError("PyTorch finds no CUDA device; install a CUDA build, or leave out -g")
        for name in matrix.models:
            counts = self._make_variants(name)
            shapes = list(self._shapes(name))
            for count, threads, (batch, dims) in itertools.product(counts, matrix.threads, shapes):
                forms = matrix.forms(name, count)
                self.groups.append([self._case(form, threads, batch, dims) for form in forms])

    def program_of(self, case: Case) -> Program:
        workload = case.workload
        assert isinstance(workload, SuiteWorkload) and workload.transformer
        form = workload.transformer
        if error := self.variants[form].error:
            raise BenchmarkError(error)
        facts, length = self._facts[form.model], workload.dims.get(SEQUENCE, 0)
        if length > (facts.longest or length):
            raise BenchmarkError(f"it takes at most {facts.longest} tokens; lower -s")
        # Far less than the model will need, so only sizes that cannot work are stopped here.
        if (workload.batch or 1) * (64 * length or 1 << 20) > available_memory():
            raise BenchmarkError("that batch does not fit in memory; lower -b")
        return program_with(self.sources[form], form, facts, timed_arrays(facts, workload))

    def _make_variants(self, name: str) -> list[int]:
        """Returns the numbers of inputs that the model has."""
        matrix, counts = self._matrix, list(self._matrix.input_counts)
        try:
            model = variants.examine(name, matrix, self._cache)
        except BenchmarkError as error:
            for form in (form for count in counts for form in matrix.forms(name, count)):
                self.variants[form] = Variant(transformer=form, error=str(error))
            return counts
        self._facts[name], most = model.facts, len(model.facts.inputs)
        if max(counts) > most:
            message = f"{name} takes {plural(most, 'input')}, so -i {max(counts)} counts as {most}"
            self.warnings.append(Notice("fewer_inputs", message))
        counts = list(dict.fromkeys(min(count, most) for count in counts))
        forms = [form for count in counts for form in matrix.forms(name, count)]
        built = [variants.build(form, model, matrix, self._cache) for form in forms]
        self._cache.close()  # its process holds a copy of the model
        for form, each in zip(forms, built, strict=True):
            if each.source:
                self._announce(f"validate: {name}, {plural(form.inputs, 'input')}, {form.label}")
                self.sources[form] = each.source
            self.variants[form] = variants.validated(each, model, matrix, self._resolver)
        return counts

    def _shapes(self, name: str) -> Iterator[tuple[int, dict[str, int]]]:
        facts, lengths = self._facts.get(name), list(self._matrix.lengths)
        too_long = [n for n in lengths if facts and not facts.image and n > (facts.longest or n)]
        # With no length left, they stay, and fail: a model must not vanish from the results.
        if facts and self._matrix.batches and 0 < len(too_long) < len(lengths):
            message = (
                f"{name} takes at most {facts.longest} tokens, so -s {listing(too_long)} is skipped"
            )
            self.warnings.append(Notice("length_skipped", message))
            lengths = [length for length in lengths if length not in too_long]
        for batch in self._matrix.batches:
            if facts and facts.image:
                yield batch, {}
            else:
                yield from ((batch, {SEQUENCE: length}) for length in lengths)

    def _case(self, form: Transformer, threads: int, batch: int, dims: dict[str, int]) -> Case:
        source, matrix = self.sources.get(form), self._matrix
        workload = SuiteWorkload(
            model=str(source.file.path) if source else form.model,
            batch=batch,
            dims=dims,
            generate=True,
            seed=matrix.seed,
            transformer=form,
        )
        return Case(workload, matrix.settings(form, threads), matrix.plan())
