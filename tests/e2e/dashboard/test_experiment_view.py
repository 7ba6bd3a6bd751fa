"""Following, exploring, stopping and resuming an experiment."""

import re
import sys

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import link_from
from harness import GATE, NEVER, PACKAGE, START
from processes import wait_for

MAXIMIZE_Y = {"maximize": "y"}

# The middle of the pixels that have the colour of the best trial, from the middle of a chart.
BEST_SPOT = """
    const canvas = arguments[0].querySelector("canvas");
    if (!canvas) return null;
    const { width, height } = canvas;
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const colour = getComputedStyle(canvas).getPropertyValue("--best").trim();
    const [red, green, blue] = colour.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
    let [x, y, count] = [0, 0, 0];
    for (let i = 0; i < width * height; i++) {
      if (data[4 * i] !== red || data[4 * i + 1] !== green || data[4 * i + 2] !== blue) continue;
      [x, y, count] = [x + (i % width), y + Math.floor(i / width), count + 1];
    }
    return count ? [x / count - width / 2, y / count - height / 2].map(Math.round) : null;
"""


def best_spot(browser, chart):
    part = browser.wait_for_part(chart)
    return wait_for(lambda: browser.driver.execute_script(BEST_SPOT, part), f"a mark in {chart}")


def test_a_live_sweep_is_followed_to_its_best_trial(covey, browser):
    covey.head()
    covey.worker(cpus=2)
    command = f"""
        echo y=1; echo y=2; echo "warming up {{x}}"
        [ {{x}} -le 2 ] || {GATE}
        echo "cooling down"; echo y=$((100 - ({{x}} - 5) * ({{x}} - 5)))
    """
    covey.run("run", covey.sweep(command, count=6, objective=MAXIMIZE_Y), "--detach")

    browser.open(link_from(covey, "sweep"))
    browser.wait_to_show("2 of 6 trials done", within="Progress")
    browser.wait_to_show("91 trial 2 x 2", within="Best trial")
    browser.wait_to_show("trial 5 waits for 1 CPU")
    browser.wait_for_part("4 curves of y")
    browser.type("Filter the trials", "state=running")
    browser.wait_for_column("Trials", "trial", ["3", "4"])
    browser.driver.find_element(By.CSS_SELECTOR, "[role=grid]").send_keys(Keys.DOWN)
    browser.wait_to_show("warming up 3", within="Log")
    browser.type("Filter the trials", "")

    covey.open_gate()
    browser.wait_to_show("y=1 y=2 warming up 3 cooling down y=96", within="Log")
    browser.wait_to_show("sweep/1 succeeded")
    browser.wait_to_show("100 trial 5 x 5", within="Best trial")
    browser.wait_for_column("Trials", "trial", ["5 best", "4", "6", "3", "2", "1"])
    assert browser.column("Trials", "y") == ["100", "99", "99", "96", "91", "84"]
    browser.wait_for_part("6 curves of y")
    for chart in ("6 curves of y", "y by trial", "y against x"):
        best_spot(browser, chart)

    browser.press("trial 5")
    browser.wait_to_show("warming up 5", within="Trial 5")
    browser.wait_for_part("y over 3 reports")


def test_trials_are_sorted_filtered_and_picked(covey, browser):
    covey.head()
    covey.worker(cpus=4)
    space = {"kernel": ["rbf", "linear"], "x": {"min": 1, "max": 30, "step": 1}}
    command = "[ {kernel} = rbf ] && echo y={x} || echo y=-{x}"
    covey.run("run", covey.sweep(command, parameters=space, objective=MAXIMIZE_Y))
    browser.open(link_from(covey))
    browser.press("Experiments")
    browser.wait_for_column("Experiments", "Best", ["y 30"])
    browser.press("sweep/1", within="//tbody")

    # Only the rows in view exist, and the keys reach the others.
    browser.wait_to_show("60 trials")
    assert browser.column("Trials", "y") == [str(y) for y in range(30, 15, -1)]
    browser.driver.find_element(By.CSS_SELECTOR, "[role=grid]").send_keys(Keys.END)
    browser.wait_to_show("kernel linear x 30", within="Trial 60")
    assert browser.column("Trials", "y")[-1] == "-30"
    ActionChains(browser.driver).send_keys(Keys.ESCAPE).perform()
    wait_for(lambda: not browser.find("Trial 60"), "the panel to close")

    browser.type("Filter the trials", "x=9..10")
    browser.wait_for_column("Trials", "y", ["10", "9", "-9", "-10"])
    browser.press("x")
    browser.wait_for_column("Trials", "trial", ["9", "39", "10", "40"])
    browser.press("x")
    browser.wait_for_column("Trials", "trial", ["10", "40", "9", "39"])

    # A drag along the upper half of the first axis, which the link then keeps.
    rail = browser.driver.find_element(By.CLASS_NAME, "rail")
    drag = ActionChains(browser.driver).move_to_element(rail).click_and_hold()
    drag.move_by_offset(0, -80).release().perform()
    browser.wait_for_column("Trials", "kernel", ["rbf", "rbf"])
    browser.driver.refresh()
    browser.wait_for_column("Trials", "y", ["10", "9"])
    assert browser.find("Filter the trials").get_property("value") == "kernel=rbf x=9..10"

    browser.type("Filter the trials", "kernal=rbf")
    browser.wait_to_show("No column is called “kernal”.")
    browser.type("Filter the trials", "trial=30")
    browser.wait_to_show("1 of 60 trials")
    spot = best_spot(browser, "y against x")
    chart = browser.find("y against x")
    browser.driver.execute_script("arguments[0].scrollIntoView()", chart)
    ActionChains(browser.driver).move_to_element_with_offset(chart, *spot).perform()
    browser.wait_to_show("Trial 30 succeeded y 30 kernel rbf x 30", within="Each parameter")
    ActionChains(browser.driver).click().perform()
    browser.wait_to_show("y=30", within="Trial 30")


def test_an_experiment_is_stopped_and_resumed(covey, browser):
    covey.head()
    covey.worker(cpus=2)
    file = covey.sweep(f"{START}; {GATE}; echo y={{x}}", count=4, objective=MAXIMIZE_Y)
    covey.run("run", file, "--detach")
    covey.wait_for_starts(2)
    browser.open(link_from(covey, "sweep"))

    browser.press("Stop")
    browser.confirm("Cancel")
    assert covey.results()["state"] == "running"
    browser.press("Stop")
    browser.confirm("Stop")
    browser.wait_to_show("sweep/1 stopped")
    covey.assert_all_is_free(cpus=2)

    covey.open_gate()
    browser.press("Resume")
    browser.confirm("Resume")
    browser.wait_to_show("sweep/1 succeeded")
    browser.wait_for_column("Trials", "y", ["4", "3", "2", "1"])
    covey.assert_each_point_has_one_result(4)


def test_a_trial_that_will_not_stop_is_killed(covey, browser):
    covey.head()
    covey.worker()
    covey.run("run", covey.sweep(f"trap '' TERM; {START}; {GATE}", grace=NEVER), "--detach")
    covey.wait_for_starts(1)
    browser.open(link_from(covey, "sweep"))
    browser.press("Stop")
    browser.confirm("Stop")
    browser.press("Kill now")
    browser.confirm("Kill")
    browser.wait_to_show("sweep/1 stopped")


def test_a_failure_is_explained_and_retried(covey, browser):
    covey.head()
    covey.worker()
    command = """
        echo "attempt number $COVEY_ATTEMPT"
        [ {x} = 1 ] || [ -e "$SHARED/fixed" ] || { echo "the data is missing" >&2; exit 3; }
        echo y={x}
    """
    covey.run("run", covey.sweep(command, count=2, objective=MAXIMIZE_Y), "--detach")
    browser.open(link_from(covey, "sweep"))
    browser.wait_to_show("the data is missing", within="Errors")
    assert re.search(r"trial 2 exited with \w+ 3", browser.text("Errors"))
    browser.press("trial 2")
    browser.wait_to_show("attempt number 1 the data is missing", within="Log")

    (covey.shared / "fixed").touch()
    browser.press("Retry failed")
    browser.confirm("Resume")
    browser.wait_to_show("attempt number 2 y=2", within="Log")
    browser.wait_to_show("2 trial 2", within="Best trial")
    assert not browser.find("Errors")
    browser.find("Attempt").send_keys(Keys.UP)
    browser.wait_to_show("the data is missing", within="Log")


def test_a_functions_traceback_is_shown(covey, browser):
    program = """
        from covey import tune

        def train(config):
            tune.report({"y": 1 / config["net"]["depth"]})

        space = {"net": {"depth": tune.grid_search([0, 2])}}
        tune.Tuner(train, param_space=space, run_config=tune.RunConfig(name="tuned")).fit()
    """
    covey.spawn(
        sys.executable, covey.write("tuner.py", program), env={"PYTHONPATH": PACKAGE}
    ).wait()
    browser.open(link_from(covey, "tuned"))
    browser.wait_to_show("trial 1 raised ZeroDivisionError", within="Errors")
    assert {row["net/depth"]: row["y"] for row in browser.rows("Trials")} == {"0": "", "2": "0.5"}
    browser.press("trial 1")
    browser.wait_to_show('1 / config["net"]["depth"]', within="Traceback")
