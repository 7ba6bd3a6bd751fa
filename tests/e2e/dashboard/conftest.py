"""Tests of the dashboard and of reports, in a browser, against real daemons."""

from urllib.parse import urlsplit

import pytest

from browser import Browser


@pytest.fixture
def browser(covey, tmp_path):
    """In every test the page must throw nothing, keep to its policy, and ask only one place."""
    browser = Browser(tmp_path / "browser")
    try:
        yield browser
        assert browser.complaints() == []
        assert len({urlsplit(url)[:2] for url in browser.requests()}) == 1
    finally:
        browser.driver.quit()
