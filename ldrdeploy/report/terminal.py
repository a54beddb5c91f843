"""Tables and verdicts on standard output.

Names are printed as text: never as markup, and never with their control characters.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Span, Text

from ldrdeploy.core.text import printable

if TYPE_CHECKING:
    from ldrdeploy.records.verdict import Status, Verdict

COLOURS = {"pass": "green", "fail": "red", "undecided": "yellow", "ungated": "default"}
_LOG_WIDTH = 200


def console() -> Console:
    """A log has no width, so only a terminal folds tables."""
    output = Console(markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = _LOG_WIDTH
    return output


def print_line(text: str | Text = "", style: str | None = None) -> None:
    """Print one line, after an empty one for each newline that `text` starts with."""
    text = Text(text) if isinstance(text, str) else text
    gap = len(text) - len(text.plain.lstrip("\n"))
    console().print("\n" * gap, _shown(text, gap), sep="", style=style, soft_wrap=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(_shown, row))
    console().print(table)


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, text in facts:
        table.add_row(_shown(name), _shown(text))
    console().print(table)


def _shown(text: str | Text, start: int = 0) -> Text:
    """`text` from `start` on, with its styles, and with control characters written as escapes."""
    if isinstance(text, str):
        return Text(printable(text[start:]))
    plain = text.plain

    def moved(offset: int) -> int:
        return len(printable(plain[start:offset]))

    spans = [Span(moved(span.start), moved(span.end), span.style) for span in text.spans]
    return Text(printable(plain[start:]), text.style, spans=spans)


def print_notes(notes: Sequence[str], heading: str = "Notes") -> None:
    if notes:
        print_line(f"\n{heading}:", "bold")
    for note in notes:
        print_line(f"  - {note}")


def coloured(status: "Status") -> Text:
    return Text(status.value, COLOURS[status])


def print_verdict(verdict: "Verdict", ending: str = "") -> None:
    """The caveats, what did not pass, and last of all the verdict's word."""
    print_notes(verdict.caveats, "Simulated, not measured or not checked")
    print_line()
    for check in verdict.problems:
        print_line(coloured(check.status) + f"  {check.subject}, {check.gate}: {check.message}")
        if check.frames:
            print_line(f"    See {', '.join(frame.name for frame in check.frames[:3])}.", "dim")
    word = Text(verdict.status.word, f"bold {COLOURS[verdict.status]}")
    print_line(Text.assemble(word, f"  {ending}" if ending else ""))
