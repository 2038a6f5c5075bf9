"""`url=`, against mock servers on loopback."""

import itertools
import subprocess
import sys
import threading
import time

import pytest

import scorefleet
from fixtures.judge_servers import Reply
from judge_cases import PREDICTIONS, REFERENCES, verdict_for
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.llm.server import MOST_TRIES

pytest_plugins = ["judge_cases"]


@pytest.fixture
def score(stand_in):
    def score(url, *options, rows=40, **more):
        spec = ",".join([f"crimson:package={stand_in.package}", f"url={url}", *options])
        return scorefleet.score(PREDICTIONS[:rows], REFERENCES[:rows], spec, **more)

    return score


def in_turn(*replies):
    """These first, and then verdicts."""
    left = list(replies)[::-1]

    def respond(body):
        try:
            return left.pop()
        except IndexError:
            return verdict_for(body)

    return respond


def test_errors_and_broken_answers_are_asked_again(serve, score):
    faults = [Reply(status=429), Reply(status=500), Reply(status=503), Reply(is_whole=False), Reply("", "abort")] * 3
    mock = serve(in_turn(*faults))
    assert score(mock.url).rows == score(serve().url).rows
    assert len(mock.bodies) == 40 + len(faults)


def test_retry_after_is_obeyed(serve, score):
    times = []
    respond = in_turn(Reply(status=429, headers=(("Retry-After", "0.3"),)))
    score(serve(lambda body: times.append(time.monotonic()) or respond(body)).url, rows=1)
    assert times[1] - times[0] >= 0.3


def test_a_request_that_hangs_is_asked_again(serve, score):
    count = itertools.count()
    mock = serve(lambda body: (next(count) == 0 and time.sleep(3)) or verdict_for(body))
    score(mock.url, "timeout=0.3", rows=1)
    assert len(mock.bodies) == 2


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_server_that_dies_is_waited_for_or_spared(serve, score, comes_back):
    count = itertools.count()

    def respond(body):
        if next(count) == 5:
            dying.stop()
            if comes_back:
                threading.Timer(0.3, dying.start).start()
        return verdict_for(body)

    dying = serve(respond)
    urls = dying.url if comes_back else f"{dying.url},{serve().url}"
    assert score(urls, "concurrency=4").rows == score(serve().url).rows


def test_a_dead_server_ends_the_run_and_loses_nothing(serve, score, tmp_path):
    count = itertools.count()
    mock = serve(lambda body: verdict_for(body) if next(count) < 25 else Reply(status=502))
    with pytest.raises(ScorefleetError, match=r"no answer within 0\.3 s"):
        score(mock.url, "wait=0.3", "concurrency=1", out=tmp_path)
    healthy = serve()
    score(healthy.url, out=tmp_path)
    assert len(healthy.bodies) == 15


def test_a_pair_that_always_fails_is_given_up_on_alone(serve, score, tmp_path):
    mock = serve(lambda body: Reply(PREDICTIONS[3], status=500) if PREDICTIONS[3] in str(body) else verdict_for(body))
    with pytest.raises(ScorefleetError, match=r"^1 pair.* HTTP 500") as failure:
        score(mock.url, out=tmp_path)
    assert len(mock.bodies) == 39 + MOST_TRIES
    assert PREDICTIONS[3] not in str(failure.value)


def test_every_server_is_kept_full(serve, score):
    together = threading.Barrier(20, timeout=10)
    mocks = [serve(lambda body: together.wait() >= 0 and verdict_for(body)) for _ in range(2)]
    score(" ".join(mock.url for mock in mocks), "concurrency=10")
    assert [len(mock.bodies) for mock in mocks] == [20, 20]


def test_reports_follow_no_redirect_or_proxy_to_another_server(serve, score, monkeypatch):
    other = serve()
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", "")
    score(serve(in_turn(Reply(status=307, headers=(("Location", "/v2/chat/completions"),)))).url)
    with pytest.raises(ScorefleetError, match="redirects elsewhere"):
        score(serve(lambda body: Reply(status=307, headers=(("Location", f"{other.url}/chat/completions"),))).url)
    assert not other.bodies


def test_the_key_is_sent_and_never_stored(serve, score, monkeypatch, tmp_path):
    monkeypatch.setenv("SCOREFLEET_API_KEY", "sesame")
    mock = serve()
    score(mock.url, out=tmp_path)
    assert mock.keys == {"Bearer sesame"}
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    with pytest.raises(InputError, match="no password") as refusal:
        score(mock.url.replace("//", "//me:sesame@"))
    assert "sesame" not in str(refusal.value)
    with pytest.raises(InputError, match="SCOREFLEET_API_KEY"):
        score(serve(lambda body: Reply(status=401)).url)


def test_the_served_name_is_signed_and_the_address_is_not(serve, score):
    def signature(mock, *options):
        return score(mock.url, *options, rows=1).records[0]["signature"]

    assert "|served=judge|" in signature(serve())
    assert signature(serve()) == signature(serve(models=["other", "judge"]), "model=judge")
    assert "guidelines=false" in signature(serve(models=["other", "rajpurkarlab/medgemma-4b-it-crimson"]))
    for urls, options in [(f"{serve().url},{serve(models=['other']).url}", []), (serve().url, ["model=other"])]:
        with pytest.raises(InputError, match="served=NAME"):
            score(urls, *options)


def test_a_prompt_that_the_server_refuses_costs_its_row(serve, score):
    refusal = Reply("This model's maximum context length is 8192 tokens.", status=400)
    result = score(serve(in_turn(refusal)).url, "concurrency=1", rows=3)
    assert result.rows["crimson-verdict"].to_pylist() == ["too long", "ok", "ok"]


def test_a_served_judge_imports_no_torch(serve, stand_in):
    spec = stand_in.spec("green", f"url={serve().url}")
    program = f"import scorefleet, sys; scorefleet.score(['a'], ['b'], {spec!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_server_that_comes_back_with_another_model_is_refused(serve, score):
    def respond(body):
        mock.models = ["other"]
        return Reply(is_whole=False)

    mock = serve(respond)
    with pytest.raises(InputError, match="serves other, and not judge"):
        score(mock.url, rows=1)


def test_stored_verdicts_of_a_named_model_need_no_server(serve, score, tmp_path):
    mock = serve()
    first = score(mock.url, out=tmp_path)
    mock.stop()
    assert score(mock.url, "served=judge", out=tmp_path) == first
    with pytest.raises(ScorefleetError, match="does not answer"):
        score(mock.url, out=tmp_path)
