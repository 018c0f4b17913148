"""A comparison in plain words."""

from collections.abc import Sequence

from slicewise._core.text import visible
from slicewise.comparison.matching import LeftOut
from slicewise.comparison.result import Comparison
from slicewise.comparison.summaries import percent
from slicewise.tables.table import listed

COLUMNS_SHOWN, NAMES_SHOWN, WIDEST_NAME = 10, 20, 32


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def headline(found: Comparison) -> str:
    if found.changed:
        return "Changed"
    scope = " in the shared columns" if found.unmatched else ""
    if found.pvalue <= found.level:
        return f"No change of {percent(found.min_effect)} or more found{scope}"
    return f"No change found{scope}"


def verdict(found: Comparison) -> str:
    """Return the sentence that follows the headline."""
    first, second = found.names
    size, chance = percent(found.effect_size, 2), f"p = {found.pvalue:.3g}"
    if found.changed:
        return f"{second} differs from {first} in about {size} of its rows ({chance})."
    if found.pvalue <= found.level:
        return f"{second} differs from {first} ({chance}), but only in about {size} of its rows."
    return f"{second} is no further from {first} than chance would put it ({chance})."


def where(found: Comparison) -> str:
    """Return the sentence that says how many columns changed."""
    sizes = f"Compared {found.rows[0]:,} with {counted(found.rows[1], 'row')}"
    sizes += f" in {counted(len(found.columns), 'column')}"
    if changed := sum(column.changed for column in found.columns):
        return f"{sizes}, of which {changed:,} changed."
    if found.changed:
        return (
            f"{sizes}. No column stands out alone: the change is in how they go together, "
            "or is spread over many."
        )
    return sizes + "."


def report_lines(found: Comparison) -> list[str]:
    """Return the short report that the command prints."""
    lines = [f"{headline(found)}: {verdict(found)}", where(found)]
    if changed := [column for column in found.columns if column.changed]:
        shown = changed[:COLUMNS_SHOWN]
        names = ["column", *(visible(column.name) for column in shown)]
        width = min(max(map(len, names)), WIDEST_NAME)
        lines += ["", f"  {names[0]:{width}}  effect  p       what changed"]
        lines += [
            f"  {name:{width}}  {percent(column.effect_size, 2):>6}  {column.pvalue:<6.3g}  "
            + column.distribution.summary.replace("→", "->")
            for name, column in zip(names[1:], shown, strict=True)
        ]
        if len(changed) > len(shown):
            lines.append(f"  and {len(changed) - len(shown):,} more")
    remarks = _left_out_lines(found.unmatched + found.left_out)
    remarks += [f"Note: {note}" for note in found.notes]
    return [visible(line) for line in lines + [""] * bool(remarks) + remarks]


def names_by_reason(columns: Sequence[LeftOut]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for column in columns:
        names.setdefault(column.reason, []).append(column.name)
    return names


def _left_out_lines(columns: Sequence[LeftOut]) -> list[str]:
    return [
        f"Left out {listed(map(repr, names), NAMES_SHOWN)}: {reason}"
        for reason, names in names_by_reason(columns).items()
    ]
