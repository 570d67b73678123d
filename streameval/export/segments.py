"""An explanation, for a terminal."""

from rich.table import Table
from rich.text import Text

from streameval.explain.segments import Explanation


def segments_table(found: Explanation) -> Table | Text:
    if not found.segments:
        how = "has fallen much further" if found.has_baseline else "does clearly worse"
        return Text(f"Among {found.pairs:,} pairs, no segment {how} than the rest.")
    table = Table("segment", "model", "metric", box=None, pad_edge=False)
    for heading in ("before" if found.has_baseline else "the rest", "now", "pairs", "share", "explains"):
        table.add_column(heading, justify="right")
    for one in found.segments:
        names = (" & ".join(map(str, one.where)), one.model, one.metric)
        figures = (f"{one.before:.3g}", f"{one.now:.3g}", f"{one.pairs:,}", f"{one.share:.1%}", f"{one.explains:.0%}")
        table.add_row(*(Text(name if name.isprintable() else repr(name)) for name in names), *figures)
    return table
