"""Keeps users' text harmless wherever it is shown."""


def visible(text: str) -> str:
    """Return a text with its control characters, such as a terminal's escapes, spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
