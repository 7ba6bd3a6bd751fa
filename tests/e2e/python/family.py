"""A tree of actors on the nodes "near" and "far", for the tests of ownership."""

import json
import os
import subprocess
import threading

from helpers import at

import covey

# Two children, and a grandchild below each on the other node.
MEMBERS = 4


@covey.remote(num_cpus=1)
class Member:
    def grow(self, places):
        """Returns the handles of those below it, and the pids of it and them."""
        daemon = subprocess.Popen(["sleep", "3600"], start_new_session=True)
        self.children = [Member.options(**at(place)).remote() for place in places]
        handles, pids = list(self.children), [os.getpid(), daemon.pid]
        for child in self.children:
            pids += covey.get(child.grow.remote([]))[1]
        return handles, pids


def raise_family(record, is_held):
    """Starts the tree, and writes all of its pids to `record`, this process's first.

    If it `is_held`, a stray thread here and an actor outside the tree keep every handle too.
    """
    children = [Member.options(**at(place)).remote() for place in ("near", "far")]
    handles, pids = list(children), [os.getpid()]
    for child, place in zip(children, ("far", "near"), strict=True):
        below, pids_below = covey.get(child.grow.remote([place]))
        handles += below
        pids += pids_below
    if is_held:
        stray = threading.Thread(target=lambda _: threading.Event().wait(), args=[handles])
        stray.daemon = True
        stray.start()
        covey.get(covey.get_actor("outsider", namespace="all").keep.remote(handles))
    record.write_text(json.dumps(pids))
    return children
