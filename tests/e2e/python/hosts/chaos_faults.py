"""Faults that a seed picks. Each is a generator, which strikes, yields, and then mends."""

import signal
import time

from site_of_hosts import NODE_TIMEOUT_SECONDS


class Faults:
    def __init__(self, site, chance):
        # The hosts that the head has had cause to give up.
        self.struck = set()
        self._site = site
        self._network = site.network
        self._chance = chance
        self._deck = []

    def strike(self):
        """Two faults at once, for a time that is as often within the node timeout as past it."""
        hosts = self._chance.sample(list(self._site.workers), len(self._site.workers))
        kinds = [self._draw(), self._draw()]
        if all("head" in kind.__name__ for kind in kinds):
            kinds.pop()
        faults = []
        for kind in kinds:
            time.sleep(self._chance.uniform(0, 0.3))
            host = next(h for h in hosts if h is not self._site.main or kind in self._FOR_MAIN)
            hosts.remove(host)
            print(time.strftime("%T"), kind.__name__, host.name)
            faults.append(kind(self, host))
            next(faults[-1])
        short, long = self._chance.uniform(0, 1), NODE_TIMEOUT_SECONDS + self._chance.uniform(0, 1)
        time.sleep(self._chance.choice([short, long]))
        print(time.strftime("%T"), "mended")
        for fault in faults:
            next(fault, None)
        self._network.heal()

    # Every kind has its turn before any has a second.
    def _draw(self):
        self._deck = self._deck or self._chance.sample(self._KINDS, len(self._KINDS))
        return self._deck.pop()

    def kill_head(self, _):
        self._site.head.kill()
        yield
        self._site.start_head()

    def kill_head_unseen(self, _):
        """As when its host goes down, no other learns that its connections have closed."""
        self._network.isolate(self._site.main)
        self._site.head.kill()
        yield
        self._network.heal()
        self._site.start_head()

    def freeze_head(self, _):
        self._site.head.send(signal.SIGSTOP)
        yield
        self._site.head.send(signal.SIGCONT)

    def kill_worker(self, host):
        self.struck.add(host)
        self._site.workers[host].kill()
        yield
        self._site.start_worker(host)

    def freeze_worker(self, host):
        self.struck.add(host)
        self._site.workers[host].send(signal.SIGSTOP)
        yield
        self._site.workers[host].send(signal.SIGCONT)

    def freeze_host(self, host):
        self.struck.add(host)
        host.freeze()
        yield
        host.thaw()

    def cut_off(self, host):
        self.struck.add(host)
        self._network.isolate(host)
        yield

    def cut_one_way_from_main(self, host):
        self.struck.add(host)
        self._network.cut_one_way(*self._chance.sample([host, self._site.main], 2))
        yield

    def cut_one_way_from_a_peer(self, host):
        peers = [each for each in self._network.hosts if each not in (host, self._site.main)]
        self._network.cut_one_way(*self._chance.sample([host, self._chance.choice(peers)], 2))
        yield

    _FOR_MAIN = (kill_head, kill_head_unseen, freeze_head, kill_worker, freeze_worker)
    _KINDS = (*_FOR_MAIN, freeze_host, cut_off, cut_one_way_from_main, cut_one_way_from_a_peer)
