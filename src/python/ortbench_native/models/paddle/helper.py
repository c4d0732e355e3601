"""A script that runs in Paddle's environment, in an empty folder. It cannot import our package."""

import shutil
import subprocess
import sys
from pathlib import Path

WEIGHTS = "model.pdiparams"


def gather(program: Path, weights: str) -> str:
    """Copies a model to the working folder, and returns the name of its program file.

    The copy has all weights in one file, which is the only layout that current tools read.
    """
    name = "model.json" if program.suffix == ".json" else "model.pdmodel"
    shutil.copyfile(program, name)
    with Path(WEIGHTS).open("wb") as combined:
        for part in [Path(weights)] if weights else weight_files(program):
            with part.open("rb") as file:
                shutil.copyfileobj(file, combined)
    return name


def weight_files(program: Path) -> list[Path]:
    """Returns the files of the separate weights, in the order in which Paddle combines them."""
    from paddle.base.core import ProgramDesc

    # This needs a name of its own, since the variables below do not keep it alive.
    description = ProgramDesc(program.read_bytes())
    variables = description.block(0).all_vars()
    names = {variable.name() for variable in variables if variable.persistable()}
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            sys.exit(f"error: the weight {name} lies outside the model's folder")
    return [program.parent / name for name in sorted(names - {"feed", "fetch"})]


def convert(name: str) -> None:
    flags = ["--model_dir", ".", "--model_filename", name, "--params_filename", WEIGHTS]
    # paddle2onnx's default optimiser would run pip.
    flags += ["--opset_version", "13", "--optimize_tool", "None", "--save_file", "model.onnx"]
    start = "from paddle2onnx.command import main; main()"
    subprocess.run([sys.executable, "-I", "-c", start, *flags], check=False)


def run(name: str) -> None:
    """Runs the model on inputs.npz, whose `names` lists its arrays, and writes outputs.npz."""
    import numpy as np
    from paddle import inference

    config = inference.Config(name, WEIGHTS)
    config.disable_gpu()
    config.disable_glog_info()
    # The reference outputs come from the unoptimised kernels.
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor, given = inference.create_predictor(config), np.load("inputs.npz")
    wanted, names = predictor.get_input_names(), given["names"].tolist()
    if not set(names) <= set(wanted):
        names = wanted  # match the inputs by position
    for index, input_name in enumerate(names):
        predictor.get_input_handle(input_name).copy_from_cpu(given[f"arr_{index}"])
    predictor.run()
    outputs = (predictor.get_output_handle(each) for each in predictor.get_output_names())
    np.savez("outputs.npz", *(output.copy_to_cpu() for output in outputs))


if __name__ == "__main__":
    job, program_path, weights_path = sys.argv[1:]
    {"convert": convert, "run": run}[job](gather(Path(program_path), weights_path))
