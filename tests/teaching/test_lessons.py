"""The built-in lessons, against the figures that their sources print."""

import re

import pytest

from components.demos import DEMOS
from components.lessons.steps import load_builtin_lessons


@pytest.mark.parametrize("name", load_builtin_lessons())
def test_builtin_lesson_passes_validation(lesson_client, name):
    card = lesson_client.get_step(name, rehearse=True)
    assert card.get("error") is None
    assert len(card["steps"]) >= 3


def test_step_texts_use_placeholders_instead_of_decimal_literals():
    """Literal numbers must be integers, such as a count or a constant of a formula."""
    for lesson in load_builtin_lessons().values():
        for step in lesson.steps:
            literal_text = re.sub(r"\{.*?\}", "", " ".join(step.texts.values()))
            assert not re.search(r"\.\d", literal_text), step.title
            assert "{" in "".join(step.texts.values()), step.title


def test_every_demo_is_used_by_a_lesson():
    assert {step.scene.demo.get("name") for lesson in load_builtin_lessons().values() for step in lesson.steps} >= set(
        DEMOS
    )


@pytest.mark.parametrize(
    ("lesson", "step", "expected"),
    [
        ("03-by-hand", 1, {"180.1"}),
        ("03-by-hand", 3, {"0.9042", "15.81"}),
        ("04-objectives", 1, {"0.1695", "158.4", "180.1"}),
        ("04-objectives", 2, {"0.9040", "2.886"}),
        ("08-curvature", 1, {"−0.82"}),
        ("09-averaging", 1, {"1.0000", "0.8938", "0.9335", "0.9756", "0.9924"}),
    ],
)
def test_quoted_numbers_match_the_textbook(lesson_client, lesson, step, expected):
    assert expected <= set(lesson_client.get_quoted_numbers(lesson, step))


def test_exercise_data_depend_only_on_the_normalized_seed(lesson_client):
    def get_data_keys(seed):
        return lesson_client.get_step("exercise", 1, seed)["snapshot"]["settings"]["data"]

    assert get_data_keys("Zoë  Smith") == get_data_keys(" zoe\u0308 smith") != get_data_keys("Zoe Smith")
    assert lesson_client.get_step("exercise", 1, " ")["snapshot"] is None


def test_hidden_values_are_sent_only_in_the_reveal_step(lesson_client):
    revealed = lesson_client.get_step("exercise", 3, "17", demo={"gamma": "0.75", "name": "by-hand"})
    demo = revealed["snapshot"]["settings"]["demo"]
    assert (demo["name"], demo["gamma"]) == ("reveal", "0.75")
    assert lesson_client.get_quoted_numbers("exercise", 3, "17")[:2] == [demo["true.gamma"], demo["true.r"]]
    assert not any("true." in str(lesson_client.get_step("exercise", step, "17")) for step in (1, 2))


def test_revealed_values_are_the_generating_parameters(lesson_client):
    """Estimation errors divided by their SE have an expected mean square of 1."""
    z_scores = []
    for seed in range(30):
        z_scores += map(float, lesson_client.get_quoted_numbers("exercise", 3, str(seed))[2:4])
    assert 0.55 < sum(z**2 for z in z_scores) / len(z_scores) < 1.6
