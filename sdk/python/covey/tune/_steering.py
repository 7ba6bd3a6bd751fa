"""The driver's part in a running experiment: the user's searcher, stoppers and callbacks."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

from covey import _native
from covey.tune import _archive, _draft, _manifest, _nested, _skeleton
from covey.tune._archive import Archive, Record
from covey.tune._draft import Draft
from covey.tune._plan import Plan
from covey.tune._space import Message
from covey.tune.execution.placement_groups import resource_dict_to_pg_factory
from covey.tune.experiment import Trial
from covey.tune.search import Searcher


def introduce(plan: Plan) -> None:
    """Tells the user's searcher and callbacks of the experiment, before it starts."""
    design, experiment = plan.design, plan.experiment
    counts = {"num_samples": plan.tune.num_samples, "total_num_samples": experiment["trials"]}
    if (searcher := design.search.client) is not None:
        config = _nested.copied(design.param_space)
        metric, mode = plan.tune.metric, plan.tune.mode
        searcher._metric, searcher._mode = searcher._metric or metric, searcher._mode or mode
        searcher.set_search_properties(metric, mode, config)  # type: ignore[arg-type]
        if experiment["parallel"]:
            searcher.set_max_concurrency(experiment["parallel"])
    for callback in plan.callbacks:
        callback.setup(stop=plan.run.stop, **counts)


class Steering:
    def __init__(self, plan: Plan, archive: Archive) -> None:
        self._plan = plan
        self._archive = archive
        self._searcher = plan.design.search.client
        # What it has suggested, by the ids of the trials of whose end it has not yet heard.
        self._suggested: dict[str, dict[str, Any]] = {}
        self._by_id: dict[int, Trial] = {}
        self._constants: dict[int, dict[str, Any]] = {}
        self._iteration = 0
        self.trials: list[Trial] = []
        # The proposals for which the searcher has had no point yet.
        self.deferred: list[int] = []

    def state(self) -> dict[str, Any]:
        """What `catch_up` needs. Stoppers have no state apart from themselves."""
        searcher = self._searcher
        return {
            "searcher_state": None if searcher is None else (searcher.get_state(), self._suggested),
            "callback_states": [callback.get_state() for callback in self._plan.callbacks],
            "stop": self._plan.run.stop,
        }

    def catch_up(self, saved: _manifest.Reader) -> None:
        """Before a resume. The searcher hears of the ends that came after it was saved."""
        states = saved.get("callback_states", [])
        for callback, state in zip(self._plan.callbacks, states, strict=False):
            if state is not None:
                callback.set_state(state)
        searcher_state = saved.get("searcher_state") if self._searcher is not None else None
        if self._searcher is not None and searcher_state:
            self._searcher.set_state(searcher_state[0])
            self._suggested = searcher_state[1]
        for record in self._archive.records():
            trial = self._by_id[record["id"]] = Trial(self._archive, record)
            self.trials.append(trial)
            if trial.is_finished():
                self._tell_of_end(trial)
        if self._searcher is not None and self.trials and not searcher_state:
            warnings.warn(
                f"the state of {type(self._searcher).__name__} was not saved, so it starts anew and"
                " may repeat points; give it a get_state that returns what can be pickled",
                stacklevel=1,
            )

    def answer(self, response: Message) -> Message:
        """The fields of the SteerRequest for a FollowResponse. Empty if there is nothing to say."""
        self._iteration += 1
        self._call("on_step_begin")
        rulings = []
        for event in response["events"]:
            if "changed" in event:
                self._on_change(event["changed"])
            elif ruling := self._on_report(self._by_id[event["trial"]], event["report"]):
                rulings.append(ruling)
        enders = [stopper for stopper in self._plan.rules.stoppers if stopper.stop_all()]
        request = {
            "rulings": rulings,
            "preparations": [] if enders else self._prepare_all(response["proposals"]),
            "end_reason": f"{type(enders[0]).__name__} said to stop all trials" if enders else "",
        }
        self._call("on_step_end")
        return {field: value for field, value in request.items() if value}

    def _call(self, method: str, **arguments: Any) -> None:
        for callback in self._plan.callbacks:
            getattr(callback, method)(iteration=self._iteration, trials=self.trials, **arguments)

    def _on_change(self, record: Record) -> None:
        trial = self._by_id.get(record["id"])
        before = trial._record if trial else {"state": None, "attempts": 0}
        if trial is None:
            trial = self._by_id[record["id"]] = Trial(self._archive, record)
            self.trials.append(trial)
        trial._update(record)
        if record["state"] == before["state"] and record["attempts"] == before["attempts"]:
            return
        if trial.status == Trial.RUNNING:
            self._call("on_trial_start", trial=trial)
            if trial.checkpoint:
                self._call("on_trial_restore", trial=trial)
        elif trial.is_finished():
            self._constants.pop(record["id"], None)
            self._tell_of_end(trial)
            has_failed = trial.status == Trial.ERROR
            self._call("on_trial_error" if has_failed else "on_trial_complete", trial=trial)
        elif before["state"] == "RUNNING" and "error" in record:
            self._call("on_trial_recover", trial=trial)

    def _tell_of_end(self, trial: Trial) -> None:
        if self._searcher is None or self._suggested.pop(trial.trial_id, None) is None:
            return
        has_failed = trial.status == Trial.ERROR
        result = None if has_failed else _nested.flattened(trial.last_result) or None
        self._searcher.on_trial_complete(trial.trial_id, result=result, error=has_failed)

    def _on_report(self, trial: Trial, report: _native.Report) -> Message | None:
        record, stops = trial._record, False
        if not report.only_checkpoint:
            if constants := _archive.constants_of(report):
                self._constants[record["id"]] = constants
            result = trial._result_of(report, self._constants.get(record["id"], {}))
            stops = any(stopper(trial.trial_id, result) for stopper in self._plan.rules.stoppers)
            result["done"] = result["done"] or stops
            record["last_report"], trial.last_result = report, result
            trial._forget()
            if self._searcher is not None and trial.trial_id in self._suggested:
                self._searcher.on_trial_result(trial.trial_id, _nested.flattened(result))
            self._call("on_trial_result", trial=trial, result=result)
        if report.checkpoint:
            record["checkpoint"] = report
            self._call("on_checkpoint", trial=trial, checkpoint=trial.checkpoint)
            self._call("on_trial_save", trial=trial)
        if not report.waits or not self._plan.rules.stoppers:
            return None
        ruling = {"trial": record["id"], "attempt": report.attempt, "number": report.number}
        return ruling | {"stop": stops}

    def _prepare_all(self, proposals: list[Message]) -> list[Message]:
        seed, preparations = self._plan.seed, []
        self.deferred = [proposal["trial"] for proposal in proposals]
        for proposal in proposals:
            identity = {"trial": proposal["trial"], "attempts": proposal["attempts"]}
            with contextlib.nullcontext() if seed is None else _draft.seeded(f"{seed} {identity}"):
                fields = self._prepare(proposal)
            if fields is None:
                break
            preparations.append(identity | fields)
            if "exhausted" in fields:
                break
        del self.deferred[: len(preparations)]
        return preparations

    def _prepare(self, proposal: Message) -> Message | None:
        """None if the searcher has no point yet."""
        overrides = _skeleton.overrides_in(proposal["donor_payload"])
        draft = Draft(self._plan.design.space, proposal.get("parameters", {}), overrides)
        if proposal["donor"]:
            self._explore(draft, proposal["to_resample"])
        elif self._searcher is not None:
            suggestion = self._suggestion(self._searcher, proposal["key"])
            if not isinstance(suggestion, dict):
                return suggestion and {"exhausted": True}
            for path, value in _nested.entries(suggestion):
                draft.assign(path, value)
        draft.draw_the_rest()
        fields: Message = {"parameters": draft.point, "payload": draft.payload()}
        if self._plan.resources_for is not None:
            resources = resource_dict_to_pg_factory(self._plan.resources_for(draft.config()))
            fields |= resources._fields() | {"has_resources": True}
        return fields if proposal["donor"] else fields | self._names(proposal, fields)

    def _suggestion(self, searcher: Searcher, key: str) -> Any:
        """A point that was suggested before an interruption is not asked for again."""
        suggestion = self._suggested[key] if key in self._suggested else searcher.suggest(key)
        if isinstance(suggestion, dict):
            self._suggested[key] = suggestion
        elif suggestion not in (None, Searcher.FINISHED):
            raise TypeError(
                f"{type(searcher).__name__}.suggest must return a dict, None or Searcher.FINISHED,"
                f" not {suggestion!r:.80}"
            )
        return suggestion

    def _explore(self, draft: Draft, to_resample: list[str]) -> None:
        """Finishes the changes to a clone's config that the head has begun."""
        pbt, space = self._plan.design.pbt, self._plan.design.space
        assert pbt is not None
        for path, domain in pbt.mutations.items():
            if space.name_at(path) in to_resample:
                draft.draw(path, domain)
            else:
                draft.follow_point(path)
        if pbt.custom_explore_fn is None:
            return
        explored = pbt.custom_explore_fn(draft.config())
        if not isinstance(explored, dict):
            raise TypeError(f"custom_explore_fn must return the config, not {explored!r:.80}")
        for path, value in _nested.differences(draft.config(), explored):
            draft.assign(path, value)

    def _names(self, proposal: Message, fields: Message) -> Message:
        tune = self._plan.tune
        record = {"id": proposal["trial"], "key": proposal["key"], "state": "PENDING"}
        trial = Trial(self._archive, record | {"name": "", "folder": ""} | fields)
        names = {}
        if tune.trial_name_creator is not None:
            names["name"] = trial._record["name"] = str(tune.trial_name_creator(trial))
        if tune.trial_dirname_creator is not None:
            names["folder"] = str(tune.trial_dirname_creator(trial))
        return names
