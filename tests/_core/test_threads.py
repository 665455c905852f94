import itertools
import threading
import time

import joblib
import pytest

from margrave._core import cores, threads
from margrave._core.pulse import stop_if_due, stopping_when
from margrave._core.threads import count_threads, run_threads, share_range, stretches

PATIENCE = 30  # seconds, after which a test that would hang fails


@pytest.mark.parametrize(
    ("n_jobs", "count"), [(None, 1), (1, 1), (9, 9), (-1, 4), (-2, 3), (-9, 1)]
)
def test_n_jobs_means_what_it_does_in_scikit_learn(n_jobs, count, monkeypatch):
    monkeypatch.setattr(threads, "count_cores", lambda: 4)
    assert count_threads(n_jobs) == count


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_quota_limits_the_cores(files, most, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_GROUPS", str(tmp_path))
    monkeypatch.setattr(cores.os, "cpu_count", lambda: 128)
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert cores.count_cores() == most


def test_cores_are_counted_as_joblib_counts_them():
    assert cores.count_cores() == joblib.cpu_count()


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_n_jobs(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        count_threads(n_jobs)


@pytest.mark.parametrize(("seconds_each", "settled"), [(1e-4, 1000), (0.01, 10), (5, 1)])
def test_stretches_settle_at_a_tenth_of_a_second(seconds_each, settled, monkeypatch):
    done = []
    monkeypatch.setattr(threads, "working_time", lambda: len(done) * seconds_each)
    for first, last in itertools.islice(stretches(3, 10**6), 6):
        done.extend(range(first, last))
    assert done == list(range(3, last))
    assert last - first == pytest.approx(settled, rel=0.11)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("size", [0, 1, 3, 1000])
def test_a_shared_range_is_covered_once(size, n_threads):
    shards = [[] for _ in range(n_threads)]
    share_range(lambda thread, a, b: shards[thread].extend(range(a, b)), size, n_threads)
    assert list(itertools.chain(*shards)) == list(range(size))
    assert sum(map(bool, shards)) == min(size, n_threads)


def test_even_a_few_examples_can_be_given_up():
    done = []
    with stopping_when(lambda: bool(done)):
        share_range(lambda thread, first, last: done.extend(range(first, last)), 10, 1)
    assert done == [0]


def test_tasks_run_together_and_the_first_on_the_callers_thread():
    barrier, identities = threading.Barrier(3, timeout=PATIENCE), {}

    def task(thread):
        barrier.wait()
        identities[thread] = threading.get_ident()

    run_threads(task, 3)
    assert identities[0] == threading.get_ident()
    assert len(set(identities.values())) == 3


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_stops_every_thread_and_reaches_the_caller(failing, error):
    unstopped, before = [], set(threading.enumerate())

    def task(thread):
        if thread == failing:
            raise error
        for _ in range(100 * PATIENCE):
            stop_if_due()
            time.sleep(0.01)
        unstopped.append(thread)

    with pytest.raises(error):
        run_threads(task, 3)
    assert not unstopped
    assert set(threading.enumerate()) <= before


def test_threads_last_as_long_as_they_are_kept():
    before, used = set(threading.enumerate()), set()
    with threads.keeping_threads():
        for _ in range(50):
            run_threads(lambda thread: used.add(threading.current_thread()), 2)
            time.sleep(0.001)  # a thread says that it is idle just after its task has ended
        assert 2 <= len(used) < 10
        assert all(thread.is_alive() for thread in used)
    assert set(threading.enumerate()) <= before


def test_a_pipeline_prepares_the_next_call_while_it_runs_one():
    prepared, seen = [threading.Event() for _ in range(4)], []

    def calls():
        for k in range(3):
            prepared[k].set()
            yield lambda k=k: seen.append((k, prepared[k + 1].wait(PATIENCE)))
        prepared[3].set()

    threads.pipeline(calls())
    assert seen == [(0, True), (1, True), (2, True)]


@pytest.mark.parametrize("n_threads", [1, 3, 20])
def test_shared_items_come_back_in_order(n_threads):
    def task(k):
        time.sleep(0.002 * (k % 3))
        return -k

    assert threads.share_items(task, iter(range(9)), n_threads) == list(range(0, -9, -1))
