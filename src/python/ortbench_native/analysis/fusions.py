"""Which fused operators a transformer should have."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from ..records import Notice

COUNTED = (
    "EmbedLayerNormalization", "Attention", "MultiHeadAttention", "Gelu", "FastGelu", "BiasGelu",
    "GemmFastGelu", "LayerNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization", "RotaryEmbedding", "QOrderedAttention", "QOrderedGelu",
    "QOrderedLayerNormalization", "QOrderedMatMul",
)  # fmt: skip
_WITH_PLAIN_EMBEDDINGS = ("bert", "distilbert")


class Architecture(Protocol):
    @property
    def architecture(self) -> str: ...
    @property
    def activation(self) -> str: ...
    @property
    def layers(self) -> int: ...
    @property
    def heads(self) -> int: ...


def about_fusions(
    counts: Mapping[str, int], facts: Architecture, switches: Collection[str], optimizer: str
) -> Iterator[Notice]:
    # Each with how many there should be, and the switch that turns it off.
    expected = {
        "Attention": (facts.layers * bool(facts.heads), "disable_attention"),
        "Gelu": (facts.layers * ("gelu" in facts.activation), "disable_gelu"),
        "EmbedLayerNormalization": (
            int(facts.architecture in _WITH_PLAIN_EMBEDDINGS),
            "disable_embed_layer_norm",
        ),
        "SkipLayerNormalization": (facts.layers * bool(facts.heads), "disable_skip_layer_norm"),
    }
    missing = []
    for name, (wanted, switch) in expected.items():
        found = sum(n for op, n in counts.items() if op.replace("Simplified", "").endswith(name))
        if found < wanted and switch not in switches:
            missing.append(f"{name} ({found} of {wanted})")
    if missing:
        advice = (
            "try another version of transformers"
            if optimizer == "by_script"
            else "try -o by_script"
        )
        yield Notice(
            "fusion_missing",
            f"not fused: {', '.join(missing)}, so ONNX Runtime could be faster; {advice}",
        )
