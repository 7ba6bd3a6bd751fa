"""Headless Chromium, used as a person would use it."""

import json

from selenium.common import exceptions
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from chromium import start_chromium
from processes import wait_for
from visitors import link_of

# The page may replace an element between two commands.
MOVED = (exceptions.NoSuchElementException, exceptions.StaleElementReferenceException)

TABLE = """
    const rows = [...(arguments[0]?.querySelectorAll("tr, [role=row]") ?? [])];
    return rows.map((row) => [...row.children].map((cell) => cell.textContent.trim()));
"""


def link_from(covey, *name):
    """Runs `covey dashboard`, and returns the link that it prints."""
    return link_of(covey.start("dashboard", *name))


class Browser:
    """Parts of the page are found by what they are called: their heading, or their label."""

    def __init__(self, folder):
        self.downloads = folder / "downloads"
        self.driver = start_chromium(folder, is_watched=True)
        self._requests = []

    def open(self, url):
        self.driver.get(url)

    # Reading.

    def find(self, name):
        """The part of that name, or None."""
        path = f"//section[header/h2='{name}'] | //*[@aria-label='{name}']"
        return next(iter(self.driver.find_elements(By.XPATH, path)), None)

    def text(self, name=None):
        """Of a part, or of the page, on one line."""
        try:
            part = self.find(name) if name else self.driver.find_element(By.TAG_NAME, "body")
            return " ".join(part.get_property("innerText").split()) if part else ""
        except MOVED:
            return ""

    def wait_to_show(self, text, within=None):
        try:
            wait_for(lambda: text in self.text(within), repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}; the page shows: {self.text()}") from None

    def wait_for_part(self, name):
        return wait_for(lambda: self.find(name), name)

    def rows(self, name):
        """The rows of a table that are in view, by heading."""
        try:
            headings, *rows = self.driver.execute_script(TABLE, self.find(name)) or [[]]
        except MOVED:
            return []
        return [dict(zip(headings, row, strict=False)) for row in rows]

    def column(self, table, heading):
        return [row.get(heading) for row in self.rows(table)]

    def wait_for_column(self, table, heading, cells):
        try:
            wait_for(lambda: self.column(table, heading) == cells, f"{heading} to be {cells}")
        except AssertionError as error:
            raise AssertionError(f"{error}; the rows are: {self.rows(table)}") from None

    def requests(self):
        """Every URL that the pages have asked for."""
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        self._requests += [event["params"]["request"]["url"] for event in sent]
        return [url for url in self._requests if not url.startswith(("data:", "blob:", "chrome"))]

    def complaints(self):
        """Exceptions, and what the page's policy has refused."""
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["source"] != "network"]

    # Acting. A key reaches its element even if the page moves, where a click could miss.

    def press(self, name, within=""):
        """A button or a link, below the XPath `within`."""
        path = f"{within}//*[self::button or self::a][normalize-space()='{name}'][not(@disabled)]"

        def pressed():
            try:
                self.driver.find_element(By.XPATH, path).send_keys(Keys.ENTER)
            except MOVED:
                return False
            return True

        wait_for(pressed, f"a button called {name}")

    def confirm(self, name):
        self.press(name, within="//dialog[@open]")
        wait_for(
            lambda: not self.driver.find_elements(By.TAG_NAME, "dialog"), "the dialog to close"
        )

    def type(self, label, text):
        """Replaces what a field has."""
        self.wait_for_part(label).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)

    def download(self, button, name):
        self.press(button)
        file = self.downloads / name
        wait_for(lambda: file.exists() and not list(file.parent.glob("*.crdownload")), name)
        return file.read_bytes().decode()
