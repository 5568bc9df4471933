import csv
import io
import json
from datetime import date, time

import openpyxl
import pytest
from pydantic import ValidationError

from tests.support.kinds import make_item, probes

ROWS = [
    ["id", "document", "question", "answer", "aliases", "tags"],
    ["007", "a.txt", 'What is the "fee", in all?', "1,200", "1.2k; twelve hundred", "money, Risk"],
    ["条款", "a.txt", "Which version;\nif any?", "1.10", "", ""],
]


def as_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(*sheets, style=None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        if style:
            sheet["B2"].number_format = style
    book.save(data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.txt").write_text("The fee is 1,200.")

    def cases(name, content, **keys):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        spec = {"kind": "custom", "cases": name, **keys}
        references = [probe.reference for _, probe in probes(spec, folder=tmp_path)]
        return list(zip(make_item(spec, tmp_path).cases(), references, strict=True))

    return cases


def test_a_row_becomes_a_case_with_its_text_as_typed(read):
    (first, fee), (second, version) = read("t.csv", as_csv())
    assert (first.id, first.tags) == ("007", ("tag:money", "tag:risk", "document:a.txt"))
    assert (fee.answer, fee.aliases) == ("1,200", ("1.2k", "twelve hundred"))
    assert (second.id, version.question, version.answer) == ("条款", ROWS[2][2], "1.10")


JSON_LINES = "\n\n".join(json.dumps(dict(zip(ROWS[0], row, strict=True))) for row in ROWS[1:])
SAVED = {
    "bom.csv": as_csv().encode("utf-8-sig"),
    "semicolons.csv": "sep=;\n" + as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t", quoting=csv.QUOTE_ALL),
    "title.CSV": as_csv([["Questions, March"], [], *ROWS, [""] * 6, ROWS[0]]),
    "headings.csv": as_csv(
        [["ID", " Document", "QUESTION ", "Answers", "Alias", "Tag"], *ROWS[1:]]
    ),
    "more-columns.csv": as_csv([["", "notes", *row[::-1], ""] for row in ROWS]),
    "bars.txt": as_csv(delimiter="|"),
    "tags.csv": as_csv().replace("money, Risk", "Money.；ＲＩＳＫ、risk"),
    "data-frame.jsonl": JSON_LINES.replace('""', "NaN"),
    "rows.jsonl": JSON_LINES,
    "typed.jsonl": JSON_LINES.replace('"1.10"', "1.10").replace(
        '"money, Risk"', '["risk","money"]'
    ),
    "book.xlsx": as_xlsx([["Title"], [], *ROWS]),
    "sheets.xlsx": as_xlsx([["Read me"]], ROWS[:2], [ROWS[0], ROWS[2]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_saved_otherwise_gives_the_same_cases(read, name):
    assert read(name, SAVED[name]) == read("clean.csv", as_csv())


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (45.0, None, "45"),
        (0.1 + 0.2, None, "0.3"),
        (0.07, "0%", "7%"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (date(2025, 3, 1), None, "2025-03-01"),
        (date(2025, 3, 1), "[$-409]mmm\\-yy;@", "March 2025"),
        (date(2025, 3, 1), "d-mmm", "1 March"),
        (time(12, 30), None, "12:30"),
        (True, None, "true"),
    ],
)
def test_a_workbook_cell_is_read_as_it_is_shown(read, value, style, shown):
    book = as_xlsx([["question", "answer"], ["What?", value]], style=style)
    ((_, reference),) = read("t.xlsx", book, document="a.txt")
    assert reference.answer == shown


def test_a_hidden_sheet_is_passed_over(read):
    book, data = openpyxl.load_workbook(io.BytesIO(as_xlsx(ROWS, ROWS))), io.BytesIO()
    book.worksheets[-1].sheet_state = "hidden"
    book.save(data)
    assert read("t.xlsx", data.getvalue()) == read("t.csv", as_csv())


def test_rows_without_ids_keep_their_identity_when_moved(read):
    rows = [row[1:] for row in ROWS]
    assert read("t.csv", as_csv(rows)) == read("t.csv", as_csv([rows[0], *rows[:0:-1]]))[::-1]


def test_documents_are_found_beside_the_table_or_the_suite(read, tmp_path):
    table = "question,answer,document\nWhat?,1,{}"
    assert read("in/t.csv", table.format("a.txt"))[0][0].tags == ("document:a.txt",)
    (tmp_path / "in/a.txt").write_text("Another.")
    with pytest.raises(ValidationError, match="beside both"):
        read("in/t.csv", table.format("a.txt"))
    (tmp_path / "a.txt").unlink()
    assert read("in/t.csv", table.format("a.txt"))[0][0].tags == ("document:in/a.txt",)


HEAD = "id,document,question,answer\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,query,answer\n1,a,b", "no header row"),
        ("t.csv", '"question,answer"', "no header row"),
        ("t.csv", HEAD + f"1,{'The fee. ' * 50},A?,1", "must name a file"),
        ("t.csv", HEAD, "has no questions"),
        ("t.csv", "question,answer,documnet\n", "did you mean `document`"),
        ("t.csv", "question,answer,Answer\n", "two `answer` columns"),
        ("t.csv", HEAD + "1,a.txt,Fee?,1,200", r"t\.csv:2: more cells than the header"),
        ("t.csv", HEAD + '1,a.txt,"Fee?,1\n2,a.txt,Why?,2', r"t\.csv:2: .*quotes"),
        ("t.csv", HEAD + "1,a.txt,A?,1\n1,a.txt,B?,2", r"t\.csv:3: the same id is at t\.csv:2"),
        ("t.csv", HEAD + "1,b.txt,A?,1\n2,a.txt,,2", r"(?s):2: there is no file.*:3: the question"),
        ("t.csv", HEAD + "1,a.txt,A?,", r"t\.csv:2: `match` needs an answer"),
        ("t.csv", HEAD + "1,,A?,1", r"t\.csv:2: there is nothing to read"),
        ("t.csv", HEAD + "1,a.txt,A?,#REF!", "spreadsheet error"),
        ("t.csv", HEAD + "1,a.txt,A?,#####", "spreadsheet error"),
        ("t.jsonl", '{"question": ["A?"], "answer": 1}', "`question` must be text"),
        ("t.csv", HEAD + "1,../../x.txt,A?,1", "outside the project"),
        ("t.csv", (HEAD + "1,a.txt,Café?,1").encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("t.jsonl", '{"question": "A?"}\n{', r"t\.jsonl:2: not JSON"),
        ("t.jsonl", "[]", "not a JSON object"),
        ("t.xlsx", "text", r"cannot read t\.xlsx"),
        ("t.xls", "text", r"save it as \.csv, \.xlsx or \.jsonl"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_in_a_table_names_its_row(read, name, content, message):
    with pytest.raises(ValidationError, match=message):
        read(name, content)
