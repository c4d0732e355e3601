"""--data reads a table as it was saved, or says what is ambiguous."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from data_readers import TOKENS, arrays_of, echo, program_of, save_tokenizer
from ortbench_native.inputs.tables.numbers import is_number
from support import QUICK
from tiny_models import floats

TABULAR = """g (string[n, 1] country, float[n, 1] unit_price, int64[n, 1] age)
    => (string[n, 1] a, float[n, 1] b, int64[n, 1] c) {
    a = Identity(country) b = Identity(unit_price) c = Identity(age)
}"""
STRINGS = "g (string[n, 1] s) => (string[n, 1] t) { t = Identity(s) }"
COLUMNS = {
    "age": [30, 41],
    "note": ["x", "y"],
    "unit price": [1.5, None],
    "country": ["Côte", "US"],
}
JSON_LINES = "\n".join(json.dumps({k: v[row] for k, v in COLUMNS.items()}) for row in (0, 1))


@pytest.fixture
def table(tmp_path):
    def save(content, name="rows.csv"):
        if isinstance(content, dict):
            pyarrow.parquet.write_table(pyarrow.table(content), tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "age,note,Unit Price,country\n30,x,1.5,Côte\n41,y,,US\n"),
        ("t.csv", 'age;note;unit price;country\r\n30;"x;y";1,5;Côte\r\n\r\n41;y;NA;US'),
        ("t.tsv", "age\tnote\tunit_price\tcountry\n"
                  "30.0\tx\t1.5\tCôte\n41\ty\t\tUS\n".encode("utf-16")),
        ("t.csv", "\ufeffsep=,\nage, note, unit_price, country\n"
                  "30, x, 15E-1, Côte\n41, y, , US\n,,,\n"),
        ("t.csv", "Sales,,,\rMade on,Monday\r\r"
                  "age,note,unit_price,country\r30,x,1.5,Côte\r41,y,,US"),
        ("t.jsonl", JSON_LINES),
        ("t[1].parquet", COLUMNS),
    ],
)  # fmt: skip
def test_a_table_binds_by_column_name(model, table, name, content):
    (batch,) = arrays_of(path := model(TABULAR), data := table(content, name), batch=2)
    assert (batch["country"].tolist(), batch["age"].tolist()) == ([["Côte"], ["US"]], [[30], [41]])
    np.testing.assert_equal(batch["unit_price"], [[1.5], [np.nan]])
    (notice,) = program_of(path, data).notices
    assert (notice.code, "note" in notice.message) == ("data_ignored", True)


@pytest.mark.parametrize("header", ["", "a,b,c,d\n", "0,1,2,3\n", "Title\n\na,b,c,d\n"])
def test_one_input_takes_all_the_numbers(dense, table, header):
    data = table(f"{header}1,2,3,4\n5,6,7,8\n9,9,9,9\n")
    assert [each["x"][:, 0].tolist() for each in arrays_of(dense, data, batch=2)] == [
        [1, 5],
        [9, 1],
    ]


@pytest.mark.parametrize(
    ("width", "content", "options", "rows"),
    [
        (2, "a\tb\n1,200\t2.5\n", {}, [[1200, 2.5]]),
        (2, 'a,b\n"1,200",2.5\n', {}, [[1200, 2.5]]),
        (2, "a;b\n1.200;2,5\n1 234,5;\N{MINUS SIGN}1\n", {}, [[1200, 2.5], [1234.5, -1]]),
        (2, "a,b\n1.200,2.500\n", {}, [[1.2, 2.5]]),
        (3, ",a,b,c,label\n0,1,2,3,1\n", {}, [[1, 2, 3]]),
        (3, "x,y,z\n1,2,3\n", {}, [[1, 2, 3]]),
        ("w", "x,y,z\n1,2,3\n", {}, [[1, 2, 3]]),
        (3, "x,y,z,label\n1,2,3,0\n", {}, [[1, 2, 3]]),
        (2, "a,b,y\n1,2,0\n", {}, [[1, 2]]),
        (2, "5.1,3.5,setosa\n4.9,3,setosa\n", {}, [[5.1, 3.5], [4.9, 3]]),
        (3, "1,,3\n4,5,6\n7,9,8\n", {}, [[1, np.nan, 3], [4, 5, 6], [7, 9, 8]]),
        (3, "400,410,420\n0.1,0.2,0.3\n", {"header": "yes"}, [[0.1, 0.2, 0.3]]),
        (3, "400,410,420\n1,3,2\n", {"header": "no"}, [[400, 410, 420], [1, 3, 2]]),
        (3, "id,a,b,c,d\n1,2,3,4,5\n", {"columns": "d,a..b"}, [[5, 2, 3]]),
        (2, "7,2,3\n5,1,9\n", {"columns": [3, 1]}, [[3, 7], [9, 5]]),
        (2, "a,b\n1,2\na,b\n3,4\n", {}, [[1, 2], [3, 4]]),
    ],
)
def test_the_right_numbers_are_fed(model, table, width, content, options, rows):
    fed = arrays_of(model(echo(f"n, {width}")), table(content), **options)
    np.testing.assert_allclose([each["x"][0] for each in fed], rows, rtol=1e-6)


@pytest.mark.parametrize(
    ("width", "content", "words"),
    [
        (3, "id,a,b,c\n1,-,2,3\n2,4,5,6\n", "row 1, column 'a'"),
        (3, "id,a,b,c\n1,-,2,3\n", "has 2 such columns (b, c)"),
        (3, "400,410,420\n0.1,0.2,0.3\n0.5,0.1,0.2\n", "--header yes or --header no"),
        (3, "400,410,420\n401,455,390\n", "--header yes or --header no"),
        (2, "a\tb\n1,200\t3\n", "decimals or thousands"),
        (2, "a;b\n1,5;2.5\n", "decimal comma and others"),
        ("w", "a,b,y\n1,2,3\n", "y could be a feature or the label"),
        (1, "x\n1,5\n2,5\n3,5\n", "line 2 has more cells"),
        (2, "a,b\n1,2\n3,4\n5", "line 4 has fewer cells"),
        (2, "name,a,b\nx,1,2\nTotal,1,2\n", "row of totals"),
        (2, 'a,b\n1,"2\n3,4\n', "check its quotes"),
        (2, "a,b,caf\xe9\n1,2,x\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused(cli, model, table, width, content, words):
    cli("run", model(echo(f"n, {width}")), "--data", table(content)).assert_refused(2, words)


def test_a_map_takes_its_keys_and_an_input_takes_lists(model, table):
    graph = """g (map(string, float) m) => (float[?, ?] y) {
        y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["c", "a"]> (m)
    }"""
    assert arrays_of(model(graph), table("a,b,c\n1,2,3\n"))[0]["m"].tolist() == [3, 1]
    for data in (
        table({"id": [1], "v": [[1.5, 2]]}, "t.parquet"),
        table('{"v": [1.5, 2]}', "t.jsonl"),
    ):
        assert arrays_of(model(echo("n, 2")), data)[0]["x"].tolist() == [[1.5, 2]]


def test_the_answer_names_the_columns_that_were_fed(run_one, model, table):
    result = run_one(model(echo("n, 2")), data=table("id,a,b,label\n1,2,3,4\n"))
    assert result.inputs[0].reason == "rows of rows.csv; columns a, b"


@pytest.mark.parametrize("closing", ["", 'the end"'])
def test_a_quote_in_a_tsv_file_swallows_no_rows(model, table, closing):
    texts = [f"line, {n} of it" for n in range(100)]
    texts[10], texts[50] = '"Well, no', closing or texts[50]
    data = table("id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts)), "t.tsv")
    assert [each["s"].item() for each in arrays_of(model(STRINGS), data)] == texts


def test_a_quoted_cell_may_be_long_and_hold_line_breaks(model, table):
    texts = ["one\ntwo, three", "word " * 40_000 + "end"]
    data = table("id,text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts)))
    assert [each["s"].item() for each in arrays_of(model(STRINGS), data)] == texts


def test_the_text_column_is_found_or_asked_for(cli, model, table):
    save_tokenizer((path := model(TOKENS, table=floats(9, 4))).parent)
    for header in ("uuid,text", "key,review"):
        data = table(f"{header}\n3f2b8c1e-77aa-4c1d-9e3b-5a6f0d2c4b11,a b\n")
        assert arrays_of(path, data)[0]["input_ids"].tolist() == [[1, 2]]
    data = table("question,answer\na b,b b a\n")
    cli("run", path, "--data", data).assert_refused(2, "question, answer", "--columns")
    ids = arrays_of(path, data, columns="answer,question")[0]["input_ids"]
    assert ids.tolist() == [[2, 2, 1, 1, 2]]
    cli("run", path, "--data", table("a b b a a,x\nb a,y\n")).assert_refused(2, "--header")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.csv", "country,age\nUS,1\n", "no column 'unit_price'"),
        ("t.csv", "country,unit_price,age\nUS,1,2\nUS,cheap,2\n", "row 2, column 'unit_price'"),
        ("t.csv", "country,unit_price,age\nUS,1,2.5\n", "is no int64"),
        ("t.csv", "country,unit_price,age\nUS,1,000,2\n", "more cells"),
        ("t.csv", "country,unit_price,age\n", "no row"),
        ("t.csv", "", "no row"),
        ("t.jsonl", "[1]", "line 1 is no JSON object"),
        ("t.parquet", "text", "no Parquet file"),
        ("t.xlsx", "PK", "unsupported format (.xlsx)"),
        ("t.png", "text", "no input takes an image"),
    ],
)
def test_bad_data_names_its_cause(cli, model, table, name, content, words):
    cli("run", model(TABULAR), "--data", table(content, name), *QUICK).assert_refused(2, words)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_long_table_is_timed_on_a_random_part_of_each_stretch(dense, table, name):
    columns = {"a": list(range(5000)), **{each: [0] * 5000 for each in "bcd"}}
    data = table("".join(f"{n},0,0,0\n" for n in range(5000)) if name == "t.csv" else columns, name)
    rows = [int(each["x"][0, 0]) for each in arrays_of(dense, data)]
    assert [row // 5 for row in rows] == list(range(1000))
    assert min(np.bincount([row % 5 for row in rows])) > 150
    assert rows != [int(each["x"][0, 0]) for each in arrays_of(dense, data, seed=1)]


@pytest.mark.parametrize("content", ["a,b\n3,4\n", "name,a,b\nthe first,3,4\n"])
def test_an_input_of_integers_takes_the_tables_numbers(model, table, content):
    path = model("g (int64[n, 2] x) => (int64[n, 2] out) { out = Neg(x) }")
    assert arrays_of(path, table(content))[0]["x"].tolist() == [[3, 4]]


def test_text_with_no_tokenizer_does_not_feed_its_other_columns(cli, model, table):
    path, data = model(TOKENS, table=floats(9, 4)), table("text,score\na b,3\n")
    cli("run", path, "--data", data).assert_refused(2, "--tokenizer")


def test_an_identifier_with_underscores_is_no_number():
    assert not is_number("2024_01") and is_number("2 024")
