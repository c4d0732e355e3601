"""`profile`, on real traces. Rankings here rest on differences of many times."""

import csv
import io
import json

import numpy as np
import pytest
from markdown_it import MarkdownIt

import ortbench_native
from ortbench_native.results.records import Comparison, Profile, ProfiledNode
from ortbench_native.studies.profile import advice, profiler, tracing
from ortbench_native.studies.profile import view as profile_view
from ortbench_native.studies.profile.kernels import calls_in
from ortbench_native.studies.profile.work import NodeFacts, flops
from ortbench_native.workers.trace import Event
from support import ROOT
from tiny_models import build, floats, ints

BRIEF = ("--threads", 1, "--duration", 0.2, "--processes", 4)


@pytest.fixture
def brief(monkeypatch):
    """Without the experiments, which most tests here do not look at."""
    monkeypatch.setattr(profiler.Profiler, "_experiments", lambda *_: ())
    monkeypatch.setattr(tracing, "_EVENTS_PER_PROCESS", 400)


@pytest.fixture
def profiled(cli, brief):
    def call(*arguments):
        ran = cli("profile", *arguments, "--runs", 6, "--threads", 1, "--json", "-")
        assert ran.status == 0, ran.err
        return ran.report["profiles"][0]

    return call


def layers(planted, name=""):
    """Six small products, and perhaps a wide detour after the third."""
    steps = [f"v{i + 1} = MatMul(v{i}, w)" for i in range(6)]
    if planted:
        steps[3:4] = ["wide = Conv <pads = [15, 15]> (v3, k)", "v4 = MatMul(wide, w)"]
    graph = f"g (float[4, 128, 64] v0) => (float[4, 128, 64] v6) {{ {' '.join(steps)} }}"
    weights = {"k": floats(128, 128, 31) / 99} if planted else {}
    proto = build(graph, w=floats(64, 64) / 9, **weights)
    proto.graph.node[3].name = name
    return proto


def test_a_planted_node_ranks_first(cli, brief, model, tmp_path):
    flags = ("--json", tmp_path / "p.json", "--trace", tmp_path / "t.json")
    ran = cli("profile", model(layers(True, "planted")), *BRIEF, *flags)
    assert "the slowest node is planted" in ran.out and "GFLOP/s" in ran.out
    report = ortbench_native.load_results(tmp_path / "p.json")
    (profile,), (peak,) = report.profiles, report.peaks
    first, *rest = profile.nodes
    assert (first.name, first.operator, first.outputs) == ("planted", "Conv", ("4x128x64",))
    assert first.flops == 2 * 4 * 128 * 64 * 128 * 31
    assert [(node.calls, node.flops) for node in rest] == [(1, 2 * 4 * 128 * 64 * 64)] * 6
    assert 0 < first.flops / first.ns < 3 * peak.gflops_per_s
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    runs = [event for event in events if event["name"] == "model_run"]
    # Only the timed runs of one process, and so no warm-up.
    assert len(runs) == profile.runs / profile.processes
    assert not any("session_init" in event["name"] for event in events)
    assert_nested(events)


def assert_nested(events):
    """Perfetto drops a slice that only partly overlaps another of its thread."""
    spans = [(e["pid"], e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    for pid, tid, start, end in spans:
        assert start >= 0
        assert not any((p, t) == (pid, tid) and s < start < e < end for p, t, s, e in spans)


@pytest.mark.parametrize(("name", "called"), [("planted", "planted"), ("", "Conv_3")])
@pytest.mark.slow
@pytest.mark.details
def test_two_profiles_name_the_planted_node(cli, brief, model, name, called):
    out = cli("profile", model(layers(False)), model(layers(True, name)), *BRIEF).out
    assert "slower" in out and "Conv changes most (+" in out and f"among nodes, {called} (+" in out
    first_rows = [lines.splitlines()[2] for lines in out.split("\n\n") if "B - A" in lines]
    assert [row.split()[0] for row in first_rows] == ["Conv", called]


@pytest.mark.slow
def test_two_settings_and_two_saved_profiles(cli, brief, tmp_path):
    report = cli(
        "profile", "example:cnn", "--optimization", "none,extended", *BRIEF, "--json", "-"
    ).report
    plain, fused = report["profiles"]
    assert plain["fusions"] == [] and plain["operators_after"]["Relu"] == 3
    assert fused["fusions"] == [{"operator": "FusedConv", "parts": "Conv + Relu", "count": 3}]
    work = [sum(node["flops"] or 0 for node in each["nodes"]) for each in (plain, fused)]
    assert work == [2 * 9 * (3 * 16 * 112**2 + 16 * 32 * 56**2 + 32 * 64 * 28**2) + 2 * 640] * 2
    for side in range(2):
        alone = {"results": report["results"][side:][:1], "profiles": report["profiles"][side:][:1]}
        (tmp_path / f"{side}.json").write_text(json.dumps(report | alone | {"comparisons": []}))
    out = cli("profile", tmp_path / "0.json", tmp_path / "1.json").out
    assert ", unpaired: " in out and "FusedConv" in out


def profile_of(*nodes):
    """Each is a name, an operator, its work and its time."""
    fields = {"is_named": True, "provider": "CPUExecutionProvider", "calls": 1}
    nodes = [ProfiledNode(name=n, operator=o, flops=f, ns=ns, **fields) for n, o, f, ns in nodes]
    return Profile(
        result="",
        runs=1,
        processes=1,
        slowdown=1,
        slowdown_interval=None,
        outside_ns=0,
        nodes=nodes,
    )


def test_a_renumbered_export_does_not_move_the_blame():
    before = profile_of(("/Conv", "Conv", 1, 1e5), ("/Conv_1", "Conv", 40, 4e6))
    after = profile_of(
        ("/Conv", "Conv", 1, 1e5), ("/Conv_1", "Conv", 20, 2e6), ("/Conv_2", "Conv", 40, 4e6)
    )
    assert profile_view._explanation(before, after, 1).endswith("among nodes, /Conv_1 (+2.00 ms)")


def test_work_that_only_moved_is_shown_on_both_sides():
    fused = profile_of(("a", "FusedConv", 1, 4e6))
    apart = profile_of(("a", "Conv", 1, 4e6), ("b", "Relu", None, 3e5))
    assert profile_view._explanation(fused, apart, 1).endswith("against -4.00 ms in FusedConv")


def test_an_interrupted_profile_says_so(cli, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(profiler.Profiler, "_profile", interrupt)
    path = tmp_path / "p.json"
    assert cli("profile", "example:tiny", "--runs", 9, "--json", path).status == 130
    assert "the breakdown is missing" in cli("report", path).err
    cli("profile", path, path).assert_refused(2, "p.json holds 0 finished profiles")


def test_a_disturbed_profile_is_warned_of():
    (result,) = ortbench_native.load_results(ROOT / "tests/samples/format-1-run.json").results
    for factor, warnings in ((1, 0), (2, 1)):
        profile = profile_of(("a", "Conv", 1, factor * result.latency_ns.mean))
        assert len(list(advice.about_disturbance(profile, result))) == warnings


def test_data_sets_are_weighed_evenly(cli, brief, dense, tmp_path):
    (tmp_path / "data").mkdir()
    for rows in (1, 9):
        np.savez(tmp_path / f"data/{rows}.npz", x=floats(rows, 4))
    flags = ("--data", tmp_path / "data", "--runs", 6, "--json", tmp_path / "p.json")
    assert "on average over 2 data sets: MatMul" in cli("profile", dense, *flags).out
    (node,) = json.loads((tmp_path / "p.json").read_text())["profiles"][0]["nodes"]
    assert (node["shapes_vary"], node["flops"]) == (True, 2 * 5 * 4 * 3)


LOOP = """g (float[192, 192] x) => (float[192, 192] y) <int64 n = {5}, bool go = {1}> {
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[192, 192] v)
                                 => (bool d, float[192, 192] o) {
        d = Identity(c)
        t = MatMul(v, w)
        o = Tanh(t)
    }>
}"""


@pytest.mark.parametrize("release", ["installed", "oldest"])
def test_a_subgraph_is_not_counted_twice(profiled, model, request, release):
    runtime = request.getfixturevalue("oldest_runtime") if release == "oldest" else release
    profile = profiled(model(LOOP, w=floats(192, 192)), "--runtime", runtime)
    nodes = {node["operator"]: node for node in profile["nodes"]}
    assert (nodes["Loop"]["calls"], nodes["MatMul"]["calls"]) == (1, 5)
    assert nodes["MatMul"]["within"] == nodes["Loop"]["name"]
    assert nodes["MatMul"]["flops"] == 5 * 2 * 192**3
    assert nodes["Loop"]["ns"] < nodes["MatMul"]["ns"]


def kernel(name, ts, dur, tid=1):
    return Event(f"{name}_kernel_time", "X", 1, tid, "Node", ts, dur, {"op_name": name})


def span(name, ts, dur):
    return Event(name, "X", 1, 1, "Session", ts, dur)


def test_every_microsecond_is_counted_once():
    graph = "SequentialExecutor::Execute"
    run = [
        kernel("Shape", 10, 0),  # it starts in the same microsecond as its neighbour
        *(kernel("Add", 12, 20), span(graph, 11, 24), kernel("Add", 37, 10), span(graph, 36, 12)),
        *(kernel("Loop", 10, 40), span(graph, 5, 50), span("model_run", 0, 60)),
    ]
    calls, outside = calls_in(run)
    assert [([each.name for each in call.path], call.own_us) for call in calls] == [
        (["Shape"], 0), (["Loop"], 4), (["Loop", "Add"], 20), (["Loop", "Add"], 10),
    ]  # fmt: skip
    assert outside == 60 - 34
    side_by_side = [kernel("A", 10, 30), kernel("B", 20, 30, tid=2), span("model_run", 0, 60)]
    assert calls_in(side_by_side)[1] == 20


@pytest.mark.parametrize(
    ("graph", "weights", "expected"),
    [
        ("(float[8, 5] x) => (float[5, 7] y) { y = Gemm <transA = 1> (x, w) }", (8, 7), 8 * 5 * 7),
        (
            "(float[1, 6, 9] x) => (float[1, 4, 7] y) { y = Conv <group = 2> (x, w) }",
            (4, 3, 3),
            28 * 9,
        ),
        (
            "(float[1, 3, 6, 6] x) => (float[1, 5, 4, 4] y) { c = Conv(x, w)  y = Relu(c) }",
            (5, 3, 3, 3),  # the blocked layout pads these five filters
            5 * 16 * 27,
        ),
        ("(float[1, 2, 5] x) => (float[1, 3, 7] y) { y = ConvTranspose(x, w) }", (2, 3, 3), 10 * 9),
        (
            "(float[2, 8, 5] x) => (float[2, 5, 7] y) "
            "{ t = Transpose <perm = [0, 2, 1]> (x)  y = MatMul(t, w) }",
            (8, 7),
            2 * 5 * 7 * 8,
        ),
    ],
)
@pytest.mark.slow
def test_work_is_counted(profiled, model, graph, weights, expected):
    nodes = profiled(model(f"g {graph}", w=floats(*weights)))["nodes"]
    assert [node["flops"] for node in nodes if node["flops"]] == [2 * expected]


def test_work_that_is_not_known_is_not_guessed():
    from onnx import helper

    assert flops("QLinearConv", [(1, 8, 8, 3), (), ()], [(1, 8, 8, 4)], None) is None
    assert flops("FusedMatMul", [(4, 5), (5, 6)], [(4, 6)], None) is None
    fused = NodeFacts(helper.make_node("Attention", [], [], domain="com.microsoft"), {1: (8, 24)})
    assert flops("Attention", [(1, 5, 8)], [(1, 5, 8)], fused) == 2 * (5 * 8 * 24 + 2 * 5 * 5 * 8)


@pytest.mark.slow
def test_denormals_are_advised_where_flushing_helps(cli, model):
    graph = "g (float[96, 96] x) => (float[96, 96] y) { a = MatMul(x, w)  y = Div(a, x) }"
    for scale in (1e-41, 1):
        path = model(graph, w=(floats(96, 96) * scale).astype(np.float32))
        (profile,) = cli("profile", path, *BRIEF, "--json", "-").report["profiles"]
        options = {"denormals": ["keep", "flush"], "threads": 1, "duration": 0.3, "processes": 6}
        ratio = ortbench_native.compare(path, **options).comparisons[0].ratio
        flags = [each["flag"] for each in profile["advice"]]
        if scale == 1 or ratio < 0.9:  # some processors barely slow down
            assert ("--denormals flush" in flags) == (scale != 1), ratio


def measured(ratio, low, high):
    fields = {"baseline": "", "candidate": "", "verdict": "", "method": "", "pairs": 8, "margin": 0}
    return Comparison(ratio=ratio, interval=(low, high), **fields)


def test_advice_needs_the_whole_interval():
    assert [each.code for each in advice.about_denormals(measured(0.9, 0.85, 0.95))] == [
        "denormals"
    ]
    assert not list(advice.about_denormals(measured(0.9, 0.8, 1.01)))
    assert advice.may_be_denormals(measured(0.97, 0.93, 1.01))
    assert not advice.may_be_denormals(measured(0.5, 0.4, 0.6))
    fewer = [(1, measured(3, 2.9, 3.1)), (4, measured(1.02, 0.99, 1.05))]
    assert [each.flag for each in advice.about_threads(8, fewer)] == ["--threads 4"]
    assert not list(advice.about_threads(2, [(1, measured(1.02, 0.8, 1.3))]))


@pytest.mark.slow
def test_layouts_and_casts(cli, model, monkeypatch):
    monkeypatch.setattr(profiler.Profiler, "_experiments", lambda *_: ())
    graph = """g (float[700, 700] x) => (float16[700, 700] y) {
        t = Transpose(x)  c = Cast <to = 6> (t)  y = Cast <to = 10> (c) }"""
    out = cli("profile", model(graph), *BRIEF, "--optimization", "none").out
    assert "Changing types takes" in out and "Try --optimization all" in out
    assert "Changing" not in cli("profile", model(layers(False)), *BRIEF).out


@pytest.mark.slow
def test_nodes_left_on_the_cpu(profiled, model, webgpu):
    graph = "g (float[64, 64] x) => (float y) { a = MatMul(x, x)  y = Det(a) }"
    profile = profiled(model(graph), "--provider", "webgpu")
    providers = {node["operator"]: node["provider"] for node in profile["nodes"]}
    assert (providers["Det"], providers["MatMul"]) == (
        "CPUExecutionProvider",
        "WebGpuExecutionProvider",
    )
    assert [each["flag"] for each in profile["advice"]] == ["--provider webgpu,cpu"]


@pytest.mark.slow
def test_a_nodes_name_stays_text(cli, brief, model, tmp_path):
    name = '=cmd()|<script>alert("x")</script>\\'
    files = [f"--{kind}={tmp_path}/p.{kind}" for kind in ("csv", "markdown")]
    assert cli("profile", model(layers(True, name)), *BRIEF, *files).status == 0
    first = next(csv.DictReader(io.StringIO((tmp_path / "p.csv").read_text())))
    assert (first["node"], float(first["flops"])) == (f"'{name}", 2 * 4 * 128 * 64 * 128 * 31)
    page = MarkdownIt().enable("table").render((tmp_path / "p.markdown").read_text("utf-8"))
    assert "<td>=cmd()|&lt;script&gt;alert(&quot;x&quot;)&lt;/script&gt;\\</td>" in page


def test_on_a_device(profiled, board):
    profile = profiled("example:encoder", "--on", "ssh://board")
    assert "MatMul" in profile["operators_after"] and profile["nodes"][0]["calls"] == 1


def test_refusals(cli, model, tmp_path):
    cli("profile", "example:cnn", "--threads", "1,2,3").assert_refused(2, "two sides")
    cli("profile", "example:cnn", "--batch", "1,2").assert_refused(2, "same inputs")
    same = ("--json", tmp_path / "a", "--trace", tmp_path / "a")
    cli("profile", "example:cnn", *same).assert_refused(2, "same place")
    (tmp_path / "bad.onnx").write_text("no model")
    cli("profile", tmp_path / "bad.onnx").assert_refused(1, "not a valid ONNX")


def test_the_node_that_holds_the_most_memory_is_named(cli, model):
    graph = """g (float[1, 1000] x) => (float[1, 1000] y) {
        [widen] wide = Tile(x, repeats)  [narrow] y = ReduceMax(wide, first) }"""
    path = model(graph, repeats=ints([500, 1]), first=ints([0]))
    ran = cli("profile", path, "--threads", 1, "--runs", 5, "--json", "-")
    nodes = {node["name"]: node for node in ran.report["profiles"][0]["nodes"]}
    assert nodes["widen"]["added_bytes"] == pytest.approx(2e6, rel=0.06)
    assert nodes["narrow"]["added_bytes"] < 10_000 < 2e6 < nodes["narrow"]["peak_bytes"]
