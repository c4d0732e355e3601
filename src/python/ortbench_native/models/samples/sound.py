"""Sound files, as waves or as Whisper's spectrogram."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ...core.errors import UsageError
from ...core.files import refuse_lfs_pointer
from ...core.tensors import Array, Port, numpy_dtype
from ..decoders.files import PREPROCESSOR
from .reading import Request, Sample, Samples, labels_of_file

_USUAL_RATE, _LONGEST_SECONDS = 16000, 3600
_WHISPER_WINDOW, _WHISPER_HOP = 400, 160


def _length(path: Path, rate: int) -> int:
    refuse_lfs_pointer(path, UsageError)
    try:
        seconds = soundfile.info(path).duration
    except RuntimeError as error:
        raise UsageError(f"{path} cannot be read as sound ({error}); remove it") from error
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise UsageError(f"{path} is empty or over an hour long; give another")
    return int(seconds * rate)


@lru_cache(maxsize=1)  # a file's chunks are read one after another
def _wave(path: Path, rate: int, stamp: int) -> Array:
    channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(channels.mean(axis=1), own_rate, rate))


def _mel_filters(bins: int, rate: int) -> Array:
    """Slaney's scale, which is linear up to 1 kHz and logarithmic beyond."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(rate / 2000) / step, bins + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_WHISPER_WINDOW, 1 / rate)
    return np.array([
        np.interp(hertz, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in np.lib.stride_tricks.sliding_window_view(edges, 3)
    ])  # fmt: skip


def whisper_features(wave: Array, bins: int, rate: int) -> Array:
    padded = np.pad(wave, _WHISPER_WINDOW // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WHISPER_WINDOW)[::_WHISPER_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WHISPER_WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(_mel_filters(bins, rate) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4)


def _sound_port(request: Request) -> Port:
    given = request.workload.overrides
    ports = [p for p in request.ports if "float" in p.dtype and p.shape and p.name not in given]
    if not ports:
        raise UsageError("no input takes sound, as floats; give other data")
    return ports[0]


def _piece_length(port: Port, config: Mapping[str, Any], request: Request) -> int | None:
    """Returns None where the model takes a whole file at once."""
    if "whisper" in str(config.get("feature_extractor_type")).lower():
        return int(config.get("n_samples", 30 * _USUAL_RATE))
    *others, last = port.shape or ()
    if any(isinstance(axis, int) and axis > 1 for axis in others[1:]) or (
        others[1:] and isinstance(last, int) and last < 160
    ):
        raise UsageError(
            f"input '{port.name}' takes features, and only Whisper's can be made, by its "
            f"{PREPROCESSOR}; use 'ortbench record'"
        )
    is_sized = (
        isinstance(last, int)
        or last in request.workload.dims
        or port.name in request.workload.shapes
    )
    return (
        request.planned(port.name).tensors[0].shape[-1] if is_sized or request.is_stream else None
    )


def read(request: Request) -> Samples:
    port, config = _sound_port(request), request.preprocessor()
    rate = request.workload.sample_rate or int(config.get("sampling_rate", _USUAL_RATE))
    is_whisper = "whisper" in str(config.get("feature_extractor_type")).lower()
    length = _piece_length(port, config, request)
    pieces = [
        (path, start)
        for path in request.files
        for whole in [max(_length(path, rate), 1)]
        for start in range(0, whole, length or whole)
    ]
    masks = [each for each in request.ports if "mask" in each.name and not is_whisper]

    def sample(number: int) -> Sample:
        path, start = pieces[number]
        wave = _wave(path, rate, path.stat().st_mtime_ns)
        if length:
            wave = np.pad(piece := wave[start : start + length], (0, length - len(piece)))
        if is_whisper:
            values = whisper_features(wave, int(config.get("feature_size", 80)), rate)[None]
        else:
            if config.get("do_normalize"):
                wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
            values = wave.reshape(*[1] * max(len(port.shape or ()) - 1, 1), -1)
        found = {each.name: np.ones((1, len(wave)), numpy_dtype(each.dtype)) for each in masks}
        return found | {port.name: values.astype(numpy_dtype(port.dtype))}

    why = f"by {PREPROCESSOR}" if "sampling_rate" in config else "by default; see --sample-rate"
    why = "by --sample-rate" if request.workload.sample_rate else why
    form = (
        "Whisper's spectrogram"
        if is_whisper
        else "normalised"
        if config.get("do_normalize")
        else "-1..1"
    )
    cut = f"in pieces of {length:,} samples" if length else "whole files"
    guessed = bool(length) and not is_whisper and request.planned(port.name).guessed

    def name(number: int) -> str:
        path, start = pieces[number]
        return request.name_of(path) + (f" at {start / rate:.2f} s" if length else "")

    return Samples(
        len(pieces),
        sample,
        f"sound: mono at {rate:,} Hz ({why}); {form}; {cut}",
        name,
        guessed=guessed,
        labels=lambda number: labels_of_file(pieces[number][0]),
    )
