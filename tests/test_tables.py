"""Files as people save them give the clean file's study, or a message that names the cause."""

import gzip
import random
import re
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from sensoradd.cli._tables import Reader, Roles, read_study
from sensoradd.cli._tables import formats as _formats
from sensoradd.cli._tables import layout as _layout
from sensoradd.cli._tables import workbooks as _workbooks

ROWS = 24


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "pump.mean": rng.normal(1500, 400, ROWS).round(2),
            "pump.peak": rng.normal(size=ROWS).round(3),
            "valve": rng.choice(["open", "shut"], ROWS),
            "label": rng.integers(0, 2, ROWS),
        }
    )
    frame.loc[3, "pump.peak"] = np.nan
    return frame


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", reader=None, sensors=None, **roles):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        if sensors is not None:
            roles["sensors"] = tmp_path / "sensors.csv"
            roles["sensors"].write_bytes(sensors.encode())
        return read_study(path, Roles(**{"label": "label"} | roles), reader or Reader())

    return read


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def readings(study):
    return pd.concat([sensor.data for sensor in study.sensors], axis=1)


def account(study):
    return "\n".join(f"{title} {text}" for title, text in study.account)


def assert_same(study, frame):
    found = readings(study).rename(columns=str.lower).assign(label=study.y.astype(int))
    assert list(found.index) == list(range(1, len(frame) + 1))
    assert csv(found[list(frame)]) == csv(frame)
    assert len(found.columns) == len(frame.columns)


def with_cell(frame, column, cell, row=5):
    frame = frame.astype(object)
    frame.loc[row, column] = cell
    return frame


def grouped(frame, marks):
    spelled = frame["pump.mean"].map(lambda x: f"{x:,}".translate(str.maketrans(",.", marks)))
    return frame.assign(**{"pump.mean": spelled})


SPELLINGS = {
    "clean": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "semicolons": lambda f: csv(f, sep=";"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands commas": lambda f: csv(grouped(f, ",.")),
    "thousands points": lambda f: csv(grouped(f, ".,"), sep=";", decimal=","),
    "thousands spaces": lambda f: csv(grouped(f, "\xa0,"), sep=";", decimal=","),
    "typographic minus": lambda f: csv(f).replace("-", "\N{MINUS SIGN}"),
    "byte-order mark": lambda f: "\ufeff" + csv(f, quoting=1),
    "CRLF": lambda f: csv(f).replace("\n", "\r\n"),
    "CR": lambda f: csv(f).replace("\n", "\r"),
    "title": lambda f: "Pumps, March; all sites\n\n" + csv(f),
    "padded title": lambda f: "Pumps;;;\n;;;\n" + csv(f, sep=";", decimal=","),
    "export details": lambda f: "sep=,\nOutcome:,label\n" + csv(f),
    "empty rows": lambda f: csv(f).replace("\n", "\n\n,,,\n  \n", 3),
    "totals": lambda f: csv(f) + "Total,3,,12\n",
    "trailing separators": lambda f: csv(f).replace("\n", ",\n"),
    "padding": lambda f: csv(f).replace(",", " , "),
    "capitals": lambda f: csv(f.rename(columns={"label": " LABEL", "pump.peak": "Pump.Peak "})),
    "TRUE": lambda f: csv(f.assign(label=f.label.map({1: "TRUE", 0: "FALSE"}))),
    "yes": lambda f: csv(f.assign(label=f.label.map({1: "yes", 0: "no"}))).replace("no", "No", 2),
    "1,0": lambda f: csv(f.astype({"label": float}), sep=";", decimal=","),
    "a category's case": lambda f: csv(f).replace("open", "OPEN", 1),
    **{gap: lambda f, gap=gap: csv(f, na_rep=gap) for gap in ["?", "NA", "#N/A", "n/a", "-"]},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_clean_table(read, frame, spelling):
    study = read(SPELLINGS[spelling](frame))
    assert_same(study, frame)
    assert [sensor.name for sensor in study.sensors] == ["pump", "valve"]


def test_gzip_and_named_encodings(read, frame):
    frame["valve"] = frame["valve"].replace("shut", "fermé")
    assert_same(read(gzip.compress(csv(frame, sep="\t").encode()), "T.TSV.GZ"), frame)
    for encoding in ["cp1252", "utf-16", "utf-16-le"]:
        assert_same(read(csv(frame).encode(encoding), reader=Reader(encoding)), frame)
        with pytest.raises(ValueError, match="--encoding"):
            read(None)
    with pytest.raises(ValueError, match="--encoding"):
        read(csv(frame[["pump.mean", "label"]]).encode("utf-16-le"))
    with pytest.raises(ValueError, match="--encoding 'klingon' is not known"):
        Reader("klingon")


def test_excel_finds_the_sheet_and_tells_stored_numbers_from_typed(read, frame, tmp_path):
    frame["pump.peak"] += 5  # Stored as 5.123, among text with decimal commas.
    frame = frame.round(3)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Pumps"]}).to_excel(book, sheet_name="Notes", index=False)
        grouped(frame, ".,").to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    for reader in [Reader(), Reader(decimal=",", sheet="data")]:
        assert_same(read(None, "t.xlsx", reader), frame)
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        read(None, "t.xlsx", Reader(sheet="Dta"))


def test_parquet(read, frame):
    extra = {"seen": pd.date_range("2024-01-01", periods=ROWS)[::-1], "list": [[1]] * ROWS}
    stored = frame.assign(**extra).astype({"label": bool, "valve": "category"})
    content = stored.set_axis(np.arange(ROWS) ** 2).to_parquet()
    study = read(content, "t.parquet")
    assert_same(study, frame)
    assert "'seen' (looks like a date" in account(study)
    assert "skipped: 'list'" in account(study)
    assert read(content, "t.parquet", time="seen").y.index[0] == ROWS


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "openpyxl", "excel"), ("t.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_is_named(read, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"sensoradd\[{extra}\]"):
        read("x", name)


FAULTS = {
    "row 7, column 'pump.mean': 'broken' is not a number": lambda f: with_cell(
        f, "pump.mean", "broken"
    ),
    "'1_2' is not a number": lambda f: with_cell(f, "pump.mean", "1_2"),
    "'inf' is infinite": lambda f: with_cell(f, "pump.mean", np.inf),
    "'ture' is not a number": lambda f: with_cell(f.assign(on=f.label == 1), "on", "ture"),
    "Write the numbers bare": lambda f: f.assign(load=f["pump.mean"].map("{} kg".format)),
    "row 7, column 'label': '2' is neither '1' nor '0'": lambda f: with_cell(f, "label", 2),
    "Say which to look for with --positive": lambda f: f.assign(label=f.label + 1),
    "every label is '1'": lambda f: f.assign(label=1),
    "column 'label' is empty": lambda f: f.assign(label=""),
    "no column 'label'. Did you mean 'lable'?": lambda f: f.rename(columns={"label": "lable"}),
    "could mean any of 'Label', 'LABEL'": lambda f: f.set_axis(
        ["a", "b", "Label", "LABEL"], axis=1
    ),
    "repeats 'valve'": lambda f: "valve," + csv(f),
    "row 26 has 2 cells, but the header has 4": lambda f: csv(f) + "1,2",
    "row 26 has 5 cells, but the header has 4": lambda f: csv(f) + "1,2,3,open,1",
    "row 26 cannot be split": lambda f: csv(f) + '1,2,"open,1\n1,2,shut,0\n',
    "Separate the cells by": lambda f: csv(f, sep="~"),
    "no column to try as a sensor. Left out: 'id'": lambda f: f[["label"]].assign(id=f.index),
    "has a header but no rows": lambda f: f[:0],
    "is empty": lambda f: "\n",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(read, frame, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(FAULTS[message](frame))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.xls"])
def test_a_file_that_is_not_what_its_name_says(read, frame, name):
    with pytest.raises(ValueError, match=r"is damaged|are not read"):
        read(frame, name)


@pytest.mark.parametrize("text", ["x\tlabel\n1,234\t1\n987\t0\n", "x;label\n1.234;1\n987;0\n"])
def test_a_mark_that_could_be_either_is_not_guessed(read, text):
    with pytest.raises(ValueError, match=r"row 2, column 'x'.* --decimal"):
        read(text)
    values = {readings(read(text, reader=Reader(decimal=mark))).x[1] for mark in ".,"}
    assert values == {1.234, 1234}


SHUFFLED = np.random.default_rng(0).permutation(ROWS)
DAYS = pd.date_range("2024-01-20", periods=ROWS)[SHUFFLED]
DATE_SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("group", SHUFFLED % 3, "--group"),
        ("Patient No.", SHUFFLED % 5, "--group"),
        ("pumpId", SHUFFLED % 5, "--group"),
        ("x", np.repeat([7, 2, 5], 8), "--group"),
        ("x", np.repeat(["Oslo", "Lima", "Pune"], 8), "--group"),
        ("sample_id", SHUFFLED**2, "--id"),
        ("x", SHUFFLED + 100, "--id"),
        ("x", [f"A{i}" for i in SHUFFLED], "ids or comments"),
        ("Remarks", ["ok", "seized"] * 12, "ids or comments"),
        ("Date", 45000 + SHUFFLED // 2, "--time"),
        ("x", 1_700_000_000 + SHUFFLED * 60.5, "--time"),
        *(("x", DAYS[SHUFFLED % 6].strftime(form), "--time") for form in DATE_SPELLINGS),
        ("x", np.arange(ROWS) * 0.5, "counter"),
        ("", SHUFFLED * 0.1, "no name"),
        ("x", "", "empty"),
        ("x", "?", "empty"),
    ],
)
def test_what_is_no_reading_is_left_out_with_its_reason(read, frame, name, cells, reason):
    frame.insert(0, name, cells)
    study = read(frame)
    assert_same(study, frame.drop(columns=name))
    left_out = rf"Left out '[^']+' \(.*{reason}"
    assert re.search(f"Groups '{name}'" if reason == "--group" else left_out, account(study))


@pytest.mark.parametrize("name", ["rise_time", "FID", "ID", "machine_temp", "NO", "flow index"])
def test_readings_with_like_names_stay(read, frame, name):
    assert name in readings(read(frame.assign(**{name: SHUFFLED / 7})))


def test_the_user_has_the_last_word_on_columns(read, frame):
    frame = frame.assign(batch=SHUFFLED % 3, gene=["AA", "Aa", "Aa"] * 8, gear=[1, 2, "R"] * 8)
    study = read(frame, use=["Batch"], categorical=["gene,gear"], ignore=["pump.p*", "VALVE"])
    assert list(readings(study)) == ["pump.mean", "batch", "gene", "gear"]
    assert list(readings(study).gene) == list(frame.gene)
    study = read(with_cell(frame, "gene", "Bb"), ignore=["pump gear", "batch"])
    assert "'AA' taken as spellings" in account(study)
    assert study.groups is None


def test_labels_ids_and_groups(read, frame):
    frame["label"] = ["Hire", "reject", "wait", ""] * 6
    frame["who"], frame["site"] = [f"{i:03}" for i in range(ROWS)], ["a", "A ", "b"] * 8
    study = read(frame, positive=["hire"], id="who", group="site")
    assert list(study.y.index[study.y]) == ["000", "004", "008", "012", "016", "020"]
    assert len(study.y) == 18
    assert len(set(study.groups)) == 2
    assert "Skipped 6 rows without a label (in the file: 5, 9," in account(study)
    assert "6 positive ('Hire'; 33.3%) and 12 negative ('reject', 'wait')" in account(study)
    for roles, message in [
        ({"positive": ["hired"]}, "Did you mean 'Hire'"),
        ({"id": "site"}, "pass it as --group"),
        ({"group": "label"}, "both name"),
        ({"time": "valve"}, "cannot be read as a time"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(frame, **{"positive": ["hire"]} | roles)


@pytest.mark.parametrize("spelling", DATE_SPELLINGS)
def test_time_orders_labels_groups_and_readings_alike(read, frame, spelling):
    frame = frame.assign(when=DAYS.strftime(spelling))
    study, ordered = read(frame, time="when", group="valve"), frame.iloc[DAYS.argsort()]
    assert list(study.y.index) == list(ordered.index + 1)
    assert list(study.y) == list(ordered.label)
    assert list(study.groups) == list(ordered.valve)
    assert list(readings(study)["pump.mean"]) == list(ordered["pump.mean"])


def test_day_or_month_first_is_not_guessed(read):
    text = "when,x,label\n01/02/2024,5,1\n02/01/2024,3,0\n"
    with pytest.raises(ValueError, match="--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"):
        read(text, time="when")
    assert list(read(text, time="when", time_format="%d/%m/%Y").y.index) == [2, 1]


def test_sensors_file(read, frame):
    frame = frame.assign(batch=SHUFFLED % 3, spare=SHUFFLED / 7)
    study = read(
        frame,
        sensors="Price list\nSensor;Columns;Order;Cost;Keep cost;Required\n"
        "Pump;;3;1 200,50;4\nboth;pump.p*, VALVE;2;0;1;no\n\nlot;batch;9;7;2;yes\n",
    )
    assert study.ordered
    assert [(s.name, list(s.data), s.cost, s.keep_cost, s.required) for s in study.sensors] == [
        ("lot", ["batch"], 7, 2, True),
        ("both", ["pump.peak", "valve"], 0, 1, False),
        ("Pump", ["pump.mean", "pump.peak"], 1200.5, 4, False),
    ]
    assert "'spare' (not in the sensors file)" in account(study)
    study = read(frame, sensors="sensor,columns,Remarks\nall,*,cheap\n")
    assert not study.ordered
    assert list(readings(study)) == ["pump.mean", "pump.peak", "valve", "spare"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,costs\npump,3", "Did you mean 'cost'"),
        ("sensor,cost\npump,3\nvalve,", "row 3, column 'cost': an empty cell"),
        ("sensor,cost\npump,-3", "from 0 up"),
        ("sensor,cost\npump,$3", "without a unit"),
        ("sensor,required\npump,2", "neither yes nor no"),
        ("sensor\npump\npump", "listed twice"),
        ("sensor\nvalv", "row 2: t.csv has no column 'valv'. Did you mean 'valve'"),
        ("sensor,columns\nx,label", "is the --label column"),
        ("sensor,columns\nx,pump.mean,pump.peak,valve", "put quotes round"),
        ("cost\n3", "no column 'sensor'"),
    ],
)
def test_a_fault_in_the_sensors_file_is_named(read, frame, text, message):
    with pytest.raises(ValueError, match=message):
        read(frame, sensors=text)


def saved(frame, name, tmp_path):
    write = {"t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}.get(name, frame.to_csv)
    write(tmp_path / name, index=False)
    return (tmp_path / name).read_bytes()


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize(
    ("limits", "value", "unit"),
    [
        ([(_layout, "MAX_ROWS")], 10, "rows"),
        ([(_layout, "MAX_TABLE_COLUMNS")], 4, "columns"),
        ([(_layout, "MAX_CELLS")], 50, "cells"),
        (
            [(_formats, "MAX_BYTES"), (_workbooks, "MAX_WORKBOOK_BYTES")],
            100_000,
            "bytes once unpacked",
        ),
    ],
)
def test_limits(read, frame, tmp_path, monkeypatch, name, limits, value, unit):
    assert len(saved(frame.assign(essay="x" * 10_000), name, tmp_path)) < 100_000
    for module, limit in limits:
        monkeypatch.setattr(module, limit, value)
    with pytest.raises(ValueError, match=f"over the limit of {value:,} {unit}"):
        read(None, name)


def test_huge_files_and_lines_are_refused_unread(read, tmp_path):
    with pytest.raises(ValueError, match="characters a line"):
        read(gzip.compress(b"x" * 2_000_000), "t.csv.gz")
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(_layout.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="2,000,000,000 bytes"):
        read(None)


def test_a_mangled_file_gives_a_message_or_keeps_its_other_rows(read, frame):
    rng, clean, studies = random.Random(0), csv(frame), 0
    for _ in range(60):
        start = rng.randrange(len(clean))
        end = start + rng.randrange(4)
        junk = rng.choice([*',;"\n\r\0\t.-e?', "1e999", "label", "\ufeff"])
        try:
            study = read(clean[:start] + junk + clean[end:])
        except _layout.TableError as error:
            assert "t.csv" in str(error) or "--" in str(error)  # noqa: PT017
            continue
        studies += 1
        assert all(sensor.data.index.equals(study.y.index) for sensor in study.sensors)
        found = readings(study).assign(label=study.y.astype(int))
        first, last = (clean[:spot].count("\n") for spot in (start, end))  # The header is line 0.
        above, below = max(first - 1, 0), max(ROWS - last, 0)
        names = list(frame.columns.intersection(found.columns) if first == 0 else frame)
        assert csv(found[names].head(above)) == csv(frame[names].head(above))
        assert csv(found[names].tail(below)) == csv(frame[names].tail(below))
    assert 5 < studies < 60


def test_a_workbook_may_omit_rows_but_has_none_beyond_a_sheets_last(read, frame, tmp_path):
    def read_with_last_row_at(line):
        with ZipFile(tmp_path / "sound.xlsx") as old, ZipFile(tmp_path / "t.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b'<row r="25"', b'<row r="%d"' % line))
        return read(None, "t.xlsx")

    frame.to_excel(tmp_path / "sound.xlsx", index=False)
    assert_same(read_with_last_row_at(2**20), frame)
    with pytest.raises(ValueError, match=r"t.xlsx is damaged.*a row beyond 1,048,576"):
        read_with_last_row_at(999_999_999)
