"""Greedy generation by a Python loop and by onnxruntime-genai, which share no code with ours."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime


class Generated(NamedTuple):
    ids: list[int]
    step_ns: float  # the mean over the tokens after the first


def _session(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


class PythonLoop:
    def __init__(self, folder: Path) -> None:
        merged = folder / "decoder_model_merged.onnx"
        self.encoder = _session(folder / "encoder_model.onnx") if merged.exists() else None
        self._decoder = _session(merged if self.encoder else folder / "model.onnx")
        self._names = [port.name for port in self._decoder.get_inputs()]
        self._outputs = [port.name for port in self._decoder.get_outputs()]
        self._start, self._depth = {}, 0
        for port in self._decoder.get_inputs():
            if port.name.startswith("past"):
                if isinstance(size := port.shape[3], str):
                    config = json.loads((folder / "genai_config.json").read_text())
                    size = config["model"]["decoder"]["head_size"]
                self._start[port.name] = np.zeros((1, port.shape[1], 0, size), np.float32)

    def encode(self, inputs: dict[str, Any]) -> None:
        assert self.encoder
        self._start["encoder_hidden_states"] = self.encoder.run(None, inputs)[0]
        self._start["encoder_attention_mask"] = inputs.get("attention_mask")

    def fill(self, ids: Sequence[int]) -> None:
        """Every later generation starts after these tokens."""
        self._call(self._start, ids, 0)
        self._depth = len(ids)

    def _call(self, feeds: dict[str, Any], ids: Sequence[int], past: int) -> int:
        total = past + len(ids)
        feeds["input_ids"], feeds["use_cache_branch"] = np.array([ids]), np.array([past > 0])
        feeds["attention_mask"] = np.ones((1, total), np.int64)
        feeds["position_ids"] = np.arange(past, total)[None]
        logits, *caches = self._decoder.run(None, {name: feeds[name] for name in self._names})
        for name, cache in zip(self._outputs[1:], caches, strict=True):
            if past == 0 or "encoder" not in name:
                feeds[name.replace("present", "past_key_values")] = cache
        return int(logits[0, -1].argmax())

    def generate(self, prompt: Sequence[int], count: int) -> Generated:
        feeds = dict(self._start)
        ids, start = [self._call(feeds, prompt, self._depth)], time.perf_counter_ns()
        for past in range(known := self._depth + len(prompt), known + count - 1):
            ids.append(self._call(feeds, ids[-1:], past))
        return Generated(ids, (time.perf_counter_ns() - start) / (count - 1))


class Genai:
    def __init__(self, folder: Path, capacity: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(folder))
        options = {"session_options": {"intra_op_num_threads": 1}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self._model = genai.Model(config)
        search = genai.GeneratorParams(self._model)
        # Its own benchmark holds off the end of the text in this way too.
        search.set_search_options(max_length=capacity, min_length=capacity, do_sample=False)
        self._generator, self._depth = genai.Generator(self._model, search), 0

    def fill(self, ids: Sequence[int]) -> None:
        self._generator.append_tokens(ids)
        self._depth = len(ids)

    def generate(self, prompt: Sequence[int], count: int) -> Generated:
        generator = self._generator
        generator.append_tokens(prompt)
        generator.generate_next_token()
        start = time.perf_counter_ns()
        for _ in range(count - 1):
            generator.generate_next_token()
        step_ns = (time.perf_counter_ns() - start) / (count - 1)
        ids = list(map(int, generator.get_sequence(0)[-count:]))
        generator.rewind_to(self._depth)
        return Generated(ids, step_ns)
