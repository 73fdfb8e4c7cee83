from contextlib import ExitStack, closing

import pytest

from paynopay_engine.worker.embedded import Embedded
from tests.bank import told_the_chance
from tests.console.browsing import Tab, serving
from tests.console.desk import POLICY, Desk


@pytest.fixture(scope="session")
def reviewing_bundle(tmp_path_factory):
    return told_the_chance(tmp_path_factory.mktemp("bundle"), POLICY)


@pytest.fixture
def open_desk(tmp_path, reviewing_bundle):
    """Desks share one worker and log, unless given their own."""
    shared, desks = Embedded(reviewing_bundle, partitions=2), []

    def open_one(folder="console", embedded=shared, **options):
        desks.append(Desk(tmp_path / folder, embedded, **options))
        return desks[-1]

    yield open_one
    for each in desks:
        each.index.close()


@pytest.fixture
def desk(open_desk):
    return open_desk()


@pytest.fixture
def officer(desk):
    return desk.browser("officer-1")


@pytest.fixture
def open_tab(chromium):
    """`open_tab(url, name)` signs in, in a browser of that person's own."""
    with ExitStack() as held:

        def open_one(url, name="officer-1", **options):
            tab = Tab(held.enter_context(closing(chromium.new_context(**options))), url)
            return tab.sign_in(name) if name else tab

        yield open_one


@pytest.fixture
def served(desk):
    with serving(desk.app) as url:
        yield url


@pytest.fixture
def tab(open_tab, served):
    return open_tab(served)
