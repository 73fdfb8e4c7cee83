from functools import partial

import pytest

from tests.engine.admin.commands import invoke


@pytest.fixture
def command(bank):
    return partial(invoke, bank)
