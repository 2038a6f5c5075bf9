"""Asks OpenAI-compatible servers, such as vLLM, SGLang and llama.cpp, and keeps them full.

A request goes to an address that the user named and nowhere else: through no proxy, and after no redirect that leaves
the server. No message repeats what a server said, since it may quote the prompt.
"""

import json
import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from queue import Empty, SimpleQueue
from random import Random
from typing import Any
from urllib.parse import urljoin, urlsplit

import urllib3

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.llm.answers import Answer, Ending

Body = dict[str, Any]

KEY_VARIABLES = ("SCOREFLEET_API_KEY", "OPENAI_API_KEY")
MOST_TRIES = 6
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 8.0
_CONNECT_SECONDS = 10.0
_POLL_SECONDS = 0.05
_FIRST_WINDOW = 64
_MOST_REDIRECTS = 3
_FIRST_CONTACT_RETRIES = 2
_JITTER = Random()  # The module's own generator may be seeded for a training run.
_BUSY = {408, 409, 429, 502, 503, 504}
_STARTING = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_TOO_LONG = re.compile(rb"context[ _](length|size|window)|maximum (model|allowed) length|too (long|large)", re.I)

log = logging.getLogger(__name__)


class _Failure(Exception):
    """The request may succeed if it is sent again."""

    def __init__(self, what: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(what)
        self.status = status
        self.retry_after = retry_after


class _Busy(_Failure):
    """The server is down or has too much to do, which is no fault of the request."""


def addresses_of(urls: str) -> list[str]:
    """Each server's base address. Several are written with commas or spaces between them."""
    addresses = []
    for url in re.split(r"[\s,]+|\+(?=https?:)", urls.strip()):
        try:
            parts = urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            raise InputError("url= takes a server's address, such as http://localhost:8000/v1, or several with commas.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError(f"url= is recorded, so it may have no password or query. Put a key in {KEY_VARIABLES[0]}.")
        path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/"))
        addresses.append(f"{parts.scheme}://{parts.netloc}{path or '/v1'}")
    return list(dict.fromkeys(addresses))


class Server:
    """`ask` and `models` may be called in any thread. The rest belongs to the thread that shares out the requests."""

    def __init__(self, address: str, concurrency: int, timeout: float) -> None:
        self.address = address
        self.in_flight = 0
        self.last_failed = False
        self._concurrency = concurrency
        self._timeout = timeout
        self._window = min(concurrency, _FIRST_WINDOW)
        self._paused_at = 0.0
        self._paused_until = 0.0
        self._pauses = 0
        self._is_checked = False
        # A connection that is kept open holds one of llama.cpp's few threads, while other requests wait for it.
        self._headers = {"Content-Type": "application/json", "Connection": "close"} | _authorization()
        waits = urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout)
        self._pool = urllib3.connection_from_url(address, maxsize=concurrency, timeout=waits, retries=False)

    def models(self) -> list[str]:
        """Empty if it does not list them."""
        response = self._send("GET", "models", None)
        if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED):
            return []
        self._check(response)
        try:
            return [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{self.address} does not answer as an OpenAI-compatible server does.") from None

    def ask(self, body: Body | None) -> Answer:
        """None stands for a prompt that is known to be too long."""
        if body is None:
            return Answer("", Ending.TOO_LONG)
        self._check_model(body["model"])
        is_chat = "messages" in body
        response = self._send("POST", "chat/completions" if is_chat else "completions", json.dumps(body).encode())
        is_refused = response.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or (is_refused and _TOO_LONG.search(response.data)):
            return Answer("", Ending.TOO_LONG)
        self._check(response)
        try:
            choice = response.json()["choices"][0]
            text = (choice["message"]["content"] if is_chat else choice["text"]) or ""
            reason = choice.get("finish_reason")
        except (ValueError, LookupError, TypeError):
            raise _Failure("an answer that is not a completion") from None
        if reason in ("abort", "error") or not isinstance(text, str):
            raise _Failure("an aborted answer")
        return Answer(text, Ending.CUT_OFF if reason in ("length", "content_filter") else Ending.FINISHED)

    def has_room(self) -> bool:
        return self.in_flight < self._window and time.monotonic() >= self._paused_until

    def note_answer(self, seconds: float) -> None:
        """The window doubles with each round of answers, unless they wait in a queue that is already long."""
        self.last_failed = False
        self._pauses = 0
        if seconds < self._timeout / 4:
            self._window = min(self._window + 1, self._concurrency)

    def note_busy(self, sent: float, retry_after: float) -> None:
        now = time.monotonic()
        self._paused_until = max(self._paused_until, now + retry_after)
        if sent < self._paused_at:  # Requests that were in flight together fail together, and count once.
            return
        self._paused_at = now
        self._paused_until = max(self._paused_until, now + _pause(self._pauses))
        self._pauses += 1
        self._window = max(1, self._window // 2)

    def close(self) -> None:
        self._pool.close()

    def _check_model(self, name: str) -> None:
        """llama.cpp answers to any name, and a server that comes back may have another model."""
        if self._is_checked:
            return
        listed = self.models()
        if listed and name not in listed:
            raise InputError(f"{self.address} serves {', '.join(listed[:8])}, and not {name}. Check served=.")
        self._is_checked = True

    def _send(self, method: str, endpoint: str, body: bytes | None) -> urllib3.BaseHTTPResponse:
        url = f"{self.address}/{endpoint}"
        for _ in range(_MOST_REDIRECTS):
            try:
                response = self._pool.urlopen(method, urlsplit(url).path, body, self._headers, redirect=False)
            except urllib3.exceptions.HTTPError as error:
                self._is_checked = False
                is_absent = isinstance(error, urllib3.exceptions.NewConnectionError)
                raise _Busy("no connection" if is_absent else type(error).__name__) from None
            if not (location := response.get_redirect_location()):
                return response
            url = urljoin(url, location)
            if not self._pool.is_same_host(url):
                break
        raise ScorefleetError(f"{self.address} redirects elsewhere, and reports go only where url= says. Correct url=.")

    def _check(self, response: urllib3.BaseHTTPResponse) -> None:
        status = response.status
        if status in _BUSY or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            kind = _Busy if status in _BUSY else _Failure
            raise kind(f"HTTP {status}", status, _retry_after(response.headers.get("Retry-After", "0")))
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"{self.address} refused the key (HTTP {status}). Put its key in {KEY_VARIABLES[0]}.")
        if status != HTTPStatus.OK:
            raise ScorefleetError(f"{self.address} refused a request with HTTP {status}. Its log says why.")


@dataclass
class _Request:
    place: int
    body: Body | None
    tries: int = 0
    sent: float = 0.0
    not_before: float = 0.0


class Servers:
    """Servers of one model. They are given up on when none has answered for `wait` seconds."""

    def __init__(self, urls: str, concurrency: int, timeout: float, wait: float) -> None:
        self._servers = [Server(address, concurrency, timeout) for address in addresses_of(urls)]
        self._wait = wait
        self._failing_since: float | None = None
        self._noted: set[str] = set()

    def models(self) -> dict[str, list[str]]:
        """By address, of those that answer. If none does, that is more likely a mistake than a restart."""
        listed = {}
        for server in self._servers:
            try:
                listed[server.address] = self._models_of(server)
            except _Failure as failure:
                problem = f"{server.address} does not answer ({failure}). Check url=."
        if not listed:
            raise ScorefleetError(problem)
        return listed

    def answers(self, bodies: Iterable[Body | None]) -> Iterator[tuple[int, Answer] | None]:
        """Each answer as it comes, with its body's place, and None while there is none."""
        unsent = (_Request(place, body) for place, body in enumerate(bodies))
        again: deque[_Request] = deque()
        outcomes: SimpleQueue[tuple[Server, _Request, Answer | Exception]] = SimpleQueue()
        given_up = []
        is_all_sent = False
        while not is_all_sent or again or any(server.in_flight for server in self._servers):
            while free := [server for server in self._servers if server.has_room()]:
                is_due = again and again[0].not_before <= time.monotonic()
                request = again.popleft() if is_due else next(unsent, None)
                if request is None:
                    is_all_sent = True
                    break
                _start(min(free, key=lambda server: server.in_flight), request, outcomes)
            try:
                server, request, outcome = outcomes.get(timeout=_POLL_SECONDS)
            except Empty:
                yield None
                continue
            server.in_flight -= 1
            if isinstance(outcome, Answer):
                server.note_answer(time.monotonic() - request.sent)
                self._failing_since = None
                yield request.place, outcome
            elif self._is_to_retry(server, request, outcome):
                again.append(request)
            else:
                given_up.append(f"{server.address} gave {outcome}")
        if given_up:
            raise ScorefleetError(f"{len(given_up):,} pair(s) failed {MOST_TRIES} times each: {given_up[-1]}.")

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _is_to_retry(self, server: Server, request: _Request, failure: Exception) -> bool:
        if not isinstance(failure, _Failure):
            raise failure
        self._keep_waiting(server, failure)
        # A second error in a row may be the server's, and a server that fails at once must not draw all the requests.
        if isinstance(failure, _Busy) or server.last_failed:
            server.note_busy(request.sent, failure.retry_after)
        server.last_failed = True
        if not isinstance(failure, _Busy):
            request.not_before = time.monotonic() + max(_pause(request.tries), failure.retry_after)
            request.tries += 1
        return request.tries < MOST_TRIES

    def _keep_waiting(self, server: Server, failure: _Failure) -> None:
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        if now - self._failing_since + failure.retry_after > self._wait:
            problem = f"The judge's server gave no answer within {self._wait:g} s ({server.address}: {failure})"
            raise ScorefleetError(f"{problem}. Check it, or raise the metric's option wait=.")
        if server.address not in self._noted:
            self._noted.add(server.address)
            log.warning("%s: %s. Trying again, more slowly.", server.address, failure)

    def _models_of(self, server: Server) -> list[str]:
        """A server that is loading its model is waited for."""
        tries = 0
        while True:
            try:
                return server.models()
            except _Failure as failure:
                if tries >= _FIRST_CONTACT_RETRIES and failure.status not in _STARTING:
                    raise
                self._keep_waiting(server, failure)
                time.sleep(max(_pause(tries), failure.retry_after))
                tries += 1


def served_name(listed: dict[str, list[str]], wanted: str, is_demanded: bool) -> str:
    """`wanted`, if all the servers have it. Unless it `is_demanded`, their only model will do."""
    known = [names for names in listed.values() if names]
    if wanted and all(wanted in names for names in known):
        return wanted
    everything = {name for names in known for name in names}
    if len(everything) == 1 and not is_demanded:
        return everything.pop()
    shown = "; ".join(f"{address} has {', '.join(names[:8]) or 'no list'}" for address, names in listed.items())
    raise InputError(f"Name a model that every server has, with served=NAME: {shown}.")


def _start(server: Server, request: _Request, outcomes: SimpleQueue[Any]) -> None:
    def ask() -> None:
        try:
            outcomes.put((server, request, server.ask(request.body)))
        except Exception as error:
            outcomes.put((server, request, error))

    server.in_flight += 1
    request.sent = time.monotonic()
    # A pool's threads would hold up an interrupted command until the server had answered.
    threading.Thread(target=ask, daemon=True).start()


def _authorization() -> dict[str, str]:
    for variable in KEY_VARIABLES:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):  # The HTTP client's own error would quote it.
                raise InputError(f"{variable} has characters that no key has.")
            return {"Authorization": f"Bearer {key}"}
    return {}


def _pause(earlier: int) -> float:
    """It doubles each time, and varies, so that requests which failed together do not come back together."""
    return min(FIRST_PAUSE_SECONDS * 2 ** min(earlier, 16), _LONGEST_PAUSE_SECONDS) * _JITTER.uniform(0.75, 1)


def _retry_after(header: str) -> float:
    """The header has seconds, or a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
