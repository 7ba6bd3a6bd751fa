"""A long sweep, whose head and workers are killed at random."""

import random

import pytest

from harness import START
from processes import descendants, wait_for
from rounds import SEEDS, Rounds

POINTS = 2000
KILLS = 20
BATCH = POINTS // (KILLS + 1)
WORKERS, CPUS = 3, 2


@pytest.mark.parametrize("seed", SEEDS)
def test_each_of_2000_points_has_one_result_after_20_kills(covey, seed):
    chance = random.Random(seed)
    head = covey.head()
    workers = [covey.worker(cpus=CPUS) for _ in range(WORKERS)]
    rounds = Rounds(covey, BATCH, KILLS + 1)
    command = f"x={{x}}; {rounds.wait}; {START}; echo y=$x attempt=$COVEY_ATTEMPT"
    # If a new worker joined before the old one was lost, points that wait for the next batch could
    # otherwise take every slot, and leave none for those that must run again.
    run = covey.start("run", covey.sweep(command, count=POINTS, parallel=WORKERS * CPUS))

    # A batch ends before the next kill, so no point loses its node a third time, which fails it.
    victims = chance.sample(["head", "worker"] * (KILLS // 2), KILLS)
    acknowledged = []
    for number, victim in enumerate(victims):
        starts = len(covey.starts()) + chance.randrange(1, BATCH // 2)
        rounds.open_next()
        covey.wait_for_starts(starts)
        if victim == "head":
            head.kill()
            head = covey.head(listen=covey.address)
        else:
            workers.pop(chance.randrange(WORKERS)).kill()
            workers.append(covey.worker(cpus=CPUS))
        done = BATCH * (number + 1)
        wait_for(lambda done=done: len(set(covey.started_trials())) == done, "the batch to run")
        trials = wait_for(lambda done=done: finished(covey, done), "its results")
        assert trials[: len(acknowledged)] == acknowledged
        acknowledged = trials
        assert run.running
    rounds.open_all()
    run.wait()

    results = covey.results()
    assert results["state"] == "succeeded"
    assert [(t["state"], t["parameters"], t["metrics"]) for t in results["trials"]] == [
        ("succeeded", {"x": x}, {"y": x, "attempt": trial["attempts"]})
        for x, trial in zip(range(1, POINTS + 1), results["trials"], strict=True)
    ]
    # Only what a killed worker held has run again.
    again = sum(trial["attempts"] - 1 for trial in results["trials"])
    assert len(covey.starts()) - POINTS <= again
    assert 0 < again <= victims.count("worker") * CPUS
    covey.assert_all_is_free(cpus=WORKERS * CPUS)
    assert covey.status()["owners"] == []
    # Each worker has its launcher.
    wait_for(lambda: len(descendants()) == 1 + 2 * WORKERS, "only the daemons to be left")


def finished(covey, count):
    """The first `count` trials, once none of them is left to run."""
    trials = covey.results()["trials"][:count]
    return all(trial["state"] in ("succeeded", "failed") for trial in trials) and trials
