"""What the compiler decided, as text and as pictures in a notebook."""

import base64
from dataclasses import dataclass, field
from html import escape


@dataclass(frozen=True)
class Note:
    """One decision about an op, or one reason why a fast path was not taken. The wording may change."""

    place: str
    op: str
    is_refusal: bool
    message: str
    svg: str | None = field(repr=False)
    """Which thread holds which element, if the note is about a tile."""

    def _repr_html_(self) -> str:
        refused = "<b>refused:</b> " if self.is_refusal else ""
        text = f"<code>{escape(self.place)}: {escape(self.op)}</code> {refused}{escape(self.message)}"
        if self.svg is None:
            return f"<div>{text}</div>"
        # As an image, its styles stay out of the notebook's.
        picture = f'<img src="data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}">'
        return f"<details><summary>{text}</summary>{picture}</details>"


@dataclass(frozen=True)
class EntryExplanation:
    """How one kernel will run."""

    entry: str
    text: str = field(repr=False)
    summary: list[str]
    """Threads, schedule, registers and shared memory, a line each."""
    notes: list[Note]

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        summary = "".join(f"<li>{escape(line)}</li>" for line in self.summary)
        notes = "".join(note._repr_html_() for note in self.notes)
        return f"<h4>{escape(self.entry)}</h4><ul>{summary}</ul>{notes}"


@dataclass(frozen=True)
class Explanation:
    """Prints as `tegula explain` does. In a notebook, each tile's note opens to a picture of its layout."""

    entries: list[EntryExplanation]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.entries))

    def _repr_html_(self) -> str:
        return "".join(entry._repr_html_() for entry in self.entries)
