"""The first analysis of an upload, the card that describes it, and the choice of one participant."""

import json

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.errors import InputError
from components.controls.row_choices import build_row_choices
from components.controls.widgets import EMPTY_CHOICE
from components.services.study import compute_study
from components.state.codecs import LABEL_SEPARATOR
from components.state.participant_focus import get_participant_condition


def build_trials(seed=0, participant_count=4, trial_count=120):
    rng = np.random.default_rng(seed)
    row_count = participant_count * trial_count
    participants = np.repeat([f"s{number}" for number in range(9, 9 + participant_count)], trial_count)
    return pd.DataFrame(
        {
            "participant": participants,
            "condition": rng.permuted(np.tile(["easy", "hard"], (participant_count, trial_count // 2)), axis=1).ravel(),
            "correct": (rng.random(row_count) < 0.8).astype(int),
            "rt": (0.3 + rng.wald(0.3, 1, row_count)).round(4),
        }
    )


def get_section_text(page, name):
    return json.dumps(page.sections[name], ensure_ascii=False)


def test_first_analysis_is_the_first_suggestion_for_each_participant(page):
    frame = build_trials()
    page.upload(frame)
    suggestion = cogfit.suggest_models(frame)[0]
    expected = cogfit.fit(frame, suggestion.model, **suggestion.options)
    estimates = expected.to_frame()
    study_estimates = compute_study(page.context).individuals.result.to_dict()["fits"]
    assert len(study_estimates) == len(expected.to_dict()["fits"])
    assert get_participant_condition(page.settings).startswith('participant == "s9"')
    for label in ("s9", "s11"):
        page.set_shortcut("participant", f'participant == "{label}"')
        for row in estimates[estimates.participant == label].itertuples():
            if row.parameter in page.context.summary["parameters"]:
                assert page.get_estimate(row.parameter) == pytest.approx(row.estimate, rel=1e-4)
    assert page.settings.discarded == {}


def test_suggested_tree_does_not_displace_the_suggestions_for_later_files(page):
    rates = {"hit": 80, "miss": 20, "fa": 30, "cr": 70}
    rows = [
        (f"p{number}", f"{category}_{bias}", count + number + (bias // 5 if category in ("hit", "fa") else 0))
        for number in range(3)
        for bias in (25, 50, 75)
        for category, count in rates.items()
    ]
    counts = pd.DataFrame(rows, columns=["participant", "category", "count"])
    trials = build_trials()
    for frame in (counts, counts.rename(columns={"participant": "subject"}), trials[["rt"]], trials):
        page.upload(frame)
        suggestion = cogfit.suggest_models(frame)[0]
        assert page.context.spec.model.strip() == suggestion.model.strip()
        assert bool(page.sections["participant"]) == ("by" in suggestion.options)
        assert page.settings.discarded == {}


def test_gathered_categories_do_not_split_the_open_participant(page):
    page.upload(b"person,hit,miss,fa,cr\n1,50,10,5,25\n2,30,10,10,20\n")
    branches = [
        "old hit D",
        "old hit (1-D)*g",
        "old miss (1-D)*(1-g)",
        "new fa (1-D)*g",
        "new cr D",
        "new cr (1-D)*(1-g)",
    ]
    page.send_event(equations="\n".join(["6", *branches]))
    assert page.get_estimate("D") == pytest.approx(50 / 60 - 5 / 30, rel=1e-5)


def test_card_describes_the_whole_study_and_a_sample_has_none(page):
    assert page.sections["study-summary"] == []
    page.upload(build_trials())
    assert "4 participants · condition within · 480 trials · time in seconds" in get_section_text(page, "study-summary")
    page.upload(build_trials().assign(rt=lambda frame: 1000 * frame.rt))
    assert "time in milliseconds" in get_section_text(page, "study-summary")


def test_card_says_which_rows_a_filter_keeps(page):
    frame = build_trials()
    page.upload(frame)
    page.send_event(remedy={"where": "correct == 1"})
    expected = f"Kept the rows where correct == 1, which left out {(frame.correct == 0).sum()} rows."
    assert expected in get_section_text(page, "study-details")


def test_card_corrects_participants_groups_response_and_model(page):
    page.upload(build_trials().assign(station=np.arange(480) % 3, second_rt=build_trials(1).rt))
    page.set_shortcut("by", "station")
    assert get_participant_condition(page.settings) == 'station == "0"'
    page.set_shortcut("group", "condition")
    assert get_participant_condition(page.settings) == 'station == "0" and condition == "easy"'
    page.set_shortcut("model", "shifted-wald")
    page.set_shortcut("y", "second_rt")
    assert (page.context.spec.model, page.context.spec.y) == ("shifted-wald", "second_rt")
    page.set_shortcut("by", EMPTY_CHOICE)
    assert (page.settings.where, page.context.spec.cluster, page.sections["participant"]) == ("", "none", [])


def test_detected_participant_column_is_not_stated_as_an_option(page):
    page.send_event(sample="two-groups")
    assert (page.context.structure.participant_column, page.context.spec.cluster) == ("participant", "")


def test_filter_that_removes_the_open_participant_opens_the_next(page):
    page.upload(build_trials())
    page.set_control("keep", [f"participant{LABEL_SEPARATOR}{label}" for label in ("s11", "s12")])
    assert get_participant_condition(page.settings) == 'participant == "s11"'


def test_suggestion_keeps_the_filters_of_the_user(page):
    page.upload(build_trials())
    page.send_event(changes={"where": "rt < 1", "trim": {"low": "0.4"}})
    page.send_event(suggestion={"model": "m", "y": "rt", "where": "correct == 1", "trim": {"low": 0.1}})
    assert page.get_estimate("m") == pytest.approx(build_trials().query("0.4 <= rt < 1 and correct == 1").rt.mean())


def test_rows_offers_each_of_a_dozen_files(page):
    files = {f"run{number}.csv": build_trials(number, 1, 40).drop(columns="participant") for number in range(1, 13)}
    datasets = page.server_context.datasets
    page.send_event(
        upload=[datasets.add_file(frame.to_csv(index=False).encode(), name) for name, frame in files.items()]
    )
    titles = [title for title in build_row_choices(page.context).values() if title.startswith("file is")]
    assert [title.removesuffix(".csv") for title in titles] == [f"file is run{number}" for number in range(1, 13)]


def test_last_column_of_a_wide_export_can_be_picked_and_filtered_on(page):
    frame = build_trials(participant_count=1)
    fillers = pd.DataFrame({f"Slide{number}.Onset": np.arange(120) * 7 + number for number in range(450)})
    procedure = pd.Series(np.where(np.arange(120) < 20, "Practice", "Main"), name="Procedure[Block]")
    page.upload(pd.concat([frame, fillers, procedure], axis=1))
    assert "Slide449.Onset" in get_section_text(page, "columns")
    assert "Procedure[Block]: Main" in get_section_text(page, "picking")
    conditions = {title: condition for condition, title in build_row_choices(page.context).items()}
    page.set_control("where", conditions["Procedure[Block] is Main"])
    assert not page.context.fitted_row_mask[:20].any()
    page.send_event(changes={"where": 'Procedure[Block] == "Main"'})
    with pytest.raises(InputError, match=r"needs backticks: `Procedure\[Block\]`"):
        _ = page.context.prepared
