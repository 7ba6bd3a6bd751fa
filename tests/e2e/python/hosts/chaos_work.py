"""Work that goes on through any fault. Each step checks its own result."""

import collections
import itertools
import os
import random
import subprocess
import time
import uuid

import numpy as np
from tuners import fit, grid, report_and_save, state_in

import covey
from covey import serve, tune
from covey.exceptions import RayActorError

# So many numbers are too large for a message, and so cross between the stores.
LENGTH = 50_000

STEPS = 4

ANYWHERE = {"num_cpus": 0.1, "scheduling_strategy": "SPREAD"}


@covey.remote(max_retries=-1, **ANYWHERE)
def fill(number):
    return np.full(LENGTH, number)


@covey.remote(max_retries=-1, **ANYWHERE)
def double(array):
    return 2 * array


@covey.remote(**ANYWHERE)
class Child:
    def __init__(self):
        self.stray = subprocess.Popen(["sleep", "infinity"], start_new_session=True)

    def total(self, array):
        return int(array.sum())


@covey.remote(max_restarts=-1, max_task_retries=-1, **ANYWHERE)
class Parent:
    def __init__(self):
        self.life = uuid.uuid4().hex
        self.child = Child.remote()

    def total(self, refs):
        while True:
            try:
                return covey.get(self.child.total.remote(refs[0]))
            except RayActorError:
                self.child = Child.remote()

    def note(self, number):
        self.latest, earlier = number, getattr(self, "latest", None)
        return self.life, earlier


@serve.deployment(num_replicas=3, ray_actor_options={"num_cpus": 0.1})
class Square:
    def __init__(self, marks):
        self.marks = marks

    def __call__(self, request):
        number = int(request.query_params["x"])
        with open(self.marks, "a") as marks:  # noqa: PTH123
            marks.write(f"{number}\n")
        return f"{number**2} {os.getpid()}"


def add_up(config):
    """Each step adds to what the checkpoint before it holds."""
    done, total = state_in(tune.get_checkpoint(), [0, 0])
    for step in range(done + 1, STEPS + 1):
        time.sleep(0.1)
        total += config["x"]
        report_and_save({"total": total}, [step, total])


class Work:
    def __init__(self, site, marks):
        self._site = site
        self._marks = marks
        self._numbers = itertools.count(1)
        self._kept = collections.deque(maxlen=30)
        self._parents = [Parent.options(name=f"parent{n}").remote() for n in range(2)]
        self._parents.append(Parent.options(name="detached", lifetime="detached").remote())
        site.start_serving()
        serve.run(Square.bind(str(marks)))
        site.wait_for_listeners()

    def pass_values(self):
        """Through tasks and a tree of actors. An old one is read too, which may have been lost."""
        number = next(self._numbers)
        self._kept.append((number, double.remote(fill.remote(number))))
        for number, ref in (self._kept[-1], self._kept[0]):
            total = random.choice(self._parents).total.remote([ref])
            assert covey.get(total) == 2 * number * LENGTH
        assert np.array_equal(covey.get(ref), np.full(LENGTH, 2 * number))

    def tune_a_function(self):
        points = [next(self._numbers) for _ in range(2)]
        results = fit(tune.with_resources(add_up, {"cpu": 0.1}), grid(x=points), verbose=0)
        assert [result.config["x"] for result in results] == points
        for x, result in zip(points, results, strict=True):
            if result.error:
                assert "lost its node 3 times" in str(result.error)
            else:
                assert result.metrics["total"] == STEPS * x

    def call_in_order(self):
        """Returns which life of each actor answered."""
        lives = []
        for parent in self._parents:
            numbers = [next(self._numbers) for _ in range(5)]
            answers = covey.get([parent.note.remote(number) for number in numbers])
            for n in range(1, len(numbers)):
                if answers[n][0] == answers[n - 1][0]:
                    assert answers[n][1] == numbers[n - 1]
            lives.append(answers[-1][0])
        return lives

    def request(self, host, **options):
        """Returns the status."""
        number = next(self._numbers)
        status, text = self._site.request(host, f"/?x={number}", **options)
        assert status in (200, 500, 503)
        assert status != 200 or text.split()[0] == str(number**2)
        return status

    def replicas(self):
        listed = serve.status().applications["default"].deployments["Square"].replicas
        return sorted((replica.state, replica.pid or 0) for replica in listed)

    def end(self):
        served = self._marks.read_text().split()
        assert len(served) == len(set(served)), "a request ran twice"
        covey.kill(self._parents[-1])
        serve.shutdown()
