import pytest

from hard_cases import CASES
from support import QUICK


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
