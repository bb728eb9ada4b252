"""Tables as people save them."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import loadstone as ls
from datasets import blanked, two_factors
from loadstone._sources import scan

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
    monkeypatch.setattr("loadstone._sources.files._BATCH_CELLS", 1)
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
    monkeypatch.setattr(scan, "_MOST_KEPT_CELLS", 0)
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
