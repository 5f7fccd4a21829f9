import pytest

from frameweave.stores.model.results import headings_in


@pytest.mark.parametrize(
    ("path", "source", "headings"),
    [
        ("docs a.md Setup Linux", "docs/a.md", "Setup Linux"),
        ("outer docs a.md Setup", "docs/a.md", "Setup"),
        ("a.md a.md Setup", "a.md", "a.md Setup"),
        ("chart.js src chart.js draw()", "chart.js/src/chart.js", "draw()"),
        ("Setup Linux", "https://example.org/guide", "Setup Linux"),
        ("Setup", "", "Setup"),
    ],
)
def test_headings_are_what_follows_the_file(path, source, headings):
    assert headings_in(path.split(), source) == tuple(headings.split())
