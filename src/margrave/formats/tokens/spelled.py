"""What models know of a token file's measurements, without importing its reader."""


class SpelledNumber(float):
    """A measurement with the text of its cell, for a model that reads the column as symbols."""

    __slots__ = ("text",)
    text: str
