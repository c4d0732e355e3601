"""The runner's relay, under ASan."""

import io
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from ortbench_native.workers.protocol import encode, framed, read_frame


def replies_to(sanitized, folder, bodies):
    command = [*sanitized("address,undefined")("ortbench-runner"), "--relay"]
    frames = b"".join(map(framed, bodies))
    done = subprocess.run(command, input=frames, cwd=folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    stream, replies = io.BytesIO(done.stdout), []
    while stream.tell() < len(done.stdout):
        replies.append(read_frame(stream))
    return [reply for reply in replies if "ticket" in reply]


OPERATIONS = [
    "start",
    "forward",
    "signal",
    "read",
    "list",
    "stat",
    "append",
    "move",
    "remove",
    "lease",
    "round",
]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from([*OPERATIONS, "other"]), st.binary(max_size=40)), min_size=5)
)
def test_malformed_requests_get_errors(sanitized, tmp_path_factory, requests):
    bodies = [encode({"op": op}) + noise for op, noise in requests]
    replies = replies_to(sanitized, tmp_path_factory.mktemp("relay"), bodies)
    assert ["error" in reply for reply in replies] == [True] * len(bodies)


def test_it_changes_nothing_outside_its_folder(sanitized, tmp_path):
    (tmp_path / "ours").mkdir()
    (other := tmp_path / "other").write_text("kept")
    requests = [{"op": "append", "path": "a/b", "bytes": b"x", "ticket": 1}]
    for path in ("../other", str(other), "a/../../other", "", "."):
        requests += [
            {"op": "remove", "path": path},
            {"op": "append", "path": path, "bytes": b"x"},
            {"op": "move", "from": "a/b", "to": path},
        ]
    first, *rest = replies_to(sanitized, tmp_path / "ours", map(encode, requests))
    assert (
        "error" not in first and ["outside" in each.text("error") for each in rest] == [True] * 15
    )
    assert (other.read_text(), (tmp_path / "ours/a/b").read_text()) == ("kept", "x")
