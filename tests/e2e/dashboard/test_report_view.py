"""Reports, and users' text in them and in the live page."""

import csv
import io

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import link_from
from processes import wait_for

# Each would leave a trace if it were taken for markup, a formula, or a pattern to replace by.
TEXTS = [
    '<img src="planted.png" onerror="window.planted=1">',
    "</script><script>window.planted=1</script>",
    "<!--<script>",
    '=SUM(1,2)&"x"',
    "$& $1 \\1 &amp; \u2028 é 日本",
]


def report_of(covey, name="sweep"):
    file = covey.folder / "report.html"
    covey.run("report", name, "--output", file)
    return file.as_uri()


def test_a_report_is_one_file_that_needs_no_head(covey, browser):
    command = "echo y=0; echo point {x}; [ {x} != 3 ] || exit 1; echo y={x}"
    covey.run("run", covey.sweep(command, count=4, objective={"maximize": "y"}))
    url = report_of(covey)
    covey.home.rename(covey.home.with_name("gone"))

    browser.open(url)
    browser.wait_to_show("4 trial 4 x 4", within="Best trial")
    browser.wait_for_column("Trials", "trial", ["4 best", "2", "1", "3"])
    for chart in ("4 curves of y", "y by trial", "4 trials across their parameters", "y against x"):
        browser.wait_for_part(chart)
    browser.press("trial 3")
    browser.wait_to_show("y=0 point 3", within="Log")
    browser.type("Filter the trials", "x<3")
    browser.wait_for_column("Trials", "trial", ["2", "1"])
    browser.wait_for_part("3 curves of y")
    assert "Retry" not in browser.text()
    assert browser.requests() == [url]


@pytest.mark.parametrize("where", ["dashboard", "report"])
def test_what_users_write_stays_text(covey, browser, where):
    covey.head()
    covey.worker()
    metric = "<b>y</b>"
    command = f"""printf '%s\\n' {{text}} '{{"{metric}": '$COVEY_TRIAL'}}'; [ $COVEY_TRIAL != 5 ]"""
    points = [{"text": text, "constructor": 1} for text in TEXTS]
    covey.run("run", covey.sweep(command, points=points))

    browser.open(report_of(covey) if where == "report" else link_from(covey, "sweep"))
    browser.wait_for_column("Trials", "text", TEXTS)
    assert browser.column("Trials", metric) == ["1", "2", "3", "4", "5"]
    for trial, text in enumerate(TEXTS, start=1):
        browser.driver.find_element(By.CSS_SELECTOR, "[role=grid]").send_keys(Keys.DOWN)
        browser.wait_for_part(f"Trial {trial}")
        browser.wait_to_show(" ".join(text.split()), within="Log")
        browser.wait_to_show(" ".join(text.split()), within="Parameters")
    browser.type("Filter the trials", '"<img"')
    wait_for(lambda: browser.column("Trials", "text") == TEXTS[:1], "the filter")

    assert browser.driver.execute_script("return [window.planted, document.images.length]") == [
        None,
        0,
    ]
    assert not any("planted.png" in url for url in browser.requests())

    if where == "dashboard":
        assert 'id="covey-report"' in browser.download("Save report", "sweep-1.html")
        text = browser.download("Save CSV", "sweep-1.csv")
        assert text == covey.run("results", "sweep", "--format", "csv").out
        cells = [row["text"] for row in csv.DictReader(io.StringIO(text))]
        assert sorted(cells) == sorted("'" * t.startswith("=") + t for t in TEXTS)
