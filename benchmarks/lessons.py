"""The server's CPU time for a lesson's step, with a cold and a warm cache, and for moving a demonstration's slider."""

from statistics import median

from flask import Flask

from components.demos import build_demonstration
from components.lessons.steps import LessonSession, load_builtin_lessons
from components.services.analysis import AnalysisContext, ServerContext

from .timing import measure_milliseconds


def main():
    """Time every step of every built-in lesson, and print a Markdown table."""
    cold_times, warm_times, slider_times = [], [], []
    for name, lesson in load_builtin_lessons().items():
        server_context = ServerContext(Flask("lessons"))
        session = LessonSession(server_context, name, "1" if lesson.hidden_ranges else "")
        for step_number, step in enumerate(lesson.steps, 1):
            cold_times.append(measure_milliseconds(session.build_step_card, step_number))
            warm_times.append(measure_milliseconds(session.build_step_card, step_number))
            if not step.scene.demo:
                continue
            context = session.build_context(step, step.scene)
            for slider in build_demonstration(context)[1].controls:
                settings = context.settings.merge_values({"demo": {slider.name: slider.notches[slider.notch - 1]}})
                slider_times.append(
                    measure_milliseconds(build_demonstration, AnalysisContext(server_context, settings))
                )
    times_by_label = {"A step's numbers": cold_times, "The same step again": warm_times, "A slider moved": slider_times}
    print("| Processor time, ms | Count | Median | Slowest |\n| --- | --- | --- | --- |")
    for label, times in times_by_label.items():
        print(f"| {label} | {len(times)} | {median(times):.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    main()
