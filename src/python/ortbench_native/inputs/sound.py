"""Reads sound files as waveforms, or as Whisper's log-mel spectrogram."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ..core.errors import UsageError
from ..core.files import check_input
from ..core.tensors import Array, Port, numpy_dtype
from ..core.text import listing
from ..models.decoders.files import PREPROCESSOR
from .reading import Request, Sample, Samples, labels_of_file

_USUAL_RATE, _LONGEST_SECONDS = 16000, 3600
_WHISPER_WINDOW, _WHISPER_HOP = 400, 160
_FEATURES = re.compile("feat|mel|fbank|mfcc|spec(?!ies)", re.I)
_KNOWN_KEYS = {
    "feature_extractor_type", "processor_class", "feature_size", "sampling_rate", "do_normalize",
    "return_attention_mask", "chunk_length", "n_samples", "nb_max_frames", "mel_filters",
}  # fmt: skip
# These keys are supported only with these values.
_FIXED_KEYS = {
    "n_fft": _WHISPER_WINDOW,
    "hop_length": _WHISPER_HOP,
    "dither": 0,
    "padding_value": 0,
    "padding_side": "right",
}


def _length(path: Path, rate: int) -> int:
    check_input(path, UsageError)
    try:
        seconds = soundfile.info(path).duration
    except RuntimeError as error:
        raise UsageError(
            f"{path} cannot be read as sound ({error}); convert it to WAV or FLAC"
        ) from error
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise UsageError(f"{path} is empty or over an hour long; give another")
    return int(seconds * rate)


@lru_cache(maxsize=1)  # a file's chunks are read one after another
def _wave(path: Path, rate: int, stamp: int) -> Array:
    """Returns the sound as mono at `rate`. `stamp` only makes the cache notice a changed file."""
    try:
        channels, file_rate = soundfile.read(path, dtype="float32", always_2d=True)
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"{path} is damaged or cut short ({error}); copy it again") from error
    return np.asarray(soxr.resample(channels.mean(axis=1), file_rate, rate))


def _mel_filters(bins: int, rate: int) -> Array:
    """Returns mel filters on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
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


def _config(request: Request) -> dict[str, Any]:
    """Returns the feature extractor's settings.

    An unknown extractor or key is refused, since it might change the values.
    """
    config = {key: value for key, value in request.preprocessor().items() if value is not None}
    kind = config.get("feature_extractor_type")
    unknown = [k for k, v in config.items() if k not in _KNOWN_KEYS and _FIXED_KEYS.get(k) != v]
    if kind not in (None, "WhisperFeatureExtractor", "Wav2Vec2FeatureExtractor"):
        unknown = [kind]
    unknown += [k for k in ("sampling_rate", "n_samples") if not isinstance(config.get(k, 1), int)]
    if unknown:
        raise UsageError(
            f"its {PREPROCESSOR} has {listing(unknown)}, which cannot be followed; use "
            "'ortbench record', or give the features as .npz files"
        )
    return {"do_normalize": kind == "Wav2Vec2FeatureExtractor"} | config


def _is_whisper(config: Mapping[str, Any]) -> bool:
    return config.get("feature_extractor_type") == "WhisperFeatureExtractor"


def _takes_features(port: Port) -> bool:
    """Whether the input takes features, such as a spectrogram, and not a waveform.

    A waveform's only axes are the batch, a single channel and time.
    """
    *others, last = port.shape or ()
    if _FEATURES.search(port.name):
        return True
    if any(isinstance(axis, int) and axis > 1 for axis in others[1:]):
        return True
    has_frames = any(isinstance(axis, str) and "chan" not in axis.lower() for axis in others[1:])
    return bool(others[1:]) and isinstance(last, int) and (last < 160 or has_frames)


def _piece_length(port: Port, config: Mapping[str, Any], request: Request) -> int | None:
    """Returns the length of each piece in audio samples, or None if the model takes whole files."""
    if _is_whisper(config):
        return int(config.get("n_samples", config.get("chunk_length", 30) * _USUAL_RATE))
    if _takes_features(port):
        raise UsageError(
            f"input '{port.name}' takes features, and only Whisper's can be made, by its "
            f"{PREPROCESSOR}; use 'ortbench record'"
        )
    last = (port.shape or ())[-1]
    is_sized = (
        isinstance(last, int)
        or last in request.workload.dims
        or port.name in request.workload.shapes
    )
    if is_sized or request.is_stream:
        return request.planned(port.name).tensors[0].shape[-1]
    return None


def read(request: Request) -> Samples:
    port, config = _sound_port(request), _config(request)
    rate = request.workload.sample_rate or int(config.get("sampling_rate", _USUAL_RATE))
    is_whisper = _is_whisper(config)
    length = _piece_length(port, config, request)
    file_lengths = {path: max(_length(path, rate), 1) for path in request.files}
    pieces = [
        (path, start) for path, n in file_lengths.items() for start in range(0, n, length or n)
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
            if config["do_normalize"]:
                wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
            values = wave.reshape(*[1] * max(len(port.shape or ()) - 1, 1), -1)
        found = {each.name: np.ones((1, len(wave)), numpy_dtype(each.dtype)) for each in masks}
        return found | {port.name: values.astype(numpy_dtype(port.dtype))}

    if request.workload.sample_rate:
        why = "by --sample-rate"
    elif "sampling_rate" in config:
        why = f"by {PREPROCESSOR}"
    else:
        why = "by default; see --sample-rate"
    if is_whisper:
        form = "Whisper's spectrogram"
    elif config.get("do_normalize"):
        form = "normalised"
    else:
        form = "-1..1"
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
        seconds=sum(file_lengths.values()) / rate,
    )
