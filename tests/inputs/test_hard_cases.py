import pytest

from hard_cases import CASES
from support import QUICK

# The values that make each model do its work, where that depends on them.
VALUES = {
    "gather_small_table": {"ids": "0..6"},
    "gather_behind_other_ops": {"codes": "0..1"},
    "gather_inside_if": {"ids": "0..2"},
    "token_type_table": {"input_ids": "0..49", "token_type_ids": "0..1", "attention_mask": "1"},
    "range_step_and_top_k": {"step": "1", "k": "5"},
    "loop_trip_count": {"trips": "8"},
    "lstm_sequence_lens": {"lens": "128"},
    "kv_cache_mask": {"attention_mask": "1"},
    "scalar_and_plain_types": {"keep": "1", "pixels": "0..255", "gain": "1"},
    "int4_input": {"q": "-8..7"},
}
# The last output's shape, where it shows how much work was done.
OUTPUTS = {
    "reshape_by_input": [1, 4, 6],
    "output_size_by_input": [16, 16, 16, 16],
    "lstm_sequence_lens": [128, 1, 1, 2],
    "position_table_limit": [1, 8, 4],
    "shared_symbolic_dim": [1, 128],
    "unknown_rank": [1, 2, 222, 222],
    "image_multiple_of_32": [1, 6, 224, 224],
    "kv_cache_mask": [1, 129, 4],
    "use_cache_branch": [1, 128, 4],
    "sequence_input": [3, 4],
    "twelve_unnamed_inputs": [78],
    "file_name_without_underscore": [7, 3],
    "stray_files_and_folders": [7, 3],
}


def test_the_tables_of_work_name_real_cases():
    assert VALUES.keys() | OUTPUTS.keys() <= {case.name for case in CASES if not case.mentions}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_behaves_as_labelled(case, cli, tmp_path):
    case.write(tmp_path / case.name)
    ran = cli("run", tmp_path / case.name / "model.onnx", *QUICK, "--json", "-")
    (result,) = ran.report["results"]
    if case.mentions:
        ran.assert_refused(1)
        assert any(word in result["error"].lower() for word in case.mentions), result["error"]
    else:
        assert (ran.status, ran.err) == (0, "")
        assert (result["runs"], result["data_sets"]) == (3, case.data_sets)
        values = {each["name"]: each["values"] for each in result["inputs"]}
        assert VALUES.get(case.name, {}).items() <= values.items()
        shapes = [each["shape"] for each in result["outputs"]]
        assert not any(0 in (shape or ()) for shape in shapes)
        assert shapes[-1] == OUTPUTS.get(case.name, shapes[-1])


@pytest.mark.network
def test_the_oldest_runtime_gives_the_same_outcomes(cli, tmp_path, oldest_runtime):
    for case in CASES:
        case.write(tmp_path / case.name)
    ran = cli("run", tmp_path, *QUICK, "--runtime", oldest_runtime, "--json", "-")
    results = {result["model"].split("/")[-2]: result for result in ran.report["results"]}
    assert {name: result["status"] for name, result in results.items()} == {
        case.name: "failed" if case.mentions else "ok" for case in CASES
    }
    assert results["no_inputs"]["runtime"]["version"] == oldest_runtime
