"""The native module's part in tuning: what becomes of a reported dict, and of a request."""

import collections
import enum
import fractions
import json
import math
import pickle
import threading

import numpy as np
import pytest

import covey
from covey import _native, tune

pytestmark = pytest.mark.usefixtures("cluster")


class Colour(enum.IntEnum):
    RED = 3


def run(trainable, folder):
    config = tune.RunConfig(storage_path=str(folder), verbose=0)
    return tune.Tuner(trainable, run_config=config).fit()


def reports_of(folder, *results):
    """As the head has stored them."""

    def report_all(config):
        for result in results:
            tune.report(result)

    request = {"name": run(report_all, folder).experiment_path, "trial": 1}
    return _native.call_experiments({"list_reports": request})["reports"]["reports"]


def own_metrics(report):
    return {k: v for k, v in report.metrics().items() if k not in report.own_fields()}


def test_plain_data_is_the_json_that_python_writes_and_needs_no_pickle(tmp_path):
    plain = {
        "int": -3,
        "huge": 10**30,
        "reals": [1.0, 0.1, 1e-5, 1e16, -0.0, math.nan, math.inf, -math.inf],
        "bool": True,
        "none": None,
        'é "\\\n': "😀",
        "outer": {"inner": {"x": 0.5}, "empty": {}, "list": [{"y": 1}]},
    }
    (report,) = reports_of(tmp_path, plain)
    assert report.json == json.dumps(plain)
    assert report.details == b""
    assert own_metrics(report) == {
        "int": -3,
        "huge": int(1e30),
        "reals": "[1.0, 0.1, 1e-05, 1e+16, -0.0, NaN, Infinity, -Infinity]",
        "bool": True,
        "none": "None",
        'é "\\\n': "😀",
        "outer/inner/x": 0.5,
        "outer/list": '[{"y": 1}]',
    }
    assert math.isnan(report.find("none"))
    assert report.find("training_iteration") == 1
    assert report.find("missing") is None
    assert pickle.loads(pickle.dumps(report)).json == report.json


def test_numpys_scalars_are_plain_numbers(tmp_path):
    scalars = {"a": np.float32(0.5), "b": np.int8(2), "c": np.bool_(True), "d": np.array(1.5)}
    (report,) = reports_of(tmp_path, scalars)
    assert report.json == '{"a": 0.5, "b": 2, "c": true, "d": 1.5}'
    assert report.details == b""


def test_what_json_would_change_is_pickled_too(tmp_path):
    cases = [
        ((1, 2), [1, 2], None),
        ({1: 2}, {"1": 2}, None),
        (collections.Counter("a"), {"a": 1}, None),
        (np.array([1, 2]), [1, 2], None),
        (np.array([[4.0]]), 4.0, 4),
        (Colour.RED, 3, 3),
        (fractions.Fraction(1, 4), 0.25, 0.25),
        (np.datetime64(1, "ns"), "1970-01-01T00:00:00.000000001", None),
        (1j, "1j", None),
        (b"bytes", "b'bytes'", None),
        ("\udc80", "\\udc80", None),
        ("a\0b", "a", None),
    ]
    reports = reports_of(tmp_path, *({"x": value} for value, _, _ in cases))
    for report, (value, as_json, number) in zip(reports, cases, strict=True):
        assert json.loads(report.json) == {"x": as_json}
        assert repr(_native.decode(report.details)["x"]) == repr(value)
        found = report.find("x")
        assert (None if found is None or math.isnan(found) else found) == number


def test_a_long_text_is_cut_between_characters_in_its_metric_alone(tmp_path):
    (report,) = reports_of(tmp_path, {"x": "é" * 2000})
    assert report.metrics()["x"] == "é" * 80 + "..."
    assert json.loads(report.json) == {"x": "é" * 2000}


def test_a_report_that_cannot_be_kept_raises_and_uses_up_no_step(tmp_path):
    def try_all(config):
        circle = []
        circle.append(circle)
        doubling = [0]
        for _ in range(60):
            doubling = [doubling, doubling]
        errors = []
        for value in circle, doubling, np.zeros(3 << 20), [covey.put(1)], threading.Lock():
            try:
                tune.report({"x": value})
            except (TypeError, ValueError) as error:
                errors.append(str(error))
        tune.report({"errors": errors})

    metrics = run(try_all, tmp_path)[0].metrics
    assert metrics["training_iteration"] == 1
    expected = "contain itself", "16 MiB", "16 MiB", "ObjectRef", "cannot serialize this report"
    for error, words in zip(metrics["errors"], expected, strict=True):
        assert words in error


def test_a_description_comes_back_as_it_was_given(tmp_path):
    given = {
        "command": {"args": ["true"], "env": {"A": "b"}},
        "parameters": [{"name": "x", "values": ["a", np.int64(1), 2.5, False]}],
        "points": [{"x": 2.5}],
        "resources": {"CPU": 0.5},
        "timeout": 90.25,
        "seed": 2**64 - 1,
        "trials": 1,
        "parallel": None,
    }
    request = {"experiment": given, "folder": str(tmp_path / "sweep")}
    name = _native.call_experiments({"submit": request})["status"]["folder"]
    while not (answer := _native.follow({"name": name, "cursor": -1, "wait_ms": 1000}, None))[1]:
        assert "status" not in answer[0]
    assert answer[0]["status"]["state"] == "SUCCEEDED"

    found = _native.call_experiments({"get": {"name": name}})["get"]["experiment"]
    assert repr(found["parameters"][0]["values"]) == "['a', 1, 2.5, False]"
    assert found["command"]["env"] == {"A": "b"}
    for field in "points", "resources", "timeout", "seed":
        assert found[field] == given[field]
    assert "parallel" not in found
    assert found["retries"] == 0


@pytest.mark.parametrize(
    ("experiment", "error", "words"),
    [
        ({"nmae": "x"}, TypeError, "Experiment has no field nmae"),
        ({"name": 1}, TypeError, "name must be a str, not int"),
        ({"trials": 1.5}, TypeError, "trials must be an int, not float"),
        ({"seed": -1}, ValueError, "seed must be from 0 to"),
        ({"timeout": math.nan}, ValueError, "timeout must not be NaN"),
        ({"parameters": "x"}, TypeError, "parameters must be a list, not str"),
        ({"points": [{"x": [1]}]}, TypeError, "x must be a str, an int, a float or a bool"),
        ({"children": {"strategy": "PAK"}}, ValueError, 'strategy cannot be "PAK"'),
        ({}, ValueError, "command"),
    ],
)
def test_a_bad_request_names_its_field(experiment, error, words):
    with pytest.raises(error, match=words):
        _native.call_experiments({"submit": {"experiment": experiment}})
