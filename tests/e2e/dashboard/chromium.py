"""Starts headless Chromium, for the tests and for bench/dashboard.py."""

import os
import shutil
from pathlib import Path

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1500,1300",
]


def start_chromium(home: Path, is_watched: bool = False) -> WebDriver:
    """It saves files in home/downloads. If it `is_watched`, it logs its requests and errors."""
    options = Options()
    options.binary_location = shutil.which("chromium") or "chromium"
    # Its sandbox refuses to start as root.
    options.arguments.extend(FLAGS + ["--no-sandbox"] * (os.geteuid() == 0))
    options.add_experimental_option("prefs", {"download.default_directory": f"{home}/downloads"})
    if is_watched:
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    return WebDriver(service=Service("chromedriver", env=env), options=options)
