"""Which fused operators a transformer should have."""

from collections.abc import Collection, Iterator, Mapping

from ...models.pretrained import Facts
from ...records import Notice

_WITH_PLAIN_EMBEDDINGS = ("bert", "distilbert")


def about_fusions(
    counts: Mapping[str, int], facts: Facts, switches: Collection[str], optimizer: str
) -> Iterator[Notice]:
    blocks = facts.layers if facts.heads else 0
    embeddings = 1 if facts.architecture in _WITH_PLAIN_EMBEDDINGS else 0
    # Each with how many there should be, and the switch that turns it off.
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
        yield Notice(
            "fusion_missing",
            f"not fused: {', '.join(missing)}, so ONNX Runtime could be faster; try {advice}",
        )
