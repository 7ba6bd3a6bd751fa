"""Signing in, the cluster, and deployments."""

from concurrent.futures import ThreadPoolExecutor

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import link_from
from fleets import scaling_head
from harness import GATE, START
from processes import wait_for
from test_serve_commands import MODEL, RUN, fetch, status


def paste_token(browser, token):
    field = wait_for(lambda: browser.driver.find_elements(By.NAME, "token"), "the form")[0]
    field.clear()
    field.send_keys(token, Keys.ENTER)


def test_the_holder_of_a_gpu_that_a_trial_waits_for_is_found(covey, browser):
    covey.head()
    covey.worker(cpus=4, env={"CUDA_VISIBLE_DEVICES": "7"})
    for starts, (name, gpu) in enumerate([("bystander", 0), ("hog", 1)], start=1):
        command = f"echo this is the {name}; {START}; {GATE}"
        covey.run("run", covey.sweep(command, name=name, resources={"gpu": gpu}), "--detach")
        covey.wait_for_starts(starts)
    covey.run("run", covey.sweep("true", name="patient", resources={"gpu": 1}), "--detach")

    browser.open(link_from(covey, "patient"))
    browser.wait_to_show("trial 1 waits for 1 GPU")
    browser.press("See the cluster")
    browser.wait_to_show("experiment patient/1 trial 1 waits for 1 GPU", within="Waiting")
    [node] = browser.rows("Nodes")
    assert (node["Name"], node["CPU"], node["GPU"]) == ("n1", "2 of 4", "1 of 1")
    assert "experiment bystander/1" in browser.column("Holders", "Owner")

    browser.press("Who holds GPU?")
    browser.wait_for_column("Holders", "Owner", ["experiment hog/1", "trial 1"])
    assert browser.column("Holders", "Where") == ["", "n1 (GPU 7)"]
    browser.press("trial 1")
    browser.wait_to_show("this is the hog", within="Log")

    browser.press("Cluster")
    covey.open_gate()
    browser.wait_to_show("Waiting nothing")
    browser.wait_for_column("Nodes", "GPU", ["0 of 1"])


def test_a_failing_autoscaler_and_nodes_that_left_are_shown(covey, browser):
    nodes = {"small": {"resources": {"cpu": 1}, "min": 1, "max": 1}}
    start = "echo 'over <quota>' >&2; exit 1"
    scaling_head(covey, {"provider": "commands", "start": start, "stop": "true", "nodes": nodes})
    browser.open(link_from(covey))
    browser.wait_to_show("over <quota>", within="Autoscaler")
    workers = [covey.worker() for _ in range(4)]
    browser.wait_for_column("Nodes", "State", ["ready"] * 4)
    covey.run("drain", "n1")
    workers[0].wait()
    browser.wait_for_column("Nodes", "State", ["ready"] * 3 + ["lost"])
    browser.wait_to_show("3, and 1 that lately left", within="Nodes")


def test_only_a_fresh_link_or_the_token_signs_in(covey, browser):
    head = covey.head()
    covey.worker()
    link = link_from(covey)
    browser.open(link)
    browser.wait_for_column("Nodes", "Name", ["n1"])
    assert "ticket" not in browser.driver.current_url

    browser.press("Sign out")
    browser.open(link)
    wait_for(lambda: browser.driver.find_elements(By.CSS_SELECTOR, "[role=alert]"), "a refusal")
    paste_token(browser, "not the token")
    wait_for(lambda: "token" in "".join(alerts(browser)), "another refusal")
    assert "n1" not in browser.text()
    paste_token(browser, covey.token)
    browser.wait_for_column("Nodes", "Name", ["n1"])
    assert covey.token not in browser.driver.execute_script("return JSON.stringify(localStorage)")

    head.kill()
    browser.wait_to_show("The head does not answer")
    covey.head(listen=covey.address)
    browser.wait_to_show("You are no longer signed in.")


def alerts(browser):
    script = "return [...document.querySelectorAll('[role=alert]')].map((e) => e.textContent)"
    return browser.driver.execute_script(script)


def test_a_deployment_shows_its_replicas_queue_and_latency(covey, browser):
    covey.head()
    covey.worker(cpus=2)
    browser.open(link_from(covey))
    browser.press("Deployments")
    browser.wait_to_show("There are none yet.")

    covey.write("model.py", MODEL)
    covey.run(*RUN, "model:build", "word=hello", "replicas=2", "--port", 0, "--non-blocking")
    browser.wait_to_show("Replicas 2 of 2 Queued 0 Ongoing 0 Median –", within="Greeter")
    assert [(r["State"], r["Node"]) for r in browser.rows("Greeter")] == [("running", "n1")] * 2
    address = status(covey)["listeners"][0]["address"]
    browser.wait_for_column("HTTP listeners", "Address", [address])

    with ThreadPoolExecutor(5) as pool:
        try:
            answers = [pool.submit(fetch, address, "/?wait=1") for _ in range(5)]
            browser.wait_to_show("Queued 3 Ongoing 2", within="Greeter")
        finally:
            covey.open_gate()
    assert len({answer.result() for answer in answers}) == 1
    browser.wait_to_show("Answered 5", within="Greeter")
    browser.wait_to_show("Queued 0 Ongoing 0", within="Greeter")
    assert "–" not in browser.text("Greeter")
