"""Population based training: a clone has the weights and the settings of one donor."""

import itertools
import math

import pytest
from tuners import (
    STEP,
    Climber,
    fail_if,
    fit,
    grid,
    history,
    kept_checkpoints,
    last,
    report_and_save,
    state_in,
    steps_left,
)

from covey import tune
from covey.tune.schedulers import PopulationBasedTraining

pytestmark = pytest.mark.usefixtures("cluster")


def pbt(mutations, **options):
    options = {"perturbation_interval": 2, "resample_probability": 0, "synch": True} | options
    return PopulationBasedTraining(STEP, "height", "max", hyperparam_mutations=mutations, **options)


def clone_of_the_better(space, scheduler):
    """The last config of the worse of two trials, after one round."""
    poor, good = fit(Climber, grid(rate=[1, 10]) | space, scheduler=scheduler, stop={STEP: 3})
    assert good.metrics["height"] == 30
    assert poor.metrics["height"] == 20 + poor.config["rate"]
    assert poor.metrics["config"] == poor.config
    return poor.config


@pytest.mark.parametrize("synch", [False, True])
@pytest.mark.parametrize("kind", ["function", "class", "reused class"])
def test_weights_and_settings_come_from_the_same_donor(kind, synch, diary):
    def grown(state, config):
        writer = tune.get_context().get_trial_id()
        return {"height": state["height"] + config["rate"], "config": config, "writer": writer}

    def loaded(state, config):
        diary.note([state, config, tune.get_context().get_trial_id()])
        return state

    def function(config):
        saved = state_in(tune.get_checkpoint())
        state = loaded(saved, config) if saved else {"height": 0}
        while True:
            state = grown(state, config)
            report_and_save({"height": state["height"]}, state)

    class Class(tune.Trainable):
        def setup(self, config):
            self.state = {"height": 0}

        def reset_config(self, new_config):
            self.setup(new_config)
            return True

        def step(self):
            self.state = grown(self.state, self.config)
            return {"height": self.state["height"]}

        def save_checkpoint(self, checkpoint_dir):
            return self.state

        def load_checkpoint(self, checkpoint):
            self.state = loaded(checkpoint, self.config)

    # More trials than CPUs, and donors that keep no older checkpoint for their own sake.
    results = fit(
        function if kind == "function" else Class,
        grid(family=range(6)) | {"rate": tune.uniform(1, 100)},
        scheduler=pbt({"rate": tune.uniform(1, 100)}, synch=synch),
        stop={STEP: 10},
        checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
        reuse_actors=kind == "reused class",
    )
    assert (results.errors, last(results)) == ([], [10] * 6)
    assert len({result.config["family"] for result in results}) < 6
    for state, config, reader in diary.read():
        assert config["family"] == state["config"]["family"]
        factor = round(config["rate"] / state["config"]["rate"], 6)
        assert factor in ([1] if state["writer"] == reader else [0.8, 1.2])
    if kind == "function":
        assert [len(kept_checkpoints(result)) for result in results] == [1] * 6


@pytest.mark.parametrize(
    "stop", [{STEP: 4}, lambda _, result: result[STEP] >= 4], ids=["limit", "stopper"]
)
def test_a_trial_that_has_met_its_stopping_rule_is_no_donor_while_it_exits(stop, gate):
    def function(config):
        is_good = config["rate"] == 10
        if not is_good:
            gate.wait_for_arrivals(1)
        try:
            for step in steps_left(100):
                report_and_save({"height": step * config["rate"]}, step)
        finally:
            gate.wait() if is_good else gate.open()

    scheduler = pbt({"rate": tune.uniform(20, 30)}, synch=False)
    results = fit(function, grid(rate=[1, 10]), scheduler=scheduler, stop=stop)
    assert (last(results), last(results, "height")) == ([4, 4], [4, 40])


def test_numbers_are_multiplied_past_their_range_and_lists_move_one_place():
    space = {"deep": {"decay": 0.75}, "width": 5, "size": 32, "act": "c", "fixed": object}
    mutations = {
        "deep": {"decay": tune.uniform(0, 1)},
        "width": tune.randint(1, 6),
        "size": [8, 16, 32, 64, 128],
        "act": ["a", "b", "c"],
    }
    clone = clone_of_the_better(space, pbt(mutations, perturbation_factors=(1.5, 1.5)))
    assert clone.pop("size") in (16, 64)
    assert clone.pop("act") in ("b", "c")
    assert clone == {"rate": 10, "deep": {"decay": 1.125}, "width": 7, "fixed": object}
    assert type(clone["width"]) is int


def test_a_value_that_a_grid_repeats_is_multiplied_like_any_other():
    class Staggered(Climber):
        def setup(self, config):
            self.height = int(self.trial_id[-1])

    scheduler = pbt({"rate": tune.uniform(0, 1)}, perturbation_factors=(2, 2))
    results = fit(Staggered, grid(rate=[10, 10]), scheduler=scheduler, stop={STEP: 3})
    assert [result.config["rate"] for result in results] == [20, 10]


def test_values_may_be_drawn_anew_also_by_a_function():
    mutations = {"rate": tune.uniform(50, 60), "tag": itertools.count(100).__next__}
    clone = clone_of_the_better({"tag": 0}, pbt(mutations, resample_probability=1))
    assert 50 <= clone["rate"] <= 60
    assert clone["tag"] == 100


def test_a_key_that_the_space_lacks_is_drawn_at_the_start():
    results = fit(Climber, scheduler=pbt({"rate": [7, 8]}), num_samples=2, stop={STEP: 1})
    assert set(last(results, "height")) <= {7, 8}


def test_the_users_function_has_the_last_word():
    def explore(config):
        return config | {"rate": config["rate"] + 0.5, "added": "yes"}

    mutations = {"rate": tune.uniform(0, 1)}
    scheduler = pbt(mutations, perturbation_factors=(2, 2), custom_explore_fn=explore)
    assert clone_of_the_better({}, scheduler) == {"rate": 20.5, "added": "yes"}


def test_settings_that_never_ran_are_not_given_their_donors_score():
    def train(config):
        for step in steps_left(2):
            report_and_save({"height": config["rate"]}, step)

    results = fit(train, grid(rate=[1, 2, 3, 4]), scheduler=pbt({"rate": tune.uniform(0, 9)}))
    assert [result.config["rate"] for result in results] == last(results, "height")
    assert results.get_best_result().config == {"rate": 4}


def test_nothing_is_cloned_during_the_burn_in():
    scheduler = pbt({"rate": tune.uniform(0, 1)}, burn_in_period=10)
    results = fit(Climber, grid(rate=[1, 10]), scheduler=scheduler, stop={STEP: 7})
    assert last(results, "height") == [7, 70]


def test_a_trial_that_has_diverged_is_replaced_and_never_a_donor():
    class Diverging(Climber):
        def setup(self, config):
            self.height = config["start"]

    scheduler = pbt(
        {"rate": tune.uniform(0, 1)}, perturbation_factors=(2, 2), quantile_fraction=0.5
    )
    space = grid(start=[math.inf, 0, math.nan, 0]) | {"rate": 1}
    results = fit(Diverging, space, scheduler=scheduler, stop={STEP: 3})
    assert last(results, "height") == [4, 3, 4, 3]


@pytest.mark.parametrize("synch", [False, True])
def test_without_checkpoints_nothing_is_cloned_and_the_experiment_ends(synch):
    def train(config):
        for step in range(1, 6):
            tune.report({"height": step * config["rate"]})

    scheduler = pbt({"rate": tune.uniform(0, 1)}, synch=synch)
    results = fit(train, grid(rate=[1, 2, 3]), scheduler=scheduler, max_concurrent_trials=2)
    assert last(results, "height") == [5, 10, 15]


def test_a_round_does_not_wait_for_a_trial_that_has_crashed_or_finished():
    class Mixed(Climber):
        def step(self):
            fail_if(self.config["fate"] == "crashes" and self.iteration == 1)
            return super().step() | {"done": self.config["fate"] == "finishes"}

    space = grid(fate=["lasts", "crashes", "finishes", "lasts too"]) | {"rate": 1}
    scheduler = pbt({"other": [1, 2]})
    results = fit(Mixed, space, scheduler=scheduler, stop={STEP: 7}, max_concurrent_trials=1)
    assert (last(results), results.num_errors) == ([7, 1, 1, 7], 1)


def test_by_default_the_interval_is_in_seconds():
    class Timed(Climber):
        def step(self):
            return super().step() | {"time_this_iter_s": 25}

    mutations = {"other": [1, 2]}
    scheduler = PopulationBasedTraining(hyperparam_mutations=mutations, synch=True)
    goal = {"metric": "height", "mode": "max"}
    poor, _ = fit(Timed, grid(rate=[1, 10]), scheduler=scheduler, stop={STEP: 4}, **goal)
    assert history(poor, "height") == [1, 2, 3, 40]
