"""What the tests of the autoscaler's two providers share."""

import json

from processes import wait_for


def scaling_head(covey, plan, **options):
    return covey.head("--autoscaler", covey.write("nodes.yaml", json.dumps(plan)), **options)


def launches(covey, state=None):
    found = covey.status()["autoscaler"]["launches"]
    return [launch for launch in found if state in (None, launch["state"])]


def wait_for_launches(covey, count, state="joined"):
    wait_for(lambda: len(launches(covey, state)) == count, f"{count} launches that are {state}")
    return launches(covey, state)


def wait_for_no_launches(covey):
    wait_for(lambda: not launches(covey), "the last launch to be stopped")


def wait_for_errors(covey):
    """The error of each type of node, by its name, once all have one."""

    def errors():
        found = {kind["name"]: kind["error"] for kind in covey.status()["autoscaler"]["types"]}
        return all(found.values()) and found

    return wait_for(errors, "launches to fail")
