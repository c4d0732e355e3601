"""Builds and validates a matrix's variants, and groups the cases that share their inputs."""

import itertools
from collections.abc import Callable, Iterator

from ...core.case import Case
from ...core.errors import BenchmarkError, UsageError
from ...core.text import listing, plural
from ...measure.paired import compare
from ...measure.resolve import Resolver
from ...measure.scheduler import Scheduler
from ...models.pretrained import Facts
from ...models.source import Source
from ...results.records import Notice, SuiteWorkload, Transformer, Variant
from ...results.warnings import warning
from ...targets.machine import available_memory
from ...workloads.program import Program
from . import variants
from .cache import Cache
from .inputs import program_with, timed_arrays
from .jobs import SEQUENCE
from .matrix import PRETRAINED_ENGINES, Matrix
from .method import PairedForms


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
        needs_cuda = matrix.use_gpu and not set(PRETRAINED_ENGINES).isdisjoint(matrix.engines)
        if needs_cuda and not self._cache.ask({"op": "has_cuda"}).integer("answer"):
            raise UsageError("PyTorch finds no CUDA device; install a CUDA build, or leave out -g")
        for name in matrix.models:
            counts = self._make_variants(name)
            shapes = list(self._shapes(name))
            for count, threads, (batch, dims) in itertools.product(counts, matrix.threads, shapes):
                forms = matrix.forms(name, count)
                self.groups.append([self._case(form, threads, batch, dims) for form in forms])

    def measure(self, scheduler: Scheduler) -> None:
        scheduler.resolver = self._resolver  # it knows the models that were made
        compare(scheduler, self.groups, PairedForms(self.program_of))

    def program_of(self, case: Case) -> Program:
        workload = case.workload
        assert isinstance(workload, SuiteWorkload) and workload.transformer
        form = workload.transformer
        if error := self.variants[form].error:
            raise BenchmarkError(error)
        facts, length = self._facts[form.model], workload.dims.get(SEQUENCE, 0)
        if length > (facts.longest or length):
            raise BenchmarkError(f"it takes at most {facts.longest} tokens; lower -s")
        # This estimate is far below the real need, so it only rejects sizes that cannot work.
        if (workload.batch or 1) * (64 * length or 1 << 20) > available_memory():
            raise BenchmarkError("that batch does not fit in memory; lower -b")
        return program_with(self.sources[form], form, facts, timed_arrays(facts, workload))

    def _make_variants(self, name: str) -> list[int]:
        """Builds and validates the variants. Returns the input counts, capped at the model's."""
        matrix, counts = self._matrix, list(self._matrix.input_counts)
        try:
            model = variants.examine(name, matrix, self._cache)
        except BenchmarkError as error:
            for form in (form for count in counts for form in matrix.forms(name, count)):
                self.variants[form] = Variant(transformer=form, error=str(error))
            return counts
        self._facts[name], most = model.facts, len(model.facts.inputs)
        if max(counts) > most:
            self.warnings.append(
                warning(
                    "fewer_inputs",
                    model=name,
                    inputs=plural(most, "input"),
                    asked=max(counts),
                    most=most,
                )
            )
        counts = list(dict.fromkeys(min(count, most) for count in counts))
        forms = [form for count in counts for form in matrix.forms(name, count)]
        built = [variants.build(form, model, self._cache) for form in forms]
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
        # If every length is too long, they are all kept so that the cases fail. Otherwise the model
        # would silently vanish from the results.
        if facts and self._matrix.batches and 0 < len(too_long) < len(lengths):
            self.warnings.append(
                warning(
                    "length_skipped", model=name, longest=facts.longest, lengths=listing(too_long)
                )
            )
            lengths = [length for length in lengths if length not in too_long]
        for batch in self._matrix.batches:
            if facts and facts.image:
                yield batch, {}
            else:
                yield from ((batch, {SEQUENCE: length}) for length in lengths)

    def _case(self, form: Transformer, threads: int, batch: int, dims: dict[str, int]) -> Case:
        source, matrix = self.sources.get(form), self._matrix
        workload = SuiteWorkload(
            model=variants.name_of_source(source) if source else form.model,
            batch=batch,
            dims=dims,
            generate=True,
            seed=matrix.seed,
            transformer=form,
        )
        return Case(workload, matrix.settings(form, threads), matrix.plan())
