"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import json
import random
import re
import sys
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.test_cli import fail, invoke, succeed

ROWS = 18  # Too few for an estimate, so that runs are quick.
RNG = np.random.default_rng(0)
LABEL, SHUFFLED = RNG.permutation(ROWS) % 2, RNG.permutation(ROWS)
FRAME = pd.DataFrame(
    {
        "pump.mean": RNG.normal(1200 + 600 * LABEL, 300).round(2),
        "pump.peak": np.where(np.arange(ROWS) == 3, np.nan, RNG.normal(LABEL).round(3)),
        "valve": np.where(RNG.random(ROWS) < 0.2 + 0.6 * LABEL, "open", "shut"),
        "label": LABEL,
    }
)
OPTIONS = ("--label", "label", "--fusion", "mean", "--rule", "never", "--json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return result(FRAME, name=tmp_path_factory.mktemp("clean") / "t.csv")


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def command(content, *options, name="t.csv", sensors=None):
    """Write the files, and return the arguments that run them."""
    if content is not None:
        content = csv(content) if isinstance(content, pd.DataFrame) else content
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    if sensors is not None:
        Path("sensors.csv").write_text(sensors)
    return "run", name, *OPTIONS, *options, *(("--sensors", "sensors.csv") if sensors else ())


def result(*args, **files):
    return json.loads(succeed(*command(*args, **files)).stdout)


def account(*args, **files):
    return succeed(*command(*args, **files)).stderr


def refusal(*args, **files):
    return fail(*command(*args, **files))


def with_cell(frame, column, cell, row=5):
    frame = frame.astype(object)
    frame.loc[row, column] = cell
    return frame


def grouped(marks, frame=FRAME):
    spelled = frame["pump.mean"].map(lambda x: f"{x:,}".translate(str.maketrans(",.", marks)))
    return frame.assign(**{"pump.mean": spelled})


HEADER, BODY = csv().split("\n", 1)
SPELLINGS = {
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands commas": csv(grouped(",.")),
    "thousands points": csv(grouped(".,"), sep=";", decimal=","),
    "thousands spaces": csv(grouped("\xa0,"), sep=";", decimal=","),
    "typographic minus": csv().replace("-", "\N{MINUS SIGN}"),
    "byte-order mark": "\ufeff" + csv(quoting=1),
    "CRLF": csv().replace("\n", "\r\n"),
    "CR": csv().replace("\n", "\r"),
    "title": "Pumps, March; all sites\n\n" + csv(),
    "padded title": "Pumps;;;\n;;;\n" + csv(sep=";", decimal=","),
    "export details": "sep=,\nOutcome:,label\n" + csv(),
    "a long title": "Pumps of the north site\n" * 60 + csv(),
    "a long padded title": "Pumps;;;\n" * 900 + csv(sep=";", decimal=","),
    "a long list of settings": "".join(map("Range {0},{0}\n".format, range(150))) + csv(),
    "a long title, aligned": "Test rig 4\n" * 150 + FRAME.to_string(index=False),
    "units": f"{HEADER}\nl/min,bar,,\n{BODY}",
    "a logger's lines": f"TOA5,Shed,CR3,47,v2,T1\n{HEADER}\nl,bar,-,flag\nAvg,Max,Smp,Smp\n{BODY}",
    "names above names": f"Boiler,Main pipe,Inlet,Outcome\n{csv()}",
    "comment mark": "# " + csv(sep=" ", na_rep="NA"),
    "aligned": "Test rig 4\n" + FRAME.to_string(index=False),
    "spaces and tabs": csv(sep=" ", decimal=",", na_rep="?").replace(" 1\n", " \t 1  \n"),
    "empty rows": csv().replace("\n", "\n\n,,,\n  \n", 3) + "\n\n",
    "totals": csv() + "Total,3,,12\n",
    "trailing separators": csv().replace("\n", ",\n"),
    "padding": csv().replace(",", " , "),
    "a line break in a cell": csv().replace("open", '"open\n"', 2),
    "capitals": csv().replace("label", " LABEL").replace("open", "OPEN", 1),
    "TRUE": csv(FRAME.assign(label=FRAME.label == 1)).replace("True", "TRUE"),
    "yes": csv(FRAME.assign(label=FRAME.label.map({1: "yes", 0: "no"}))).replace("no", "No", 2),
    "1,0": csv(FRAME.astype({"label": float}), sep=";", decimal=","),
    **{gap: csv(na_rep=gap) for gap in ["n/A", "-", "#SPILL!", "Err:502"]},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_clean_result(clean, spelling):
    assert result(SPELLINGS[spelling]) == clean


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (csv(index=True, index_label=False), "Unnamed: 0"),
        (
            csv(FRAME.rename("r{}".format), index=True, index_label=False, sep=" ", na_rep="NA"),
            "Unnamed: 0",
        ),
        (f"{HEADER},spare\n{BODY}", "spare"),
    ],
    ids=["row numbers", "row names", "an idle name"],
)
def test_a_header_may_be_one_cell_off(clean, text, left_out):
    found = result(text)
    assert list(found.pop("left_out")) == [left_out]
    assert found == clean


def test_without_a_header_the_columns_are_numbered(clean):
    assert "pass --no-header" in refusal(BODY)
    found = result(
        f"Rig\n{BODY}",
        "--no-header",
        "--label",
        "c4",
        sensors="sensor,columns\npump,c1;c2\nvalve,c3",
    )
    assert found["ranking"] == clean["ranking"]


def test_gzip_and_named_encodings(clean):
    assert result(gzip.compress(csv(sep="\t").encode()), name="T.TSV.GZ") == clean
    for encoding in ["cp1252", "utf-16", "utf-16-le"]:
        assert "--encoding" in refusal(csv().replace("shut", "shût").encode(encoding))
        assert result(None, "--encoding", encoding) == clean
    assert "--encoding 'klingon' is not known" in refusal(None, "--encoding", "klingon")


FAULTS = {
    "row 7, column 'pump.mean': 'broken' is not a number": with_cell(FRAME, "pump.mean", "broken"),
    "'1_2' is not a number": with_cell(FRAME, "pump.mean", "1_2"),
    "'inf' is infinite": with_cell(FRAME, "pump.mean", np.inf),
    "'ture' is not a number": with_cell(FRAME.assign(on=FRAME.label == 1), "on", "ture"),
    "Write the number bare": FRAME.assign(load=FRAME["pump.mean"].map("{} kg".format)),
    "row 2, column 'pump.mean': 'Bad' is not": f"{HEADER}\nBad,Bad,open,0\n{BODY}",
    "row 7, column 'label': '2' is neither '1' nor '0'": with_cell(FRAME, "label", 2),
    "Say which to look for with --positive": FRAME.assign(label=FRAME.label + 1),
    "every label is '1'": FRAME.assign(label=1),
    "column 'label' is empty": FRAME.assign(label=""),
    "no column 'label'. Did you mean 'lable'?": csv().replace("label", "lable"),
    "could mean 'Label', 'LABEL'": f"a,b,Label,LABEL\n{BODY}",
    "repeats 'valve'": "valve," + csv(),
    "row 20 has 2 cells, but the header has 4": csv() + "1,2",
    "row 20 has 5 cells, but the header has 4": csv() + "1,2,3,open,1",
    "If all above it is a title, remove that": "Pumps\n" * 2000 + csv(),
    "row 182 has 6 cells": HEADER + "\n" + BODY * 10 + "1,2,open,1,,5\n" + BODY,
    "row 2 has 3 cells, but the header has 2": "x,label\n" + "3,5,1\n1,5,0\n" * 5,
    "row 2 has 4 cells, but the header has 3": "time,x,label\n0,5,2,1\n1,3,4,0\n",
    "row 20 cannot be split": csv() + '1,2,"open,1\n1,2,shut,0\n',
    "row 21 cannot be split": csv() + '1,2,open,1\n1,2,"open,1\n1,2,"shut,0\n',
    "row 20 has zero bytes": csv() + "1\x005,2,open,1\n",
    "Separate the cells by": csv(sep="~"),
    "no column to try as a sensor. Left out: 'id'": FRAME[["label"]].assign(id=FRAME.index),
    "has a header but no rows": FRAME[:0],
    "is empty": "\n",
    "over the limit of 20,000 columns": "label," + ",".join(map("x{}".format, range(20_000))),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    assert message in refusal(FAULTS[message])


def test_a_word_far_down_a_long_column_is_found():
    text = "x,on,label\n" + "1.5,true,0\n2.5,false,1\n" * 150_000
    assert "row 300002, column 'x': 'off' is not a number" in refusal(text + "off,1,1\n")


def test_a_huge_file_is_refused_unread():
    with Path("t.csv").open("wb") as file:
        file.truncate(2_000_000_001)
    assert "2,000,000,000 bytes" in refusal(None)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.xls", "t.arff"])
def test_a_file_that_is_not_what_its_name_says(name):
    assert re.search("is damaged|are not read|not valid ARFF", refusal(FRAME, name=name))


@pytest.mark.parametrize(("separator", "mark", "other"), [("\t", ",", "."), (";", ".", ",")])
def test_a_mark_that_could_be_either_is_not_guessed(separator, mark, other):
    cells = np.where(LABEL, f"1{mark}234", "987")
    text = csv(pd.DataFrame({"x": cells, "label": LABEL}), sep=separator)
    assert re.search("column 'x'.* --decimal", refusal(text))
    for decimal, number in (mark, 1.234), (other, 1234):
        result(text, "--decimal", decimal, "--save", "m")
        Path("new.csv").write_text(f"x\n987\n{number}\n")
        assert succeed("predict", "m", "new.csv").stdout.splitlines()[1].startswith("1,2,")


def test_a_mangled_file_gives_a_message_or_keeps_its_other_rows(clean):
    rng, text, results = random.Random(0), csv(), 0
    for _ in range(15):
        start, junk = rng.randrange(len(text)), rng.choice([*',;"\n\r\0\t.-e?', "1e999", "label"])
        done = invoke(*command(text[:start] + junk + text[start + rng.randrange(4) :]))
        if done.exit_code:
            assert re.search("Error: (t.csv|--label|The header)", done.stderr)
        else:
            results += 1
            assert len(json.loads(done.stdout)["ranking"]) >= ROWS - 1
    assert 1 < results < 15


# Workbooks, Parquet and ARFF


def test_excel_finds_the_sheet_and_tells_stored_numbers_from_typed():
    frame = FRAME.assign(**{"pump.peak": (FRAME["pump.peak"] + 5).round(3)})  # Such as 5.123.
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Pumps"]}).to_excel(book, sheet_name="Notes", index=False)
        grouped(".,", frame).to_excel(book, sheet_name="Data", index=False, startrow=2)
    expected = result(frame)
    for options in [], ["--decimal", ",", "--sheet", "data"]:
        assert result(None, *options, name="t.xlsx") == expected
    assert "Did you mean 'Data'" in refusal(None, "--sheet", "Dta", name="t.xlsx")


def workbook(frame, *edits):
    """Return a workbook, with edits to its XML that mimic another writer."""
    frame.to_excel("sound.xlsx", index=False, engine="openpyxl")
    with ZipFile("sound.xlsx") as old, ZipFile("t.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for edit in edits:
                text = re.sub(*edit, text)
            new.writestr(name, text)
    return Path("t.xlsx").read_bytes()


def test_a_formula_that_was_never_computed_is_an_error_where_it_is_needed():
    frame = FRAME.assign(double=[f"=2*A{row + 2}" for row in range(ROWS)])
    zeros, saved = ("</f><v ?/>|</f><v></v>", "</f><v>0</v>"), (' fullCalcOnLoad="1"', "")
    for edits in [], [zeros]:
        message = refusal(workbook(frame, *edits), name="t.xlsx")
        assert "row 2, column 'double' has a formula that has not been computed" in message
    assert "double" not in result(None, "--ignore", "double", name="t.xlsx")["acquired"]
    assert "double" in result(workbook(frame, zeros, saved), name="t.xlsx")["acquired"]


def test_a_merged_cell_holds_for_all_its_rows():
    frame = FRAME.assign(label=np.repeat([0, 1] * 3, 3))
    workbook(frame)
    book = openpyxl.load_workbook("t.xlsx")
    for top in range(2, ROWS + 2, 3):
        book.active.merge_cells(f"D{top}:D{top + 2}")
    book.save("t.xlsx")
    assert result(None, name="t.xlsx") == result(frame)


def test_a_workbook_may_omit_rows(clean):
    assert result(workbook(FRAME, ('<row r="19"', '<row r="500"')), name="t.xlsx") == clean


def test_parquet(clean):
    extra = {"seen": pd.date_range("2024-01-01", periods=ROWS)[::-1], "list": [[1]] * ROWS}
    content = FRAME.assign(**extra).astype({"label": bool, "valve": "category"}).to_parquet()
    found = result(content, name="t.parquet")
    assert list(found.pop("left_out")) == ["seen", "list"]
    assert found == clean
    assert "Sorted by 'seen'" in account(None, "--time", "seen", name="t.parquet")


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_long_ids_keep_every_digit(name):
    serials = [10**18 + int(i) for i in SHUFFLED]
    frame = FRAME.assign(x=[Decimal(serial) for serial in serials])
    frame["y"] = [Decimal(10**18 + i // 2) for i in range(ROWS)]
    content = frame.to_parquet() if name == "t.parquet" else frame
    found = result(content, "--id", "x", "--group", "y", name=name)
    assert {row["row"] for row in found["ranking"]} == set(map(str, serials))
    assert "9 groups" in str(found)
    assert list(result(None, name=name)["left_out"]) == ["x"]


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "openpyxl", "excel"), ("t.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_is_named(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"sensoradd[{extra}]" in refusal("x", name=name)


ARFF = (
    "% Simulated.\n@relation pumps\n@attribute pump.mean numeric\n@attribute pump.peak real\n"
    "@attribute valve {open,shut}\n@attribute label {0,1}\n@data\n" + csv(header=False, na_rep="?")
)
SPARSE = "".join(
    f"{{0 {mean},1 {peak}{',2 shut' * (valve == 'shut')}{',3 1' * label}}}\n".replace("nan", "?")
    for mean, peak, valve, label in FRAME.itertuples(index=False)
)
ARFFS = {
    "plain": ARFF,
    "comments": ARFF.replace("\n", " % It's so.\n"),
    "quoted values": ARFF.replace("shut", "'shut, 100%'"),
    "spaces": ARFF.replace(",", ", "),
    "tabs": ARFF.replace(" ", "\t"),
    "a quoted name": ARFF.replace("pump.mean", '"pump.oil heat"'),
    "sparse": ARFF.partition("@data")[0] + "@data\n" + SPARSE,
    "dates": re.sub(r"(?m)^(?=\d)", "2025-03-01T10:00:00,", ARFF).replace(
        "pumps", "r\n@attribute taken date"
    ),
}


@pytest.mark.parametrize("form", ARFFS)
def test_valid_arff_gives_the_clean_result(clean, form):
    assert result(ARFFS[form], name="t.arff")["ranking"] == clean["ranking"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,1,open,1,0", "row 26 has too many cells"),
        ("2,1,open", "row 26 has too few cells"),
        ("2,1,ajar,1", "row 26 is not valid ARFF"),
        ("hot,1,open,1", "row 26, column 'pump.mean': 'hot' is not a number"),
    ],
)
def test_a_faulty_row_of_arff_is_named(row, message):
    assert message in refusal(ARFF + row, name="t.arff")


# What a column is

DAYS = pd.date_range("2024-01-20", periods=ROWS)[SHUFFLED]
DATE_SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("sample_id", SHUFFLED**2, "--id"),
        ("x", SHUFFLED + 100, "--id"),
        ("", SHUFFLED * 0.1, "no name"),
        ("x", [f"A{i}" for i in SHUFFLED], "ids or comments"),
        ("Remarks", ["ok", "seized"] * 9, "ids or comments"),
        ("Date", 45000 + SHUFFLED * 7.5, "--time"),
        ("day", SHUFFLED % 7, "--time"),
        ("x", 1_700_000_000 + SHUFFLED * 60.5, "--time"),
        *(("x", DAYS[SHUFFLED % 6].strftime(form), "--time") for form in DATE_SPELLINGS),
        ("x", np.arange(ROWS) * 0.5, "counter"),
        ("x", "?", "empty"),
    ],
)
def test_what_is_no_reading_is_left_out_with_its_reason(clean, name, cells, reason):
    done = succeed(*command(FRAME.assign(**{name: cells})))
    found = json.loads(done.stdout)
    ((column, why),) = found.pop("left_out").items()
    assert (found, column) == (clean, name or "Unnamed: 4")
    assert reason in why
    assert f"Left out  {column!r} ({why})" in done.stderr


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Patient No.", SHUFFLED % 5),
        ("pumpId", SHUFFLED % 5),
        ("x", np.repeat([7, 2, 5], 6)),
        ("x", np.repeat(["Oslo", "Lima", "Pune"], 6)),
    ],
)
def test_groups_are_found(name, cells):
    assert f"Groups    {name!r}" in account(FRAME.assign(**{name: cells}))


def test_a_name_alone_leaves_no_column_out():
    rng, rows = np.random.default_rng(1), 200
    whole = {name: rng.normal(900, 25, rows).round() for name in ["ID fan rpm", "unit", "date"]}
    names = ["speed_at", "rise_time", "time", "ID", "machine", "notes"]
    frame = pd.DataFrame(whole | {name: rng.normal(1450, 20, rows).round(1) for name in names})
    frame = frame.assign(feed_on=rng.integers(2, size=rows), label=rng.integers(2, size=rows))
    frame["sample_id"] = rng.permutation(rows)
    frame["created_at"] = pd.date_range("2025-03-01", periods=rows, freq="h")
    assert list(result(frame, "--budget", 1)["left_out"]) == ["sample_id", "created_at"]


def test_the_user_has_the_last_word_on_columns():
    frame = FRAME.assign(batch=SHUFFLED % 3, gene=["AA", "Aa", "Aa"] * 6, gear=[1, 2, "R"] * 6)
    said = account(
        frame, "--use", "Batch", "--categorical", "gene,gear", "--ignore", "pump.p*;VALVE"
    )
    assert "4, from 4 columns: 'pump', 'batch', 'gene', 'gear'" in said
    assert "'gene' holds categories: 'AA', 'Aa'" in said
    said = account(with_cell(frame, "gene", "Bb"), "--ignore", "pump, gear", "--ignore", "batch")
    assert "'AA' taken as spellings" in said
    assert "Groups" not in said


def test_labels_and_ids():
    frame = FRAME.assign(label=["Hire", "reject", "wait", "HIRE.", "Hire", ""] * 3)
    frame["who"] = [f"{i:03}" for i in range(ROWS)]
    done = succeed(*command(frame, "--positive", "hire", "--id", "who"))
    found = json.loads(done.stdout)
    assert {row["row"] for row in found["ranking"]} == set(frame.who[frame.label != ""])
    assert found["unlabelled_rows"] == [7, 13, 19]
    assert "Skipped 3 rows without a label (in the file: 7, 13, 19)" in done.stderr
    assert "9 positive ('Hire'; 60.0%) and 6 negative ('reject', 'wait')" in done.stderr
    for options, message in [
        (["--positive", "hired"], "Did you mean 'Hire'"),
        (["--id", "valve"], "pass it as --group"),
        (["--group", "label"], "both name"),
        (["--time", "valve"], "cannot be read as a time"),
    ]:
        assert message in refusal(None, "--positive", "hire", *options)


@pytest.mark.parametrize("names", ["3.1 3.10 3.100 01 1 1.0", "1 01 001 2 02 3"])
def test_groups_are_never_merged(names):
    sites = np.array(names.split())[SHUFFLED % 6]
    assert "6 groups" in str(result(FRAME.assign(site=sites), "--group", "site"))


def test_groups_that_differ_only_in_case_are_asked_about():
    cased = FRAME.assign(site=np.array(list("aAbcde"))[SHUFFLED % 6])
    assert "'A', 'a' differ only in letter case" in refusal(cased)
    assert "6 groups" in str(result(cased, "--group", "site", "--categorical", "site"))


def test_time_orders_labels_groups_and_readings_alike():
    frame = FRAME.assign(id=FRAME.index, site=SHUFFLED % 6)
    ordered = result(frame.iloc[DAYS.argsort()], "--id", "id")
    for spelling in DATE_SPELLINGS:
        dated = frame.assign(when=DAYS.strftime(spelling))
        assert result(dated, "--time", "when", "--id", "id") == ordered, spelling


def test_day_or_month_first_is_not_guessed():
    frame = FRAME.assign(when=[f"{i % 9 + 1:02}/{i // 9 + 1:02}/2024" for i in range(ROWS)])
    message = refusal(frame, "--time", "when")
    assert "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'" in message
    assert result(None, "--time", "when", "--time-format", "%d/%m/%Y") == result(FRAME)


def test_sensors_file():
    frame = FRAME.assign(batch=SHUFFLED % 3, spare=SHUFFLED / 7)
    sensors = (
        "Price list\nSensor;Columns;Order;Cost;Keep cost;Required\n"
        "Pump;;3;1 200,50;4\nboth;pump.p*, VALVE;2;0;1;no\n\nlot;batch;9;7;2;yes\n"
    )
    found = result(frame, "--keep", "lot,both", sensors=sensors)
    assert found["acquired"] == ["lot", "both", "Pump"]
    assert (found["spent"], found["keep_cost"]) == (1207.5, 3)
    assert found["left_out"] == {"spare": "not in the sensors file"}
    assert "1, from 4 columns" in account(frame, sensors="sensor,columns,Remarks\nall,*,cheap\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,costs\npump,3", "Did you mean 'cost'"),
        ("sensor,cost\npump,3\nvalve,", "row 3, column 'cost': an empty cell"),
        ("sensor,cost\npump,-3", "from 0 up"),
        ("sensor,cost\npump,$3", "without a unit"),
        ("sensor,required\npump,2", "Write yes or no"),
        ("sensor\npump\npump", "listed twice"),
        ("sensor\nvalv", "row 2: t.csv has no column 'valv'. Did you mean 'valve'"),
        ("sensor,columns\nx,label", "is the --label column"),
        ("sensor,columns\nx,pump.mean,pump.peak,valve", "put quotes round"),
        ("cost\n3", "no column 'sensor'"),
    ],
)
def test_a_fault_in_the_sensors_file_is_named(text, message):
    assert message in refusal(FRAME, sensors=text)


def test_a_huge_cell_does_not_hide_the_header(clean):
    table = with_cell(FRAME.assign(remark="none"), "remark", "x" * 200_000)
    assert result(table, "--ignore", "remark")["score"] == clean["score"]


def test_the_last_rows_are_checked_below_a_cell_that_spans_lines(clean):
    remarks = FRAME.assign(remark="none")
    assert result(with_cell(remarks, "remark", "a\nb", ROWS - 1))["score"] == clean["score"]
    short = csv(with_cell(remarks, "remark", "a\nb")) + "1300,open,1,none\n"
    assert "has 4 cells, but the header has 5" in refusal(short)


def test_empty_cells_may_follow_a_row_far_down(clean):
    *first, last = csv().splitlines()
    assert result("\n".join([*first, *[""] * 100, f"{last},,,"])) == clean


def test_a_decimal_comma_far_down_settles_the_other_columns():
    rows = [f"{1 + i % 2}.{100 + i * 37 % 900}\t{i % 5}\t{i % 2}" for i in range(ROWS)]
    lines = ["rpm\tflow\tlabel", *rows, *[""] * 100, "950\t2,5\t0"]
    assert result("\n".join(lines)) == result("\n".join(lines).replace(".", ""))
