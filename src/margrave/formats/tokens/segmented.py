"""Words with spaces between them, in a script that has none. Its tokens are characters."""

from margrave.formats.pieces import require_evidence
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens.parsed_file import Hints
from margrave.formats.tokens.sequence_file import Cells, SequenceFile, require_writable


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    lines = split_lines(text, name)
    indices = [k for k, line in enumerate(lines) if line.strip()]
    require_evidence(name, indices)

    def tagged(words: list[str]) -> tuple[str, str]:
        tags = ("S" if len(word) == 1 else f"B{'M' * (len(word) - 2)}E" for word in words)
        return "".join(words), "".join(tags)

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        require_writable(predicted, "[BIMES]", "segmented text")
        rows = []
        for index, tags in zip(indices, predicted, strict=True):
            pairs = zip("".join(lines[index].split()), tags, strict=True)
            rows.append("".join(" " * (tag in "BS") + char for char, tag in pairs).lstrip(" "))
        return rewritten(lines, indices, rows)

    sequences = ((index, tagged(lines[index].split())) for index in indices)
    return SequenceFile.of(name, sequences, format="segmented", units=["characters"], write=write)
