#!/usr/bin/env bash
# Uses the covey and the python3 that are on PATH, in a folder of its own below $HOME.

# shellcheck source=tests/packages/steps.sh
source "$(dirname "$0")/steps.sh"

cd "$(mktemp -d "$HOME/project.XXXX")"
cat >train.py <<'END'
import sys
print(f"loss={(float(sys.argv[1]) - 3) ** 2}")
END
cat >program.py <<'END'
import covey
from covey import tune

@covey.remote
class Total:
    sum = 0

    def add(self, x):
        self.sum += x
        return self.sum

total = Total.remote()
print("total", covey.get([total.add.remote(x) for x in range(5)])[-1])
tuner = tune.Tuner(
    lambda config: {"loss": (config["x"] - 3) ** 2}, param_space={"x": tune.grid_search([2, 3, 4])}
)
print("best", tuner.fit().get_best_result("loss", "min").config["x"])
END
cat >greeter.py <<'END'
from covey import serve

@serve.deployment
def greet(request):
    return "hello"

app = greet.bind()
END

sweep() {
  step "a sweep, $2" covey run --name "$1" -p x=1..5 --minimize loss -- python3 train.py '{x}'
  step "  its results" covey results "$1" --format csv
  expect '^3,succeeded,3,0(\.0)?,'
  (($(grep -c ,succeeded, <<<"$output") == 5)) || fail "not all five trials have succeeded"
}

program() {
  step "an actor and a tuner, $1" python3 program.py
  expect '^total 10$'
  expect '^best 3$'
}

sweep alone "with no cluster"
program "with no cluster"
step "a report" covey report alone
grep -q '<script' ./*.html || fail "the report has no dashboard in it"

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
covey head --listen 0.0.0.0:0 2>../head.log &
await 'listens on' ../head.log
covey worker --cpus 2 2>../worker.log &
await 'joined as' ../worker.log
sweep together "on a head and a worker"
program "on a head and a worker"
step "a deployment" covey serve run greeter:app --port 0 --non-blocking
step "  its address" covey serve status
step "  a request" python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' \
  "$(grep -om1 'http://.*' <<<"$output")"
expect hello
step "  its end" covey serve delete default
