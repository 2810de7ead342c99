"""Guided lessons: the lesson file format, the evaluation of steps, and their buttons and dialogs."""

from .buttons import build_history_buttons, build_lessons_button, build_present_button
from .dialogs import build_lesson_dialogs

__all__ = ["build_history_buttons", "build_lesson_dialogs", "build_lessons_button", "build_present_button"]
