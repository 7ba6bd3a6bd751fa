"""Tests of clusters whose hosts are namespaces, and share no files."""

import contextlib

import pytest
from site_of_hosts import Site

from networks import NEEDS, Network, can_make_hosts


@pytest.fixture
def network(sandbox):
    if not can_make_hosts():
        pytest.skip(NEEDS)
    return Network(sandbox)


@pytest.fixture
def make_site(network, monkeypatch):
    with contextlib.ExitStack() as stack:

        def make(**options):
            site = Site(network, **options)
            stack.enter_context(site.driven(monkeypatch))
            return site

        yield make
