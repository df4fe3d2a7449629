import threading

import pytest

from uda import cores


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS")


def test_every_core_works_and_no_more_and_the_order_is_kept(three_cores):
    together, threads = threading.Barrier(3, timeout=20), set()

    def work(item):
        threads.add(threading.get_ident())
        if item < 3:
            together.wait()
        return item, cores.available_cores()

    assert list(cores.ordered_map(work, range(50))) == [(item, 1) for item in range(50)]
    assert len(threads) == cores.available_cores() == 3


def test_a_fault_comes_in_its_turn_and_stops_the_rest(three_cores):
    begun, results = [], []
    with pytest.raises(ZeroDivisionError):
        results += cores.ordered_map(lambda item: begun.append(item) or 1 // (item - 4), range(500))
    assert len(results) == 4
    assert len(begun) < 20


def test_the_limits_of_openmp_and_torchrun_are_kept(three_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert cores.available_cores() == 2
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    assert cores.available_cores() == 1
