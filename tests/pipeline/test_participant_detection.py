"""Participants are inferred from the values, and ambiguous or duplicated data raise a question."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.data.file_names import extract_participant_labels
from cogfit.data.io.reading import read_files, read_table
from cogfit.detection.description import describe_study
from cogfit.errors import AmbiguousDataError, apply_remedy
from cogfit.problem.builder import prepare_problem
from cogfit.spec import Spec
from tests.helpers import fit_single_unit, get_finding_codes
from tests.pipeline import study_generators as generators

LINE = "y ~ a + b*x"
LEARNER = {"y": "choice", "columns": {"reward": "reward"}, "fix": {"alpha": 0.3, "beta": 2}}
SEEDS = range(20)


def get_outcome(table):
    """Return the detected participant column, or the key of the question."""
    try:
        return prepare_problem(table, Spec(LINE), screens_data=True).structure.participant_column
    except AmbiguousDataError as question:
        return question.key


def read_frames(frames):
    return read_files([(name, frame.to_csv(index=False).encode()) for name, frame in frames.items()])


def write_frames(directory, frames):
    for name, frame in frames.items():
        frame.to_csv(directory / name, index=False)
    return directory


def catch_question(data, model, **options):
    with pytest.raises(AmbiguousDataError) as caught:
        cogfit.fit(data, model, **options)
    return caught.value


def generate_learners(label_name, count=4):
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(1, count + 1), range(1, 31)], names=[label_name, "trial"]).to_frame(False)
    return frame.assign(choice=rng.integers(1, 3, len(frame)), reward=rng.integers(0, 2, len(frame)))


def compute_learner_loglik(*histories):
    """Sum the log-likelihoods of Q-learning fits to each of `histories` alone."""
    frames = [history[["choice", "reward"]] for history in histories]
    return sum(fit_single_unit(frame, "q-learning", **LEARNER)["stats"]["loglik"] for frame in frames)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_studies_are_taken_asked_about_or_left_alone(seed):
    rng = np.random.default_rng(seed)
    identified, anonymous = generators.generate_identified_study(rng), generators.generate_anonymous_study(rng)
    assert get_outcome(read_table(identified)) == identified.columns[0]
    assert get_outcome(read_table(anonymous)) == f"participants:{anonymous.columns[0]}"
    assert get_outcome(read_table(generators.generate_study_without_participants(rng))) == ""


@pytest.mark.parametrize(
    "add_evidence",
    [
        lambda frame, codes: frame.assign(Tier=[f"vp{code:02}" for code in codes]),
        lambda frame, codes: frame.assign(Tier=[f"S{code}" for code in codes]),
        lambda frame, codes: frame.assign(age=20 + codes * 7 % 11),
        lambda frame, codes: frame.assign(block=1 + (frame.trial > 8)),
        lambda frame, codes: frame.assign(group=codes % 2),
    ],
)
def test_further_evidence_settles_an_unknown_column_and_cluster_none_undoes_it(add_evidence):
    frame = generators.generate_study(np.random.default_rng(1), "Tier", trial_numbers="restart")
    frame = add_evidence(frame, pd.factorize(frame.Tier)[0])
    named = fit_single_unit(frame.rename(columns={"Tier": "participant"}), LINE)
    assert fit_single_unit(frame, LINE)["parameters"] == named["parameters"]
    assert (
        fit_single_unit(frame, LINE, cluster="none")["parameters"]
        == fit_single_unit(frame[["x", "y"]], LINE)["parameters"]
    )


def test_each_answer_about_participants_gives_its_standard_errors():
    frame = generators.generate_study(np.random.default_rng(2), "Tier")
    expected_frames = frame.rename(columns={"Tier": "participant"}), frame[["x", "y"]]
    for (_, changes), expected in zip(catch_question(frame, LINE).remedies, expected_frames, strict=True):
        assert fit_single_unit(frame, LINE, **changes)["parameters"] == fit_single_unit(expected, LINE)["parameters"]


@pytest.mark.parametrize("sort_columns", [["Tier", "trial"], ["trial", "Tier"]])
def test_learner_asks_before_running_through_possible_participants(sort_columns):
    frame = generate_learners("Tier", 6).sort_values(sort_columns)
    changes = catch_question(frame, "q-learning", **LEARNER).remedies[0][1]
    expected = compute_learner_loglik(*(rows for _, rows in frame.groupby("Tier")))
    assert fit_single_unit(frame, "q-learning", **LEARNER, **changes)["stats"]["loglik"] == pytest.approx(expected)


def test_learner_runs_through_the_phases_of_one_session():
    frame = generate_learners("contingency").assign(trial=np.arange(120))
    assert fit_single_unit(frame, "q-learning", **LEARNER)["stats"]["loglik"] == pytest.approx(
        compute_learner_loglik(frame)
    )


def test_participant_name_is_preferred_to_a_bare_id():
    frame = generators.generate_study(np.random.default_rng(3), "subj_idx")
    frame.insert(0, "id", np.arange(len(frame)) % 7)
    assert get_outcome(read_table(frame)) == "subj_idx"


@pytest.mark.parametrize(
    ("pattern", "label", "expected"),
    [
        ("p{}.csv", None, "file"),
        ("{}_stroop.csv", None, "file"),
        ("block{}.csv", None, ""),
        ("p1_session{}.csv", None, ""),
        ("data{}.csv", 7, "subject"),
        ("p{}.csv", np.nan, "file"),
        ("p{}.csv", 0, "participants:file"),
    ],
)
def test_files_are_participants_unless_they_are_parts_of_one(pattern, label, expected):
    frame = generators.generate_study(np.random.default_rng(4), "source")
    frames = [rows.drop(columns="source") for _, rows in frame.groupby("source", sort=False)]
    if label is not None:
        frames = [rows.assign(subject=label) for rows in frames]
    order = np.random.default_rng(0).permutation(len(frames))
    assert get_outcome(read_frames({pattern.format(index + 1): frames[index] for index in order})) == expected


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ("p1_day1 p1_day2 p2_day1", "p1 p1 p2"),
        ("anna_run1 anna_run2 ben_run1", "anna anna ben"),
        ("ses-1_sub-01 ses-1_sub-02 ses-2_sub-01", "sub-01 sub-02 sub-01"),
        ("P1_easy P1_hard P2_easy", "P1 P1 P2"),
        ("old_p1 young_p1 old_p2", ""),
        ("p1_day1 p1_day2", ""),
        ("easy hard", ""),
    ],
)
def test_file_names_give_recurring_participants(stems, expected):
    assert extract_participant_labels([f"{stem}.csv" for stem in stems.split()]) == expected.split()


def test_session_files_of_one_participant_form_one_cluster(tmp_path):
    frame = generators.generate_study(np.random.default_rng(9), "participant", trial_numbers="restart")
    frame = frame.assign(participant=pd.factorize(frame.participant)[0], day=1 + (frame.trial > 8))
    frames = {
        f"p{label}_day{day}.csv": rows[["x", "y"]] for (label, day), rows in frame.groupby(["participant", "day"])
    }
    actual, expected = (fit_single_unit(data, LINE) for data in (write_frames(tmp_path, frames), frame))
    assert actual["cluster"]["people"] == frame.participant.nunique()
    assert actual["parameters"]["b"]["se"] == pytest.approx(expected["parameters"]["b"]["se"])


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_copies_are_asked_about_and_independent_files_are_not(seed):
    rng = np.random.default_rng(seed)
    assert get_outcome(read_frames(generators.generate_files(rng, has_copy=True))).startswith("duplicate-files:")
    assert get_outcome(read_frames(generators.generate_files(rng, has_copy=False))) == "file"


def test_each_answer_about_a_copy_gives_its_rows_and_keeps_the_filter(tmp_path):
    frame = generators.generate_study(np.random.default_rng(5), "source")[["x", "y"]]
    directory = write_frames(tmp_path, {"p1.csv": frame, "p1 (1).csv": frame})
    options = {"where": "x == 1 or x > 3"}
    question = catch_question(directory, LINE, **options)
    assert '"p1 (1).csv" repeats the rows of "p1.csv"' in str(question)
    fits = [fit_single_unit(directory, LINE, **apply_remedy(options, changes)) for _, changes in question.remedies]
    row_count = len(frame.query(options["where"]))
    assert [fit["stats"]["rows"] for fit in fits] == [row_count, row_count, 2 * row_count]


def test_one_answer_leaves_out_every_copy(tmp_path):
    frames = generators.generate_files(np.random.default_rng(0), has_copy=False)
    copies = {name.replace(".csv", " (1).csv"): frame for name, frame in frames.items()}
    directory = write_frames(tmp_path, frames | copies)
    fit = fit_single_unit(directory, LINE, **catch_question(directory, LINE).remedies[0][1])
    assert fit["stats"]["rows"] == sum(map(len, frames.values()))


@pytest.mark.parametrize(("age_offset", "expected_count"), [(None, 12), (0, 6), (1, 6)])
def test_conflicting_ages_show_that_labels_restart(age_offset, expected_count):
    frame = pd.MultiIndex.from_product([["a", "b"], range(6), range(10)], names=["arm", "id", "x"]).to_frame(False)
    later_ages = 40 - 3 * frame.id if age_offset is None else 20 + 5 * frame.id + age_offset
    frame["age"] = np.where(frame.arm == "a", 20 + 5 * frame.id, later_ages)
    assert describe_study(read_table(frame), Spec("")).participant_count == expected_count
    assert describe_study(read_table(frame), Spec("", paired=True)).participant_count == 6


def test_participant_with_a_blank_group_is_named():
    frame = generators.generate_study(np.random.default_rng(6), "participant")
    codes = pd.factorize(frame.participant)[0]
    frame = frame.assign(participant=[f"q{code}" for code in codes], group=np.where(codes % 2, "old", "young"))
    frame.loc[codes == 3, "group"] = ""
    assert "Left out because group is blank: participant q3." in str(cogfit.participants(frame, LINE, group="group"))


def test_description_separates_factors_from_responses_and_bookkeeping():
    rng = np.random.default_rng(7)
    levels = [range(1, 11), range(1, 4), range(10), ["good", "bad"], ["self", "other"]]
    frame = pd.MultiIndex.from_product(levels, names=["sbj", "block", "repeat", "valence", "identity"]).to_frame(False)
    frame = frame.drop(columns="repeat").sample(frac=1, random_state=0).sort_values(["sbj", "block"], kind="stable")
    frame = frame.assign(
        cell=frame.valence + frame.identity,
        arm=np.where(frame.sbj % 2, "drug", "placebo"),
        taste=1 * (rng.random(len(frame)) < frame.sbj / 11),
        dauer=rng.gamma(5, 100, len(frame)),
        lfd=frame.groupby("sbj").cumcount(),
    )
    frame["uhr"] = frame.groupby("sbj").dauer.cumsum()
    frame["mittel"] = frame.uhr / (frame.lfd + 1)
    description = describe_study(read_table(frame), Spec(""))
    assert description.format_summary() == "10 participants · arm between · valence × identity within · 1,200 trials"
    columns = (*description.counter_columns, *description.clock_columns, *description.running_mean_columns)
    assert columns == ("lfd", "uhr", "mittel")
    assert (description.trial_order_column, description.block_columns) == ("lfd", ("block",))
    assert describe_study(read_table(frame), Spec("", where="sbj < 3")).participant_count == 2


@pytest.mark.parametrize("layout", ["shuffled", "reversed", "shuffled blocks", "sorted across blocks"])
def test_rows_out_of_trial_order_are_sorted_on_request(layout):
    frame = generate_learners("participant")
    if "blocks" in layout:
        frame = frame.assign(block=1 + (frame.trial - 1) // 10, trial=1 + (frame.trial - 1) % 10)
    disordered = frame.sample(frac=1, random_state=0)
    if layout == "reversed":
        disordered = frame[::-1]
    elif layout == "sorted across blocks":
        disordered = frame.sort_values(["participant", "trial", "block"])
    (_, sort_changes), (_, accept_changes) = catch_question(disordered, "q-learning", **LEARNER).remedies
    expected = fit_single_unit(frame, "q-learning", **LEARNER)["stats"]["loglik"]
    fit = fit_single_unit(disordered, "q-learning", **LEARNER, **sort_changes)
    assert fit["stats"]["loglik"] == pytest.approx(expected)
    assert "rows-out-of-order" not in get_finding_codes(fit)
    assert "rows-out-of-order" in get_finding_codes(
        fit_single_unit(disordered, "q-learning", **LEARNER, **accept_changes)
    )


@pytest.fixture
def choice_data():
    rng = np.random.default_rng(8)
    shape, correct = rng.integers(2, size=300), 1 * (rng.random(300) < 0.85)
    return pd.DataFrame(
        {
            "form": np.where(shape, "circle", "square"),
            "hand": rng.integers(2, size=300),
            "correct": correct,
            "right": np.where(correct, shape, 1 - shape),
            "rt": 0.3 + rng.gamma(2, 0.15, 300),
        }
    )


@pytest.mark.parametrize("is_continuous", [False, True])
def test_opposite_drifts_are_flagged_until_the_remedy_is_applied(choice_data, is_continuous):
    if is_continuous:
        choice_data["form"] = np.where(choice_data.form == "circle", 1, -1) * np.linspace(0.1, 1, 300)
    options = {"y": "rt", "columns": {"upper": "right"}}
    findings = cogfit.fit(choice_data, "diffusion", **options).record.findings[0]
    (finding,) = (item for item in findings if item.code == "drifts-cancel")
    assert finding.serious
    assert "form" in finding.message
    assert "drifts-cancel" not in get_finding_codes(
        fit_single_unit(choice_data, "diffusion", **options, **finding.changes)
    )


def test_accuracy_coding_and_recoded_responses_are_not_flagged(choice_data):
    recoded = choice_data.drop(columns="form").assign(side=np.where(choice_data.right, "R", "L"))
    for frame, upper in ((choice_data, "correct"), (recoded, "right")):
        assert "drifts-cancel" not in get_finding_codes(
            fit_single_unit(frame, "diffusion", y="rt", columns={"upper": upper})
        )
