"""Reads a model's `config.json`, `generation_config.json` and `genai_config.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import BenchmarkError
from ...core.files import check_input

NAMES = ("genai_config.json", "generation_config.json", "config.json")
_CONTEXT_LENGTH_KEYS = (
    "context_length", "max_target_positions", "max_position_embeddings", "n_positions", "n_ctx",
    "max_seq_len",
)  # fmt: skip


def section(parent: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Returns the nested JSON object at these keys, or {} if it is missing or not an object."""
    found: Any = parent
    for key in keys:
        found = found.get(key) if isinstance(found, Mapping) else None
    return found if isinstance(found, dict) else {}


def read_json(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    check_input(path)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise BenchmarkError(
            f"cannot read {path} ({error}); correct it or copy it again"
        ) from error
    if not isinstance(content, dict):
        raise BenchmarkError(f"{path} holds no JSON object; copy it again")
    return content


class Config:
    def __init__(self, files: Mapping[str, Path]) -> None:
        """`files` maps each name in NAMES to a path. Any of them may be missing."""
        self.genai, self._generation, self._model = (read_json(files.get(name)) for name in NAMES)
        self.genai_decoder = section(self.genai, "model", "decoder")
        nested = (section(self._model, name) for name in ("text_config", "decoder"))
        self._sections = self.genai_decoder, section(self.genai, "model"), *nested, self._model

    def number(self, *keys: str) -> int | None:
        """Returns the first positive integer under these keys, most specific section first."""
        values = (each.get(key) for each in self._sections for key in keys)
        return next((value for value in values if type(value) is int and value > 0), None)

    @property
    def context(self) -> int | None:
        if "relative_attention_num_buckets" in self._model and self._model.get("d_kv"):
            return None  # T5 uses relative positions, so its n_positions is not a limit
        return self.number(*_CONTEXT_LENGTH_KEYS)

    @property
    def heads(self) -> int | None:
        return self.number("num_attention_heads", "decoder_attention_heads", "num_heads", "n_head")

    @property
    def cache_heads(self) -> int | None:
        return self.number("num_key_value_heads", "num_kv_heads") or self.heads

    @property
    def head_size(self) -> int | None:
        width, heads = self.number("hidden_size", "d_model", "n_embd"), self.heads
        return self.number("head_size", "head_dim", "d_kv") or (width and heads and width // heads)

    @property
    def is_causal(self) -> bool:
        """Whether the model predicts each next token."""
        names = str(self._model.get("architectures"))
        return "CausalLM" in names or "LMHead" in names

    @property
    def shares_cache(self) -> bool:
        return section(self.genai, "search").get("past_present_share_buffer") is True

    def input_roles(self) -> dict[str, str]:
        """Maps each input name in `genai_config.json` to the standard name of that input."""
        names = section(self.genai_decoder, "inputs").items()
        return {name: standard for standard, name in names if isinstance(name, str)}

    def cache_names(self) -> dict[str, str]:
        """Maps each cache input to its output, using the name patterns in `genai_config.json`."""
        inputs = section(self.genai_decoder, "inputs")
        outputs = section(self.genai_decoder, "outputs")
        found = {}
        for role, input_pattern in inputs.items():
            output_pattern = outputs.get(role.replace("past", "present"))
            if not role.startswith("past"):
                continue
            if isinstance(input_pattern, str) and isinstance(output_pattern, str):
                for layer in map(str, range(min(self.number("num_hidden_layers") or 0, 4096))):
                    found[input_pattern.replace("%d", layer)] = output_pattern.replace("%d", layer)
        return found

    def image_shape(self) -> tuple[int, ...]:
        encoder = section(self._model, "encoder")
        side = encoder.get("image_size")
        sides = side if isinstance(side, list) else [side, side]
        return (encoder.get("num_channels", 3), *sides) if side else ()

    def start_tokens(self) -> list[int]:
        """Returns the tokens with which the decoder of an encoder-decoder model starts.

        For Whisper, these are the tokens that ask for a transcription in English.
        """
        generation = self._generation
        starts = (
            each.get(key)
            for key in ("decoder_start_token_id", "bos_token_id")
            for each in (generation, self._model, *self._sections)
        )
        tokens = [next((token for token in starts if type(token) is int), 0)]
        if "no_timestamps_token_id" in generation:
            if generation.get("is_multilingual"):
                tokens.append(section(generation, "lang_to_id").get("<|en|>", -1))
                tokens.append(section(generation, "task_to_id").get("transcribe", -1))
            tokens.append(generation["no_timestamps_token_id"])
        elif isinstance(forced := self._model.get("forced_decoder_ids"), list):
            tokens += [pair[-1] for pair in forced if isinstance(pair, list) and pair]
        return [token for token in tokens if type(token) is int and token >= 0]
