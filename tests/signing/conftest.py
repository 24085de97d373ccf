from contextlib import closing

import pytest

from tests.signing.verifying import Verifier


@pytest.fixture(scope="module")
def verifier():
    with closing(Verifier()) as made:
        yield made
