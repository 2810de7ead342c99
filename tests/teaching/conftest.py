"""A test client for the lesson route."""

from itertools import count

import pytest

from components.application import create_app


class LessonClient:
    """Requests lesson steps as the page does."""

    def __init__(self):
        self.client = create_app().server.test_client()
        self.page_ids = count()

    def get_step(self, name, step=1, seed="", **extra_fields):
        """Poll the route until the step is ready, and return its JSON."""
        payload = {"page": next(self.page_ids), "lesson": {"name": name, "step": step, "seed": seed}, **extra_fields}
        while True:
            response = self.client.post("/api/lesson", json=payload).json
            if "busy" not in response:
                return response

    def upload_lesson(self, source):
        """Upload `source`, which is text or bytes, and return its key."""
        content = source if isinstance(source, bytes) else source.encode()
        url = "/api/upload?name=mine.toml"
        return self.client.post(url, data=content, content_type="application/octet-stream").json["key"]

    def open_lesson(self, source):
        """Upload and validate a lesson, and return its first step or the error."""
        return self.get_step(self.upload_lesson(source), rehearse=True)

    def get_quoted_numbers(self, name, step, seed=""):
        """Return the formatted values of a step's placeholders, in reading order."""
        texts = self.get_step(name, step, seed)["texts"]
        return [number for kind in ("say", "try", "notice") for number in texts.get(kind, [])[1::2]]


@pytest.fixture(scope="session")
def lesson_client():
    return LessonClient()
