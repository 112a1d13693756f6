import pytest_asyncio

from tests.lsp.editor import started


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_editor(tmp_path_factory):
    """One server for most tests, as starting it takes longer than any of them."""
    async with started(tmp_path_factory.mktemp("root")) as editor:
        yield editor


@pytest_asyncio.fixture(loop_scope="session")
async def editor(shared_editor):
    yield shared_editor
    for uri in list(shared_editor.texts):
        shared_editor.close(uri)
    told, shared_editor.client.messages = shared_editor.client.messages, []
    assert not told, "a test takes the messages that it expects"
