"""Tables as people save them."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import loadstone as ls
from datasets import blanked, two_factors
from loadstone._data.files import file_table
from loadstone._data.files.scan import table_of

NAMES = ["größe", "年齢", "it's", 'a "b"', "x, y", "f", "g", "h"]
FRAME = pd.DataFrame(blanked(100 * two_factors(40), 0.05).round(2), columns=NAMES)
LONG = pd.DataFrame(two_factors(9000).round(4), columns=list("abcdefgh"))


def as_csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


CLEAN = as_csv()
HEADER, _, BODY = CLEAN.partition("\n")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


VARIANTS = {
    "clean": CLEAN,
    "semicolons": as_csv(sep=";"),
    "tabs": as_csv(sep="\t"),
    "bars": as_csv(sep="|"),
    "decimal commas": as_csv(sep=";", decimal=","),
    "decimal commas, tabs": as_csv(sep="\t", decimal=","),
    "decimal commas, quoted": as_csv(decimal=","),
    "all quoted": as_csv(quoting=1),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr crlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "title": "Survey 2024, wave 2\n\n" + CLEAN,
    "padded title": "Survey,,,,,,,\nExported:,2024,,,,,,\n,,,,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(sep=";"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n", 5) + "\n  \n",
    "last delimiter": CLEAN.replace("\n", ",\n"),
    "last delimiter, rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": HEADER + "\n" + as_csv(na_rep="NA", header=False).replace(",", " , "),
    "commented header": "# made today\n# " + CLEAN,
    "NA": as_csv(na_rep="NA"),
    "#N/A": as_csv(na_rep="#N/A"),
    "quoted word in the title": '"Big" study\n' + CLEAN,
    "open quote in the title": '"Big study\n' + as_csv(quoting=1),
    "title of two lines": '"Big\r\n\r\nstudy",,\r\n' + CLEAN,
    "spaces before quotes": as_csv(quoting=1, na_rep="NA").replace('","', '",  "'),
    "end-of-file mark": CLEAN + "\x1a",
    "minus sign": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(saved, content):
    frame = ls.scan(saved(content)).read()
    assert list(frame.columns) == NAMES
    assert_array_equal(frame, FRAME)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("gb18030"), {"encoding": "gb18030"}),
        (as_csv(na_rep="-999"), {"missing": ["-999"]}),
        (as_csv(na_rep="-999.0"), {"missing": -999}),
        (as_csv(na_rep="?"), {"missing": "?"}),
        (CLEAN + "\nSource: us\nMay 2024\n\n", {"skip_last": 2}),
        (as_csv(sep="§"), {"delimiter": "§"}),
        (BODY, {}),
        (as_csv(header=False, sep=" ", na_rep="nan").replace(" ", "   "), {}),
        (as_csv(header=list(range(8))), {}),
        (as_csv(header=list(range(2001, 2009))), {"header": True}),
    ],
)
def test_options_and_other_headers(saved, content, options):
    assert_array_equal(ls.scan(saved(content), **options).read(), FRAME)


def test_grouped_digits_truth_values_and_gzip(saved):
    points, commas = 'a,b\n"1,234.5",TRUE\n2.25,false\n', "a;b\n1.234,5;1\n2,25;0\n"
    for path in (saved(points), saved(gzip.compress(commas.encode()), "a.csv.gz")):
        assert_array_equal(ls.scan(path).read(), [[1234.5, 1], [2.25, 0]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_text_dates_and_row_labels_are_left_out_and_listed(tmp_path, suffix):
    frame = FRAME.assign(who="Nan", day=pd.Timestamp(2024, 5, 1)).set_axis(np.arange(40) ** 2)
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"[it's].{suffix}")
    with pytest.warns(ls.DataWarning, match="'who', 'day'"):
        rows = ls.scan(path)
    assert rows.columns == NAMES
    assert len(rows.left_out) == 3
    assert_array_equal(rows.read(), FRAME)
    assert_array_equal(ls.scan(path, ["h", "größe"]).read(), FRAME[["h", "größe"]])


def test_a_column_that_starts_blank_is_judged_by_what_comes_later(saved):
    late = np.where(np.arange(9000) > 8000, 1.5, np.nan)
    frame = LONG.assign(late=late, note=np.where(late > 0, "yes", ""))
    with pytest.warns(ls.DataWarning, match="column 'note'"):
        assert_array_equal(ls.scan(saved(as_csv(frame))).read(), frame.drop(columns="note"))


def test_a_late_oddity_loses_no_row_and_repeats_none(saved, monkeypatch):
    monkeypatch.setattr("loadstone._data.files.text._BLOCK_CHARACTERS", 2**16)
    frame = pd.concat([LONG] * 20)
    text = as_csv(frame)
    late = text[:-200_000] + text[-200_000:].replace("-", "\u2212")
    assert_array_equal(ls.scan(saved(late[:-1] + "\r\n")).read(), frame)


def with_cell(row, word, frame=LONG):
    frame = frame.astype({"c": object})
    frame.loc[row, "c"] = word
    return as_csv(frame)


TOTALS = as_csv(LONG.sum().to_frame().T, header=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(0, "oops"), "'oops' in row 1, column 'c'"),
        (with_cell(8999, "oops"), "'oops' in row 9,000, column 'c'"),
        (
            with_cell(8999, "7", LONG.assign(c="x")),
            "'x' in row 1, column 'c', and '7' in row 9,000",
        ),
        (with_cell(8000, "1,5"), "row 8,001, column 'c'.*decimal="),
        (with_cell(8000, "inf"), "infinity in row 8,001, column 'c'"),
        (as_csv(LONG.assign(c="12%")), "'12%' in row 1"),
        (as_csv(LONG) + as_csv(LONG), "'a' in row 9,001"),
        (as_csv(LONG) + TOTALS, "equals the sums.*skip_last=1"),
        (as_csv(LONG) + "Total" + TOTALS[TOTALS.index(",") :], "totals.*skip_last=1"),
        (as_csv(LONG)[:-20], "fewer than 8 cells in line 9,001"),
        (as_csv(LONG) + "1,2,3,4,5,6,7,8,9\n", "more than 8 cells in line 9,002"),
        (as_csv(LONG) + '1,"2,3,4,5,6,7,8\n', "quote is not closed"),
        (CLEAN.encode("gb18030"), "encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        (as_csv(LONG).encode() + "1,2,3,4,5,6,7,é\n".encode("cp1252"), "encoding="),
        ("a;b\n1,234;2,500\n3,100;4,200\n", "decimals or thousands"),
        (as_csv(header=list(range(2001, 2009))), "header=True"),
        (as_csv(header=list("abcdefga")), "2 columns named 'a'"),
        (as_csv(LONG, header=[71, 19, 67, 50, 11, 99, 23, 40]), "header=True"),
        (as_csv(header=list(range(16, 0, -2))), "header=True"),
        ("a;b\n" + "1;2\n3;1\n" * 30_000 + "1.234;2\n", "'1.234' in row 60,001.*decimal="),
        ("1.5,oops,x,y,2,z,3,4\n" + as_csv(LONG, header=False), "'oops' in row 1"),
        (as_csv(LONG.assign(h="x")) + "0,0,0,0,0,0,0,Mean\n", "a total or a mean.*skip_last=1"),
        ("", "is empty"),
        (HEADER, "no rows of numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
def test_a_bad_table_is_an_error_that_names_the_file_and_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        ls.FactorAnalysis(2).fit(ls.scan(saved(content)))


def test_centred_columns_do_not_look_like_totals(saved):
    assert len(ls.scan(saved(as_csv(LONG - LONG.mean()))).read()) == 9000


def test_files_are_matched_by_name(saved, tmp_path):
    saved(as_csv(FRAME[:25]), "a.csv")
    FRAME[25:].iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    assert_array_equal(ls.scan(tmp_path / "*").read(), FRAME)
    saved(as_csv(FRAME.assign(more=1)), "c.csv")
    with pytest.raises(ValueError, match=r"c\.csv has the column 'more'"):
        ls.scan(tmp_path / "*")
    saved(as_csv(FRAME.drop(columns="g")), "c.csv")
    with pytest.raises(ValueError, match=r"c\.csv has no column 'g'"):
        ls.scan(tmp_path / "*")
    with pytest.raises(FileNotFoundError, match="matches"):
        ls.scan(tmp_path / "*.npy")


def test_truncated_binary_files_are_damaged(tmp_path):
    np.save(tmp_path / "a.npy", LONG)
    LONG.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        os.truncate(path, 100_000)
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            ls.scan(path)


def test_a_file_that_changes_between_passes_is_an_error(saved, monkeypatch):
    monkeypatch.setattr(file_table, "_MOST_KEPT_CELLS", 0)
    rows = ls.scan(saved(CLEAN), progress=lambda *_: saved(CLEAN + BODY))
    with pytest.raises(ValueError, match="has changed"):
        ls.FactorAnalysis(2).fit(rows)


def test_nearly_blank_first_rows_empty_parts_and_a_pandas_index(saved, tmp_path):
    assert len(ls.scan(saved("1.5,,,,,,,\n" + as_csv(LONG, header=False))).read()) == 9001
    assert len(ls.scan([saved(HEADER), saved(CLEAN, "b.csv")]).read()) == 40
    LONG.set_axis(pd.Index(np.arange(9000) ** 2, name="id")).to_parquet(tmp_path / "a.parquet")
    with pytest.warns(ls.DataWarning, match="'id'"):
        assert_array_equal(ls.scan(tmp_path / "a.parquet").read(), LONG)


@pytest.mark.parametrize("row", [2, 8000])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_digits_joined_by_an_underscore_are_no_number(saved, row, end, name):
    frame = LONG.astype(object).rename(columns={"a": "q1_1"})
    frame.iloc[row, 1] = "1_0"
    content = as_csv(frame, lineterminator=end).encode()
    with pytest.raises(ValueError, match=f"'1_0' in row {row + 1:,}, column 'b'"):
        ls.scan(saved(gzip.compress(content, 1) if "gz" in name else content, name)).read()


def test_such_labels_beside_the_numbers_change_nothing(saved):
    path = saved(as_csv(FRAME.assign(wave="2020_1")))
    assert_array_equal(ls.scan(path, NAMES).read(), FRAME)


def test_a_row_of_delimiters_alone_counts_in_the_mean_score_as_any_blank_row(saved):
    model, rows = ls.PCA(2).fit(FRAME), ls.scan(saved(CLEAN + ",,,,,,,\n" * 10))
    assert len(model.score_samples(rows).read()) == 50
    assert model.score(rows) == pytest.approx(model.score_samples(FRAME).sum() / 50)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("loadstone._data.files.text._BLOCK_CHARACTERS", 500)
    monkeypatch.setattr("loadstone._data.files.text._HEAD_CHARACTERS", 500)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_wrapped_names_and_cells_lose_no_row(saved, small_blocks, end, delimiter):
    notes = ["a\nb", "5'10\"", 'said, "no"\n\nand left\n', "x; y", '"', "\n"]
    frame = LONG[:300].rename(columns={"a": "Q1\n(1-5)"})
    noted = frame.assign(note=np.random.default_rng(0).choice(notes, 300))
    content = as_csv(noted, sep=delimiter).replace("\n", end) + f'"Source{end}'
    assert_array_equal(ls.scan(saved(content), list(frame), skip_last=1).read(), frame)


@pytest.mark.parametrize("first", [3, 200])
@pytest.mark.parametrize("notes", [('"open', "x"), ('"', '"'), ('"one', '"two"')])
def test_stray_quotes_swallow_no_row(saved, small_blocks, first, notes):
    lines = as_csv(LONG[:300].assign(note="x")).splitlines()
    for line, note in zip([first, first + 1], notes, strict=True):
        lines[line] = lines[line][:-1] + note
    with pytest.raises(ValueError, match=f"line {first + 1}: a quote is not closed"):
        ls.scan(saved("\n".join(lines)), exclude="note").read()


@pytest.mark.parametrize("options", [{}, {"skip_last": 1}, {"encoding": "cp1252"}])
def test_a_wrong_gzip_checksum_is_damage(saved, options):
    content = bytearray(gzip.compress(as_csv(LONG).encode(), 1))
    content[-8] ^= 1
    with pytest.raises(ValueError, match="damaged: CRC"):
        ls.scan(saved(bytes(content), "a.csv.GZ"), **options).read()


@pytest.mark.parametrize("row", [1, 398])
@pytest.mark.parametrize(
    ("delimiter", "cell", "other", "value"),
    [
        (";", "1,250", "7", None),
        (";", "1.250", "7", None),
        ("\t", "1,250", "7", None),
        (",", '"1,250"', "7", None),
        (",", "1.250", "7", 1.25),
        ("\t", "1.250", "7", 1.25),
        (";", "1.5", "7", 1.5),
        ("\t", "1,5", "7", 1.5),
        (";", "1,250", "0,5", 1.25),
        (";", "1.250", "0,5", 1250),
        (",", '"1,250"', "0.5", 1250),
    ],
)
def test_a_cell_reads_alike_wherever_it_is(saved, small_blocks, row, delimiter, cell, other, value):
    cells = np.random.default_rng(0).integers(1, 900, (400, 3)).astype(str)
    cells[row, 0], cells[200, 1] = cell, other
    path = saved("\n".join(map(delimiter.join, ["abc", *cells])))
    if value:
        assert ls.scan(path).read().a[row] == value
    else:
        with pytest.raises(ValueError, match=f"row {row + 1}, column 'a'.*decimals or thousands"):
            ls.scan(path).read()


@pytest.mark.parametrize("years", [[2019, 2021, 2022, 2023], [2020, 2010], [2020, 1990, 2005]])
@pytest.mark.parametrize("index", [range(7, 47), [f"c{i}" for i in range(40)]])
def test_a_header_of_years_is_asked_about(saved, years, index):
    sales = np.random.default_rng(0).integers(500, 9000, (40, len(years)))
    path = saved(pd.DataFrame(sales, index, years).to_csv(index_label="shop"))
    with pytest.raises(ValueError, match="header=True"):
        ls.scan(path).read()
    assert_array_equal(ls.scan(path, header=True, exclude="shop").read(), sales)


@pytest.mark.parametrize("code", [-99.9, " -99.9 ", np.float32(-99.9), np.array([-98, -99.9])])
def test_a_code_is_matched_as_each_column_stores_it(tmp_path, code):
    single = FRAME.astype("float32")
    np.save(tmp_path / "a.npy", single.fillna(-99.9))
    FRAME.fillna(-99.9).astype({"f": "float32"}).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert_array_equal(np.isnan(ls.scan(path, missing=code).read()), FRAME.isna())


def test_durations_dates_and_times_are_no_features(tmp_path):
    when = pd.date_range("2024", periods=40, freq="h")
    FRAME.assign(took=when - when[0], day=when.date, at=when.time).to_parquet(tmp_path / "a.pq")
    with pytest.warns(ls.DataWarning, match="'took', 'day', 'at'"):
        assert ls.scan(tmp_path / "a.pq").columns == NAMES


def test_excluded_columns_are_left_out_unread_and_unremarked(saved):
    path = saved(with_cell(8000, "oops"))
    assert_array_equal(ls.scan(path, exclude=["c", 0]).read(), LONG.drop(columns=["a", "c"]))
    with pytest.raises(ValueError, match="no column 'z'"):
        ls.scan(path, exclude="z")


def test_partitions_come_in_natural_order_and_are_features_only_if_chosen(tmp_path):
    frame = LONG[:120].assign(month=np.repeat(range(1, 13), 10))
    frame.to_parquet(tmp_path / "t", partition_cols=["month"], index=False)
    with pytest.warns(ls.DataWarning, match="'month'"):
        assert_array_equal(ls.scan(tmp_path / "t/*/*").read(), LONG[:120])
    chosen = ["a", "month", "b"]
    assert_array_equal(ls.scan(tmp_path / "t/*/*", chosen).read(), frame[chosen])


def test_missing_words_and_codes_are_no_labels(saved):
    rows = ls.scan(saved("a,g\n1, x\n2,NA\n3,-9.0\n4,\n5, ?\n6,2\n"), ["a"], missing=[-9, "?"])
    ((_, rest),) = table_of(rows).with_the_rest(["g"])
    assert list(table_of(rows).group_labels(rest["g"])) == ["x", None, None, None, None, "2"]


@pytest.mark.parametrize(
    ("first", "message"),
    [(",".join(["DK"] * 8), "'DK' in row 1"), ("1,2", "fewer than 8 cells in line 1")],
)
def test_an_odd_first_row_is_no_title(saved, first, message):
    with pytest.raises(ValueError, match=message):
        ls.scan(saved(f"{first}\n{BODY}"), header=False).read()


@pytest.mark.parametrize("title", ["Wave 2", "Survey, 2024", "Survey,,,,,,,", "# a,b,c,d,e,f,g,h"])
def test_a_title_above_rows_with_no_header_has_no_effect(saved, title):
    assert_array_equal(ls.scan(saved(f"{title}\n{BODY}"), header=False).read(), FRAME)


def test_a_declared_first_row_of_words_is_a_row_of_missing_cells(saved):
    rows = ls.scan(saved(",".join(["DK"] * 8) + f"\n{BODY}"), header=False, missing="DK").read()
    assert_array_equal(rows, np.vstack([np.full(8, np.nan), FRAME]))


@pytest.mark.parametrize("last", [TOTALS[:-1] + ",x\n", "0,0,0,0,0,0,0,0,Mean\n"])
def test_skipping_a_note_does_not_vouch_for_the_totals_above_it(saved, last):
    path = saved(as_csv(LONG.assign(note="x")) + last + "Source: x\n")
    for skipped, advice in [(None, "skip_last=1"), (1, "skip_last=2")]:
        with pytest.raises(ValueError, match=advice):
            ls.FactorAnalysis(2).fit(ls.scan(path, exclude="note", skip_last=skipped))
    assert_array_equal(ls.scan(path, exclude="note", skip_last=2).read(), LONG)


def test_skipping_no_line_keeps_a_row_of_totals(saved):
    assert len(ls.scan(saved(as_csv(LONG) + TOTALS), skip_last=0).read()) == len(LONG) + 1


def test_a_code_with_a_decimal_comma_is_matched_as_a_number(saved):
    path = saved("a;b\n1,5;-99,90\n-99,9;2,5\n3,5;-99,8\n")
    expected = [[1.5, np.nan], [np.nan, 2.5], [3.5, -99.8]]
    assert_array_equal(ls.scan(path, missing="-99,9").read(), expected)


@pytest.mark.parametrize("choice", [{"exclude": "ticked"}, {"columns": ["a", "b"]}])
@pytest.mark.parametrize("cell", ["1,250", "1.250"])
def test_a_column_that_is_not_read_does_not_decide_the_decimal_mark(saved, choice, cell):
    path = saved(f"a\tb\tticked\n900\t4\t3,5\n{cell}\t2\t1\n700\t3\t2\n")
    with pytest.raises(ValueError, match="decimals or thousands"):
        ls.scan(path, **choice).read()


def test_choosing_columns_leaves_the_scan_as_it_was(saved):
    rows = ls.scan(saved(CLEAN))
    assert table_of(rows).selecting(["g", 0]).columns == ["g", NAMES[0]]
    assert rows.columns == NAMES
