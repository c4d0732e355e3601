"""Time Hugging Face models across engines, precisions and optimisers."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

from ...core import values as v
from .. import flags

DEFAULTS: dict[str, Any] = {
    "models": ["bert-base-cased", "roberta-base", "gpt2"],
    "engines": ["onnxruntime"],
    "precision": ["fp32"],
    "input_counts": [1],
    "batch_sizes": [1],
    "sequence_lengths": [4, 8, 16, 32, 64, 128, 256],
    "num_threads": [0],
    "test_times": 100,
}
_DEV = {
    "models": ["bert-base-cased"],
    "input_counts": [3],
    "sequence_lengths": [8, 128],
    "test_times": 1000,
}
PRESETS: dict[str, dict[str, Any]] = {
    "dev-gpu": _DEV | {"precision": ["fp32", "fp16"], "use_gpu": True},
    "dev-cpu": _DEV | {"precision": ["fp32", "int8"]},
}
_DISABLED = (
    "attention skip_layer_norm embed_layer_norm bias_skip_layer_norm bias_gelu layer_norm gelu "
    "shape_inference group_norm skip_group_norm packed_kv packed_qkv bias_add bias_splitgelu "
    "nhwc_conv rotary_embeddings"
)
SWITCHES = (
    *(f"disable_{name}" for name in _DISABLED.split()),
    *("enable_gelu_approximation", "enable_gemm_fast_gelu", "use_mask_index"),
    *("use_raw_attention_mask", "no_attention_mask", "use_multi_head_attention"),
    "use_group_norm_channels_first",
)
_CLASSES = (
    "AutoModel",
    "AutoModelWithLMHead",
    "AutoModelForSequenceClassification",
    "AutoModelForQuestionAnswering",
    "AutoModelForCausalLM",
)


def _signed(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
        raise ArgumentTypeError(f"needs a whole number, not '{text}'")
    return int(text)


def _input_count(text: str) -> int:
    return int(v.one_of("1", "2", "3")(text))


def add_arguments(parser: ArgumentParser) -> None:
    matrix = parser.add_argument_group("the matrix (lists take spaces or commas)")

    def add_list(names: str, metavar: str, parse: Callable[[str], object], help: str) -> None:
        matrix.add_argument(
            *names.split(), nargs="+", type=v.list_of(parse), metavar=metavar, help=help
        )

    engines = v.one_of("onnxruntime", "torch", "torchscript", "torch2", "tensorflow")
    precisions = v.one_of("fp32", "fp16", "int8", "int8_per_channel", "int4")
    optimizers = v.one_of("by_script", "by_ort", "no_opt")
    # fmt: off
    matrix.add_argument("--preset", choices=PRESETS, help="dev_benchmark.cmd's GPU or CPU modes")
    add_list("-m --models", "NAME", str,
             "hub names or folders (default: bert-base-cased roberta-base gpt2)")
    add_list("-e --engines", "NAME", engines, "onnxruntime (default), torch, torchscript, torch2")
    add_list("-p --precision", "NAME", precisions, "fp32 (default), fp16, int8, int8_per_channel")
    add_list("-o --optimizer_info", "NAME", optimizers, "by_script (default), by_ort, no_opt")
    add_list("-i --input_counts", "N", _input_count, "ids, then the mask, then types (default 1)")
    add_list("-b --batch_sizes", "N", _signed, "default 1; with 0, only export and validate")
    add_list("-s --sequence_lengths", "N", v.count, "default 4 8 16 32 64 128 256")
    add_list("-n --num_threads", "N", _signed, "default 0, the physical cores")

    add = parser.add_argument_group("measuring").add_argument
    add("-t", "--test_times", type=v.count, metavar="N", help="timed runs a case (default 100)")
    add("--processes", type=v.count, metavar="N", help="fresh processes a case (default 4)")
    add("--seed", type=v.whole, default=0, metavar="N", help="seed of the inputs (default 0)")
    add("-g", "--use_gpu", action="store_true", default=None, help="run on a GPU")
    add("--provider", metavar="NAME", help="ONNX Runtime's provider (with -g, default cuda)")
    add("--disable_ort_io_binding", action="store_true",
        help="allocate outputs in each run, and on a GPU copy the tensors")
    add("--enable_arm64_bfloat16_fastmath_mlas_gemm", action="store_true", help="on Arm only")

    add = parser.add_argument_group("models").add_argument
    add("--model_class", choices=_CLASSES, metavar="NAME", help=", ".join(_CLASSES))
    add("--model_source", choices=("pt", "tf"), default="pt", metavar="pt", help="only PyTorch")
    add("--force_num_layers", type=v.count, metavar="N", help="override the number of layers")
    add("--trust_remote_code", action="store_true", help="let a model run code of its own")
    add("-c", "--cache_dir", metavar="FOLDER",
        help="for downloads (default: ./cache_models if it exists, or the hub's cache)")
    add("--onnx_dir", default="onnx_models", metavar="FOLDER", help="default ./onnx_models")
    add("--overwrite", action="store_true", help="export, optimise and quantise again")
    add("-v", "--validate_onnx", action="store_true", help="accepted; validation is always on")
    add("--verbose", action="store_true", help="show the exporter's and the optimiser's logs")

    add = parser.add_argument_group("switches of the by_script optimiser").add_argument
    for switch in SWITCHES:
        add(f"--{switch}", action="store_true")

    add = parser.add_argument_group("the original's files, each with a summary_ copy").add_argument
    add("-d", "--detail_csv", default="detail.csv", metavar="FILE", help="default detail.csv")
    add("-r", "--result_csv", default="result.csv", metavar="FILE", help="default result.csv")
    add("-f", "--fusion_csv", default="fusion.csv", metavar="FILE", help="default fusion.csv")
    # fmt: on
    flags.add_resume(parser, with_dry_run=True)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ..compat.transformers import run

    for name, value in vars(arguments).items():
        if isinstance(value, list) and name != "foreign_flags":
            setattr(arguments, name, [item for items in value for item in items])
    for name, value in (DEFAULTS | PRESETS.get(arguments.preset, {})).items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, value)
    return run(arguments, [switch for switch in SWITCHES if getattr(arguments, switch)])
