"""A head's port over HTTP, as a browser or Prometheus uses it."""

import http.client
import json
import re
from contextlib import closing
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from processes import wait_for


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)

    @property
    def refusal(self):
        return self.status, json.loads(self.text)["error"]


class Visitor:
    def __init__(self, address, bearer=None, tls=None):
        self.address, self._tls = address, tls
        self._headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}

    def ask(self, method, path, body=None):
        if self._tls:
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self.address, timeout=60)
        with closing(connection):
            connection.request(method, path, body, self._headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def get(self, path):
        return self.ask("GET", path)

    def post(self, path, **body):
        return self.ask("POST", path, json.dumps(body))


def link_of(process):
    """What `covey dashboard` prints."""
    pattern = r"https?://\S+ticket=\S+(?=\n)"
    wait_for(lambda: not process.running or re.search(pattern, process.out), "the link")
    match = re.search(pattern, process.out)
    assert match, process.err
    return match[0]


def use_ticket(link):
    parts = urlsplit(link)
    return Visitor(parts.netloc).post("/api/session", ticket=parse_qs(parts.fragment)["ticket"][0])


def sign_in(link):
    return Visitor(urlsplit(link).netloc, use_ticket(link).json["key"])
