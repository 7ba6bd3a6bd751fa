"""Signals that a batch system or the kernel sends."""

import signal

import pytest

from harness import GATE, START
from processes import wait_for

# It saves only once the gate is open, so it is still in its grace period until then.
SAVER = f"""
    if [ -n "$COVEY_CHECKPOINT" ]; then echo y=$(cat "$COVEY_CHECKPOINT/state"); exit; fi
    trap 'touch "$SHARED/told"; {GATE}; echo 1 > state; echo covey-checkpoint=state; exit' TERM
    sleep 120 & {START}; wait
"""


@pytest.mark.parametrize("warning", [signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2])
def test_a_worker_that_is_pre_empted_at_the_start_of_its_allocation_drains(covey, warning):
    covey.head()
    run = covey.start("run", covey.sweep(SAVER, retries=0, grace=120))
    worker = covey.worker()
    covey.wait_for_starts(1)
    worker.send(warning)
    wait_for((covey.shared / "told").exists, "the trial to be told")
    if warning != signal.SIGTERM:
        # Neither is a second request, which would end the grace period.
        worker.send(warning)
        worker.send(signal.SIGTERM)
    covey.worker()
    covey.open_gate()
    worker.wait()
    run.wait()
    covey.assert_each_point_has_one_result(1)
    assert covey.trials("attempts") == [2]
