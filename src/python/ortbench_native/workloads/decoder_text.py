"""Builds a program that runs a decoder's prefill on chunks of the user's text."""

from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.samples import AllData
from ..core.tensors import InputSet, Port, from_array, numpy_dtype
from ..inputs import passages
from ..models.decoders import tokenizer
from ..models.decoders.decoder import Decoder
from ..models.decoders.files import config_beside, tokenizer_for
from ..models.source import Source
from ..workers.worker import Session
from .decoder_call import Call, dims_of
from .probe import Prober
from .program import Program
from .sampling import timed_sets, timing_order

# Chunks are similar in size, and each timed chunk keeps its own logits allocated.
_MOST_TIMED_CHUNKS = 4


def _decoder(source: Source, session: Session) -> tuple[Decoder, Port]:
    decoder = Decoder(source, session.inputs, session.outputs, config_beside(source.file.name))
    if (port := decoder.port("ids")) is None or decoder.port("encoded"):
        raise UsageError("it is one part of a language model; give --data to 'ortbench generate'")
    return decoder, port


def text_program(
    source: Source, session: Session, workload: Workload, prober: Prober, path: Path
) -> Program:
    if workload.shapes_its_inputs:
        raise UsageError("--data fixes a decoder's inputs; leave out the flags that set them")
    decoder, _ = _decoder(source, session)
    text_tokenizer = tokenizer.load(tokenizer_for(source.file.name, workload.tokenizer))
    data = passages.chunks(path, text_tokenizer, decoder.vocabulary, decoder.context)
    return text_program_like(source, session, workload, prober, data)


def text_program_like(
    source: Source, session: Session, workload: Workload, prober: Prober, data: AllData
) -> Program:
    decoder, port = _decoder(source, session)
    # Setting logits_to_keep to 0 makes the model return the logits of every position.
    logits_to_keep = decoder.port("logits_to_keep")
    overrides = {logits_to_keep.name: "0"} if logits_to_keep else {}

    @cache
    def call_of(length: int) -> tuple[Call, InputSet]:
        shapes = {port.name: (1, length)}
        asked = replace(workload, phase="prefill", shapes=shapes, overrides=overrides)
        call = Call(source, session, asked, None)
        return call, call.feeds()

    def adapt(chunk: InputSet) -> InputSet:
        tokens = passages.tokens_of(chunk).astype(numpy_dtype(port.dtype))
        given = replace(chunk[0], name=port.name, tensors=(from_array(tokens),))
        return tuple(given if f.name == port.name else f for f in call_of(tokens.size)[1])

    timed = timed_sets(data, workload.seed, _MOST_TIMED_CHUNKS)
    sets = tuple(adapt(each.feeds) for each in timed)
    if (outcome := prober.attempt(sets[0])).error and not outcome.timed_out:
        raise BenchmarkError(f"it fails on the text ({outcome.error}); check its tokenizer")
    return Program(
        (source,),
        sets,
        session.inputs,
        session.outputs,
        tuple(dims_of(session.inputs, feeds) for feeds in sets),
        (1,) * len(sets),
        tuple((each.name, each.expected) for each in timed),
        decoder_call=call_of(passages.tokens_of(timed[0].feeds).size)[0].state,
        order=timing_order(sets, workload.seed),
        all_data=data,
        adapt=adapt,
    )
