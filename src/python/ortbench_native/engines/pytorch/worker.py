"""The entry point of PyTorch's worker."""

from ..python_loop import PythonCaller, serve_caller


def serve(engine: str) -> int:
    def make_caller() -> PythonCaller:
        from .caller import TorchCaller  # importing PyTorch is part of a cold start

        return TorchCaller(engine)

    return serve_caller(make_caller)
