"""The files in examples/, with few trials."""

from harness import ROOT

EXAMPLES = ROOT / "examples"


def test_the_digits_sweep_and_its_katib_twin_find_the_same_good_model(covey):
    covey.run("run", EXAMPLES / "digits/sweep.yaml", "--trials", 2)
    path_map = f"/opt/digits={EXAMPLES / 'digits'}"
    covey.run("run", EXAMPLES / "katib/digits.yaml", "--trials", 2, "--map-path", path_map)

    results = covey.results("digits")
    assert [trial["state"] for trial in results["trials"]] == ["succeeded"] * 2
    assert results["best"]["metrics"]["accuracy"] > 0.9
    assert covey.results("digits-katib")["trials"] == results["trials"]
