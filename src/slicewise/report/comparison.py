"""The HTML report of a comparison."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from slicewise._core.text import visible
from slicewise.comparison import wording
from slicewise.comparison.result import Comparison
from slicewise.comparison.summaries import percent
from slicewise.report import charts

COLUMNS_PLOTTED = 12


def comparison_report(comparison: Comparison) -> str:
    """Return a page with the verdict, the ranked columns and plots. It loads and runs nothing.

    Example:
        >>> from slicewise.comparison.compare import compare
        >>> page = comparison_report(compare(range(50), range(1000, 1050), rng=0))
        >>> "<h1>Changed</h1>" in page
        True
    """
    templates = Environment(
        loader=PackageLoader("slicewise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    templates.filters["percent"] = percent
    templates.globals.update(charts=charts, wording=wording)
    page = templates.get_template("comparison.html")
    return page.render(found=comparison, plotted=comparison.columns[:COLUMNS_PLOTTED])
