import doctest

import pytest

from fastlinalg import linalg


@pytest.mark.parametrize("name", [name for name in linalg.__all__ if name.islower()])
def test_examples(name):
    (test,) = doctest.DocTestFinder().find(getattr(linalg, name), globs={})
    result = doctest.DocTestRunner().run(test)
    assert result.attempted
    assert not result.failed
