"""The HTML report loads nothing, keeps names as text, and plots the right shares."""

from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from slicewise.comparison.compare import compare
from slicewise.report import charts
from slicewise.report.comparison import comparison_report

NAME = '"><img src=x onerror=f()>{{ 7*7 }}'
VALUE = "</text><script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


def test_names_and_values_stay_text():
    a = pl.DataFrame({NAME: ["x"] * 40, "n\x1b": np.linspace(0, 1, 40), "<u>": 1})
    b = pl.DataFrame({NAME: [VALUE] * 40, "n\x1b": np.linspace(0, 2, 40)})
    html = comparison_report(compare(a, b, rng=0))
    page = Page(html)
    assert not {"img", "script", "link", "u", "a"} & set(page.tags)
    assert not {"src", "href", "onerror"} & {name for name, _ in page.attributes}
    assert {NAME, VALUE, "n\\x1b", "<u>", "Changed"} <= set(page.texts)
    assert "url(" not in html
    assert page.tags.count("polygon") == 3


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1.0], [1.0]),
        ([np.nan] * 9, [1.0, 2.5] * 5),
        ([np.inf] * 9, [np.nan] * 9),
        ([-1e308, 1e308] * 9, [0.0, 5e-324] * 9),
        ([True, False] * 9, [True] * 9),
        (pl.Series(["2024-01-01 10:00", "9999-12-31"] * 9), pl.Series(["0001-01-01"] * 9)),
        (pl.Series(["10:00", "11:30"] * 9), pl.Series(["10:00"] * 9)),
    ],
)
def test_odd_columns_are_drawn_with_finite_numbers(a, b):
    page = Page(comparison_report(compare(a, b, rng=0)))
    places = [v for name, v in page.attributes if name in ("points", "x", "y", "width", "x1")]
    assert np.isfinite(np.array(" ".join(places).replace(",", " ").split(), float)).all()


def test_a_histogram_has_the_height_of_its_shares():
    [column] = compare([0, 1, 1, 1], [0, 0, 1, 1], rng=0).columns
    chart = charts.histogram(column.distribution)
    assert [mark.text for mark in chart.x_marks + chart.y_marks] == ["0", "1", "0%", "40%", "80%"]
    for outline, shares in zip(chart.outlines, ([0.25, 0.75], [0.5, 0.5]), strict=True):
        heights = [charts.BOTTOM - float(point.split(",")[1]) for point in outline.split()]
        scale = 0.8 / (charts.BOTTOM - charts.TOP)
        np.testing.assert_allclose(np.array(heights[1:-1:2]) * scale, shares, atol=1e-3)
