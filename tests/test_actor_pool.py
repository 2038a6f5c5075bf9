"""Which actor gets a task or a copy of one, by a clock that the test moves."""

from types import SimpleNamespace

import pytest

from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Call, Task
from scorefleet.runtime.ray.pool import Actor, Assignment, Patience, Pool
from scorefleet.runtime.ray.remote_worker import Greeting


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("scorefleet.runtime.ray.pool.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def pool_on(*hosts):
    pool = Pool(Patience(untimed=5, hung=60))
    for host in hosts:
        actor = Actor(None, threads=1)
        pool.add(actor)
        pool.greeted(actor, Greeting(host, "", "cpu"))
    return pool, *pool.actors


def give(pool, size=1, losses=0, backlog=100):
    task = Task(Needs.CORE, size, losses)
    if actor := pool.actor_for(task, backlog):
        assignment = Assignment(task, Call(len, None, None, {}))
        pool.give(actor, assignment)
        return assignment


def answer(pool, actor):
    assignment = actor.held[0]
    pool.answered(actor, assignment)
    if not assignment.outcome.done():
        assignment.outcome.set_result(None)


def test_each_gets_one_task_and_then_a_second_unless_they_are_the_last():
    pool, first, second = pool_on("a", "b")
    assert [give(pool).holders for _ in range(2)] == [[first], [second]]
    assert give(pool, backlog=1) is None
    assert [give(pool).holders for _ in range(2)] == [[first], [second]]
    assert give(pool) is None


def test_a_task_that_has_lost_a_worker_runs_alone():
    pool, actor = pool_on("a")
    give(pool)
    assert give(pool, losses=1) is None
    answer(pool, actor)
    assert give(pool, losses=1).holders == [actor]
    assert give(pool) is None


def test_a_lost_actor_gets_nothing_until_it_greets_again():
    pool, actor = pool_on("a")
    greeting = actor.greeting
    pool.ungreeted.clear()
    for assignment in [give(pool), give(pool)]:
        pool.lost(actor, assignment)
    assert (give(pool), list(pool.ungreeted)) == (None, [actor])
    pool.greeted(actor, greeting)
    assert give(pool).holders == [actor]


def test_lateness_follows_a_tasks_size_and_not_one_slow_start(clock):
    pool, actor = pool_on("a")
    for seconds in (50, 1, 1):
        give(pool)
        clock.now += seconds
        answer(pool, actor)
    large, behind = give(pool, size=10), give(pool)
    clock.now += 29
    assert pool.late() == []
    clock.now += 2
    assert pool.late() == [large, behind]


def test_a_copy_goes_to_another_host_and_to_three_actors_at_most(clock):
    pool, late, elsewhere, beside, _ = pool_on("a", "b", "a", "a")
    assignment = give(pool)
    clock.now += 6
    assert (pool.late(), pool.actor_for_copy(assignment)) == ([assignment], elsewhere)
    pool.give(elsewhere, assignment)
    assert pool.late() == []
    clock.now += 6
    assert pool.late() == [assignment]
    pool.give(beside, assignment)
    clock.now += 6
    assert (pool.late(), assignment.holders) == ([], [late, elsewhere, beside])


def test_the_slower_holder_gets_no_more_work_and_in_the_end_counts_as_hung(clock):
    pool, late, other = pool_on("a", "b")
    pool.give(other, give(pool))
    clock.now += 100
    assert pool.hung() == []  # Its answer is still awaited.
    answer(pool, other)
    assert [give(pool).holders for _ in range(2)] == [[other], [other]]
    assert (give(pool), pool.late(), pool.hung()) == (None, [], [late])
    answer(pool, late)
    assert (pool.hung(), give(pool).holders) == ([], [late])
