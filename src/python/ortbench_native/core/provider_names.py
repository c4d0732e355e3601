"""Normalises the names of execution providers, and lists which ones use a GPU."""

import re


def is_library(choice: str) -> bool:
    return bool(re.search(r"[/\\]|\.(so|dll|dylib)\b", choice, re.I))


def short_name(choice: str) -> str:
    """`CUDAExecutionProvider` becomes `cuda`. A library's path stays as it is."""
    return choice if is_library(choice) else choice.lower().replace("executionprovider", "")


GPU_PROVIDERS = ("cuda", "tensorrt", "nvtensorrtrtx", "dml", "migraphx", "rocm", "webgpu")
NVIDIA_PROVIDERS = ("cuda", "cudaplugin", "tensorrt", "nvtensorrtrtx")
# Each provider's own option for capturing a graph.
GRAPH_OPTIONS = {
    "cuda": "enable_cuda_graph",
    "cudaplugin": "enable_cuda_graph",
    "nvtensorrtrtx": "enable_cuda_graph",
    "tensorrt": "trt_cuda_graph_enable",
    "webgpu": "enableGraphCapture",
}
CAPTURING_BY_DEFAULT = ("nvtensorrtrtx",)


def is_gpu(provider: str) -> bool:
    return short_name(provider) in (*GPU_PROVIDERS, *NVIDIA_PROVIDERS)


def is_off(value: str) -> bool:
    return value.lower() in ("0", "false")
