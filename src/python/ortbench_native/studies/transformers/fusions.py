"""Which fused operators a transformer should have."""

from collections.abc import Collection, Iterator, Mapping

from ...models.pretrained import Facts
from ...results.records import Notice
from ...results.warnings import warning

FUSED_OPERATORS = (
    "EmbedLayerNormalization", "Attention", "MultiHeadAttention", "Gelu", "FastGelu", "BiasGelu",
    "GemmFastGelu", "LayerNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization", "RotaryEmbedding", "QOrderedAttention", "QOrderedGelu",
    "QOrderedLayerNormalization", "QOrderedMatMul",
)  # fmt: skip
_WITH_PLAIN_EMBEDDINGS = ("bert", "distilbert")


def about_fusions(
    counts: Mapping[str, int], facts: Facts, switches: Collection[str], optimizer: str
) -> Iterator[Notice]:
    blocks = facts.layers if facts.heads else 0
    embeddings = 1 if facts.architecture in _WITH_PLAIN_EMBEDDINGS else 0
    # For each operator: the expected count, and the switch that disables its fusion.
    expected = {
        "Attention": (blocks, "disable_attention"),
        "Gelu": (facts.layers if "gelu" in facts.activation else 0, "disable_gelu"),
        "EmbedLayerNormalization": (embeddings, "disable_embed_layer_norm"),
        "SkipLayerNormalization": (blocks, "disable_skip_layer_norm"),
    }
    missing = []
    for name, (wanted, switch) in expected.items():
        found = sum(n for op, n in counts.items() if op.replace("Simplified", "").endswith(name))
        if found < wanted and switch not in switches:
            missing.append(f"{name} ({found} of {wanted})")
    if missing:
        advice = "another version of transformers" if optimizer == "by_script" else "-o by_script"
        yield warning("fusion_missing", operators=", ".join(missing), remedy=advice)
