"""Pairs the columns of two tables, by name if both have names."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slicewise._core.errors import InputError
from slicewise.comparison.choices import Choices
from slicewise.tables.table import INDEX_NAME, Table, listed, name_key, require_columns


@dataclass(frozen=True)
class LeftOut:
    """A column whose values were not compared, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Match:
    """Where a column stands in each table, and what the user asked for it."""

    name: str
    places: tuple[int, int]
    required: bool
    categorical: bool


@dataclass(frozen=True)
class Matching:
    """`unmatched` are the columns that only one table has, and `left_out` the other losses."""

    matches: list[Match]
    unmatched: list[LeftOut]
    left_out: list[LeftOut]


def match_columns(tables: Sequence[Table], choices: Choices) -> Matching:
    """Return the columns to compare, in the order of the first table."""
    addressed = [table for table in tables if table.has_header] or tables
    require_columns(choices.ignore, addressed, choices.option("ignore"))
    require_columns(choices.categories, addressed, choices.option("categories"))
    for table in addressed:
        require_columns(choices.columns, [table], choices.option("columns"))

    def named(table: Table, names: Sequence[str]) -> list[int]:
        return [place for name in names for place in table.find_all(name) if table in addressed]

    kept, left_out = [], [LeftOut(name, "ignored") for name in choices.ignore]
    for table in tables:
        ignored, asked = set(named(table, choices.ignore)), named(table, choices.columns)
        places = []
        for place in dict.fromkeys(asked) or range(len(table.names)):
            if place in ignored:
                continue
            if asked or not INDEX_NAME.fullmatch(table.names[place]):
                places.append(place)
            elif table.sample_text(place):
                left_out.append(LeftOut(f"column {place + 1} of {table.path}", "it has no name"))
        kept.append(places)

    if all(table.has_header for table in tables):
        pairs = _by_name(tables, kept)
    else:
        pairs = _by_position(tables, kept)
    unmatched = []
    for side, table in enumerate(tables):
        paired = {pair[side] for pair in pairs}
        alone = (place for place in kept[side] if place not in paired)
        unmatched += [LeftOut(table.names[place], f"only in {table.path}") for place in alone]
    if not pairs:
        has = (f"{t.path} has {listed(map(t.label, range(len(t.names))))}" for t in tables)
        raise InputError(f"no column is left that both tables have: {'; '.join(has)}")
    side = tables.index(addressed[0])
    categorical = set(named(tables[side], choices.categories))
    matches = [
        Match(
            tables[side].names[pair[side]], pair, bool(choices.columns), pair[side] in categorical
        )
        for pair in pairs
    ]
    return Matching(matches, unmatched, list(dict.fromkeys(left_out)))


def _by_position(tables: Sequence[Table], kept: Sequence[list[int]]) -> list[tuple[int, int]]:
    if len(kept[0]) != len(kept[1]):
        bare = next(table for table in tables if not table.has_header)
        raise InputError(
            f"{tables[0].path} has {len(kept[0]):,} columns but {tables[1].path} has "
            f"{len(kept[1]):,}, and {bare.path} has no header to match them by"
        )
    if any(table.has_header for table in tables):
        tables[1].notes.append(f"matched its columns with those of {tables[0].path} by position")
    return list(zip(*kept, strict=True))


def _by_name(tables: Sequence[Table], kept: Sequence[list[int]]) -> list[tuple[int, int]]:
    """Match equal names first, since names that differ only in case may be different columns."""
    pairs: dict[int, int] = {}
    spellings: list[Callable[[str], str]] = [str, name_key]
    for spelling in spellings:
        free = []
        for table, places, taken in zip(tables, kept, (pairs, set(pairs.values())), strict=True):
            keys = {place: spelling(table.names[place]) for place in places if place not in taken}
            for key, count in Counter(keys.values()).items():
                if count > 1:
                    raise InputError(f"{table.path} has {count} columns named {key!r}: rename them")
            free.append({key: place for place, key in keys.items()})
        pairs |= {place: free[1][key] for key, place in free[0].items() if key in free[1]}
    return [(place, pairs[place]) for place in kept[0] if place in pairs]
