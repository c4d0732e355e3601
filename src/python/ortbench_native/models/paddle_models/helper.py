"""Runs in Paddle's environment, in an empty folder, and so imports nothing of ours."""

import shutil
import subprocess
import sys
from pathlib import Path

WEIGHTS = "model.pdiparams"


def gather(program: Path, weights: str) -> str:
    """Copies a model here in the one layout that today's tools read. Returns its program's name."""
    name = "model.json" if program.suffix == ".json" else "model.pdmodel"
    shutil.copyfile(program, name)
    with Path(WEIGHTS).open("wb") as whole:
        for part in [Path(weights)] if weights else weight_files(program):
            with part.open("rb") as file:
                shutil.copyfileobj(file, whole)
    return name


def weight_files(program: Path) -> list[Path]:
    """In the order in which Paddle combines them."""
    from paddle.base.core import ProgramDesc

    description = ProgramDesc(program.read_bytes())  # its variables do not keep it alive
    variables = description.block(0).all_vars()
    names = {variable.name() for variable in variables if variable.persistable()}
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            sys.exit(f"error: the weight {name} lies outside the model's folder")
    return [program.parent / name for name in sorted(names - {"feed", "fetch"})]


def convert(name: str) -> None:
    flags = ["--model_dir", ".", "--model_filename", name, "--params_filename", WEIGHTS]
    # Its default optimiser would run pip.
    flags += ["--opset_version", "13", "--optimize_tool", "None", "--save_file", "model.onnx"]
    start = "from paddle2onnx.command import main; main()"
    subprocess.run([sys.executable, "-I", "-c", start, *flags], check=False)


def run(name: str) -> None:
    """From inputs.npz, whose arrays are in the order of its `names`, to outputs.npz."""
    import numpy as np
    from paddle import inference

    config = inference.Config(name, WEIGHTS)
    config.disable_gpu()
    config.disable_glog_info()
    # The plain kernels are the reference.
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor, given = inference.create_predictor(config), np.load("inputs.npz")
    wanted, names = predictor.get_input_names(), given["names"].tolist()
    for place, input_name in enumerate(names if set(names) <= set(wanted) else wanted):
        predictor.get_input_handle(input_name).copy_from_cpu(given[f"arr_{place}"])
    predictor.run()
    outputs = (predictor.get_output_handle(each) for each in predictor.get_output_names())
    np.savez("outputs.npz", *(output.copy_to_cpu() for output in outputs))


if __name__ == "__main__":
    job, program_path, weights_path = sys.argv[1:]
    {"convert": convert, "run": run}[job](gather(Path(program_path), weights_path))
