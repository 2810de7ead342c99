"""Full-length generated exports of Qualtrics, JATOS, Inquisit, lab.js and PsychoJS, and joined files."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cogfit
from cogfit.data.io.reading import read_bytes, read_table
from cogfit.errors import InputError


def format_rows(rows, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def generate_times(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.round(rng.normal(450, 40, count) + rng.exponential(130, count))


def build_qualtrics_rows(scores):
    names = ["StartDate", "Status", "Duration (in seconds)", "ResponseId", "Q1", "Q2_1", "Q3"]
    texts = ["Start Date", "Response Type", names[2], "Response ID", "Your score,\nout of 1,000", "7", "Aids used"]
    import_ids = [json.dumps({"ImportId": f"QID{index}", "timeZone": "Europe/Berlin"}) for index in range(len(names))]
    responses = [
        ["2026-03-01 10:00:00", "IP Address", 300 + index, f"R_{index}", score, index % 7, "1,3" if index % 2 else "2"]
        for index, score in enumerate(scores)
    ]
    return [names, texts, import_ids, *responses]


@pytest.mark.parametrize("header", [None, 1])
@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), ("\t", "utf-16")])
def test_qualtrics_export_is_named_by_first_header_row(tmp_path, separator, encoding, header):
    scores = generate_times(800)
    (tmp_path / "survey.csv").write_bytes(format_rows(build_qualtrics_rows(scores), separator).encode(encoding))
    result = cogfit.fit(tmp_path / "survey.csv", "Q1 ~ m", header=header)
    assert result.to_frame().estimate[0] == pytest.approx(scores.mean())
    assert read_table(tmp_path / "survey.csv").format_row_label(0) == "row 4"


def test_qualtrics_workbook_without_import_ids_is_read(tmp_path):
    names, texts, _, *responses = build_qualtrics_rows([61, 48, 75])
    pd.DataFrame([texts, *responses], columns=names).to_excel(tmp_path / "survey.xlsx", index=False)
    assert_array_equal(read_table(tmp_path / "survey.xlsx").get_column("Q1").numbers, [61, 48, 75])


def test_joined_qualtrics_exports_lose_all_header_rows():
    rows = build_qualtrics_rows([61, 48]) + build_qualtrics_rows([75])
    rows[1][5] = rows[6][5] = "How sure are you?"
    assert_array_equal(read_bytes(format_rows(rows).encode(), "a.csv").get_column("Q1").numbers, [61, 48, 75])


@pytest.mark.parametrize("joiner", ["", "\n", "\r\n\r\n", ",\n"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_jatos_results_are_joined_and_numbered(joiner, indent, is_wrapped):
    times = generate_times(1200).reshape(6, 200)
    submissions = [[{"stimulus": "<p>][ }{</p>", "rt": time} for time in row] for row in times.tolist()]
    if is_wrapped:
        submissions = [{"worker": {"id": 70 + index}, "data": trials} for index, trials in enumerate(submissions)]
    table = read_bytes(joiner.join(json.dumps(item, indent=indent) for item in submissions).encode(), "results.txt")
    assert_array_equal(table.get_column("rt").numbers, times.ravel())
    assert_array_equal(table.get_column("submission").numbers, np.repeat(np.arange(1, 7), 200))
    assert ("worker.id" in table.column_names) == is_wrapped


def test_list_inside_trial_does_not_repeat_trial():
    trials = [{"rt": time, "mouse_tracking_data": [{"x": 1}, {"x": 2}]} for time in (510, 620)]
    assert len(read_bytes("\n".join(map(json.dumps, trials)).encode(), "a.jsonl")) == 2


def test_truncated_jatos_result_is_rejected():
    with pytest.raises(InputError, match="not valid JSON"):
        read_bytes(b'[{"rt": 1}, {"rt": 2}][{"rt": 3}, {"r', "results.txt")


def test_inquisit_directory_omits_summary_files(tmp_path):
    times = generate_times(600).reshape(3, 200)
    for subject, row in enumerate(times, 1):
        trials = [["6.6.1", subject, "test", index, int(time)] for index, time in enumerate(row, 1)]
        names = ["build", "subject", "blockcode", "trialnum", "latency"]
        (tmp_path / f"stroop_raw_{subject}_2026-03-01.iqdat").write_bytes(format_rows([names, *trials], "\t").encode())
        (tmp_path / f"stroop_summary_{subject}_2026-03-01.iqdat").write_text(f"subject\tlatency\n{subject}\t580\n")
    table = read_table(tmp_path)
    assert_array_equal(table.get_column("latency").numbers, times.ravel())
    assert table.notes == ("Inquisit summary files were left out: 3.",)


@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_labjs_export_keeps_sparse_columns_aligned(file_format):
    times = generate_times(400)
    records = [{"sender": "Welcome", "duration": 5200.5, "meta": {"labjs_version": "20.2.4", "locale": "de"}}]
    for time in times.tolist():
        records.append({"sender": "Fixation", "ended_on": "timeout", "duration": 499.8})
        records.append({"sender": "Stimulus", "ended_on": "response", "duration": time, "correct": True})
    text = json.dumps(records) if file_format == "json" else pd.DataFrame(records).to_csv(index=False)
    table = read_bytes(text.encode(), f"study.{file_format}")
    is_stimulus = table.get_column("sender").labels == "Stimulus"
    assert_array_equal(table.get_column("duration").numbers[is_stimulus], times)
    assert_array_equal(table.get_column("correct").missing_mask, ~is_stimulus)


def test_psychojs_one_item_lists_are_unwrapped():
    times = generate_times(500) / 1000
    rows = [["resp.keys", "resp.rt", "pos"], ["", "", ""], ["[]", "[]", "[0,0]"]]
    rows += [['["left"]' if index % 2 else "['right']", f"[{time}]", "[1,234]"] for index, time in enumerate(times)]
    table = read_bytes(format_rows(rows).encode("utf-8-sig"), "p1.csv")
    assert_array_equal(table.get_column("resp.rt").numbers, [np.nan, *times])
    assert list(table.get_column("resp.keys").labels[1:3]) == ["right", "left"]
    assert table.get_column("pos").kind == "text"


def test_list_of_several_times_is_not_a_number():
    column = read_bytes(b'id,rt\n1,[0.5]\n2,"[0.4, 0.9]"\n3,"[1,2]"\n4,[0.7]\n', "a.csv").get_column("rt")
    assert list(column.non_numeric_mask) == [False, True, True, False]


@pytest.mark.parametrize("seed", range(40))
def test_joined_sections_are_aligned_by_name(seed):
    rng = np.random.default_rng(seed)
    separator = ",;\t"[seed % 3]
    sections = []
    for participant in range(rng.integers(2, 5)):
        row_count = rng.choice([2, 15, 120, 400])
        section = pd.DataFrame(
            {
                "id": f"00{participant}",
                "cue": rng.choice(["left", "right"], row_count),
                "rt": generate_times(row_count, seed) / 1000,
                "correct": rng.integers(0, 2, row_count),
                "level": rng.integers(1, 9, row_count),
                f"extra{participant % 2}": rng.integers(0, 99, row_count),
            }
        )
        sections.append(section[rng.permutation(section.columns[: rng.integers(4, 7)])])
    text = "".join(section.to_csv(index=False, sep=separator) for section in sections)
    table, expected = read_bytes(text.encode(), "joined.csv"), pd.concat(sections)
    assert table.column_names == tuple(expected.columns)
    for name in expected.columns:
        if name in ("id", "cue"):
            assert list(table.get_column(name).labels) == list(expected[name])
        else:
            assert_array_equal(table.get_column(name).numbers, expected[name])


def test_joined_sections_in_workbook_are_aligned_by_name(tmp_path):
    pd.DataFrame([[1, 510], ["RT", "id"], [620, 2]], columns=["id", "rt"]).to_excel(tmp_path / "a.xlsx", index=False)
    assert_array_equal(read_table(tmp_path / "a.xlsx").get_column("rt").numbers, [510, 620])


def test_row_wider_than_its_section_header_is_rejected():
    with pytest.raises(InputError, match="row 5 has more cells"):
        read_bytes(b"id,rt,n\n1,510,3\n1,520,3\nrt,id\n620,2,9\n", "a.csv")


def test_labels_equal_to_column_names_are_data():
    assert len(read_bytes(b"left,right,rt\nright,left,510\nleft,right,620\nright,left,\n", "a.csv")) == 3
