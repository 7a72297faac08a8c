"""What the compiler decided, as text and as pictures in a notebook."""

import base64
from dataclasses import dataclass, field
from html import escape


@dataclass(frozen=True)
class Note:
    """One decision about an op, one reason why a fast path was not taken, or one warning. The wording may change."""

    place: str
    op: str
    code: str
    """What it says, such as "spills" or "no-tma". Later releases keep these names."""
    kind: str
    """One of "decision", "refusal" and "warning"."""
    is_refusal: bool
    message: str
    svg: str | None = field(repr=False)
    """Which thread holds which element, if the note is about a tile."""

    def _repr_html_(self) -> str:
        prefix = {"refusal": "<b>refused:</b> ", "warning": "<b>warning:</b> "}.get(self.kind, "")
        text = f"<code>{escape(self.place)}: {escape(self.op)}</code> {prefix}{escape(self.message)}"
        if self.svg is None:
            return f"<div>{text}</div>"
        # As an image, its styles stay out of the notebook's.
        picture = f'<img src="data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}">'
        return f"<details><summary>{text}</summary>{picture}</details>"


@dataclass(frozen=True)
class Report:
    """What one kernel takes of a GPU. The assembler allocates registers, so what follows from them is an estimate."""

    threads: int
    """In each thread block."""
    warps: int
    """Those that compute a tile block, in each of its thread blocks."""
    cluster: int
    """Thread blocks for each tile block."""
    persistent: bool
    """Whether a thread block works through several tile blocks."""
    registers: int
    """What a thread needs: one that spills most, or else one that needs most."""
    register_limit: int
    """What that thread may have."""
    spilled_bytes: int
    """The local memory that it needs for the rest; 0 if no spills are expected."""
    shared_bytes: int
    """In each thread block."""
    resident: int
    """The thread blocks that fit a multiprocessor together."""
    stages: int
    """The iterations of a loop whose loads its pipeline holds; 0 if there is no pipeline."""
    engine: str | None
    """The slowest that any MMA uses: "multiply-add", "mma.sync" or "wgmma"."""


@dataclass(frozen=True)
class EntryExplanation:
    """How one kernel will run."""

    entry: str
    text: str = field(repr=False)
    report: Report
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
