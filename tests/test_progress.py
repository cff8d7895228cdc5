import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlinalg
from fastlinalg.spatial.distance import cdist_grad, nearest, pdist

SLOW = {"metric": "minkowski", "p": 2.7}
CALLS = {
    "one loop": lambda x: pdist(x, **SLOW),
    "two passes": lambda x: cdist_grad(x, x, np.ones((len(x),) * 2), **SLOW)[0],
    "a batch": lambda x: nearest(np.broadcast_to(x[:100], (len(x), 100, 99)), **SLOW)[0],
}


def until_reported(call, callback, reports):
    """Make the call ever longer, so that no test depends on the machine's speed."""
    for rows in 200 * 2 ** np.arange(7):
        x = np.random.default_rng(0).random((rows, 99))
        reports.clear()
        with fastlinalg.progress(callback):
            result = call(x)
        if len(reports) > 2:
            return x, result
    pytest.fail("no call reported")


@pytest.mark.parametrize("name", CALLS)
def test_reports_count_up_to_the_total(name):
    reports = []

    def note(done, total):
        reports.append((done, total, threading.get_ident()))

    x, result = until_reported(CALLS[name], note, reports)
    done, totals, callers = zip(*reports, strict=True)
    assert list(done) == sorted(done)
    assert done[0] >= 0
    assert done[-2] < done[-1]
    assert set(totals) == {done[-1]}
    assert set(callers) == {threading.get_ident()}
    assert_array_equal(result, CALLS[name](x))
    assert len(reports) == len(done), "a call outside the block reported"


@pytest.mark.parametrize("name", CALLS)
def test_an_exception_stops_the_call(name):
    reports = []

    def stop(done, total):
        reports.append(done / total)
        raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"), fastlinalg.progress(stop):
        CALLS[name](np.random.default_rng(0).random((9000, 99)))
    assert len(reports) == 1
    assert reports[0] < 1
    assert pdist([[0], [2]]) == 2


def test_the_count_starts_anew_after_a_stopped_call():
    reports = []
    with fastlinalg.progress(lambda done, total: reports.append(done / total)):
        fastlinalg._progress.report(0.9)
        fastlinalg._progress.report(0.8)
        for _ in fastlinalg._progress.steps("ab", 2):
            fastlinalg._progress.report(0.5)
    assert reports[:3] == [0.9, 0.8, 0.25]


def test_the_default_is_a_bar(capsys):
    with fastlinalg.progress():
        fastlinalg._progress.report(0.5)
        fastlinalg._progress.report(1)
    assert "100%|" in capsys.readouterr().err


def test_bad_use(monkeypatch):
    with pytest.raises(TypeError, match="callback must be a function"), fastlinalg.progress(3):
        pass
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"), fastlinalg.progress():
        pass
