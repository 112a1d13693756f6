"""Cancellation, bad input, and the server's start and end."""

import asyncio
import json
import subprocess
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcRequestCancelled

from mathflow import limits
from tests.lsp.editor import EVERYTHING, MODEL, SCRIPT

pytestmark = pytest.mark.asyncio(loop_scope="session")

TF = "import tensorflow as tf\nx = tf.zeros([2, 2])\n"
# It ends in an error, and takes seconds to get there.
SLOW = TF + "x = tf.matmul(x, x) + tf.tanh(x)\n" * 20_000 + "x @ tf.zeros([3, 3])\n"
ODD_TEXTS = {
    "empty": "",
    "null": TF + "\0",
    "surrogate": TF + "'\ud800'; y = x",
    "brackets": TF + "y = " + "(" * 5_000,
    "long sum": TF + "y = x" + " + x" * 2_000,
    "too long a sum": TF + "y = x" + " + x" * 50_000,
    "recursion": TF + "def f(x):\n    return f(x)\ny = f(x)",
    "cookie": "# coding: nonsense\n" + TF,
    "line ends": TF.replace("\n", "\r") + "\\",
}


async def test_a_new_edit_cancels_the_check_and_the_requests_before_it(editor, tmp_path):
    uri = editor.open(tmp_path / "slow.py", SLOW)
    asked = asyncio.ensure_future(editor.lenses(uri))
    await asyncio.sleep(0.05)
    first = editor.client.protocol.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    editor.rewrite(uri, TF)
    with pytest.raises(JsonRpcRequestCancelled):
        await asked
    published = await asyncio.wrap_future(first)
    assert (published.version, list(published.diagnostics)) == (editor.version, [])


async def test_a_command_that_an_edit_overtakes_changes_nothing_and_says_so(editor, tmp_path):
    uri = editor.open(tmp_path / "slow.py", SLOW)
    command = types.Command("", "mathflow.annotate", arguments=[uri])
    asked = asyncio.ensure_future(editor.run(command))
    await asyncio.sleep(0.05)
    editor.rewrite(uri, TF)
    await asked
    assert "the text changed" in editor.client.messages.pop().message
    assert editor.texts[uri] == TF


async def test_the_editor_can_cancel_a_request(editor, tmp_path):
    document = types.TextDocumentIdentifier(editor.open(tmp_path / "slow.py", SLOW))
    params = types.InlayHintParams(document, EVERYTHING)
    asked = editor.client.protocol.send_request(types.TEXT_DOCUMENT_INLAY_HINT, params, msg_id=7)
    editor.client.cancel_request(types.CancelParams(7))
    with pytest.raises(JsonRpcRequestCancelled):
        await asyncio.wrap_future(asked)


async def test_typing_a_file_letter_by_letter_ends_as_opening_it_does(editor, tmp_path):
    text = SCRIPT.replace("sparse_", "")
    uri = editor.open(tmp_path / "typed.py", "¶")
    for count, letter in enumerate(text):
        editor.replace(uri, "¶", letter + "¶")
        if count % 7 == 0:
            await editor.hinted(uri)
    editor.replace(uri, "¶", "")
    whole = editor.open(tmp_path / "whole.py", text)
    assert await editor.hinted(uri) == await editor.hinted(whole) != []
    (typed,), (opened,) = await editor.diagnostics(uri), await editor.diagnostics(whole)
    assert (typed.range, typed.message) == (opened.range, opened.message)


async def test_every_place_can_be_asked_about(editor, tmp_path):
    document = types.TextDocumentIdentifier(editor.open(tmp_path / "net.py", MODEL))
    places = [types.Position(line, column) for line in range(6, 14) for column in range(0, 60, 3)]
    asked = (
        editor.client.text_document_hover_async(types.HoverParams(document, p)) for p in places
    )
    for place, found in zip(places, await asyncio.gather(*asked), strict=True):
        assert not found or found.range.start <= place <= found.range.end


@pytest.mark.parametrize("name", ODD_TEXTS)
async def test_odd_text_gets_ordinary_answers(editor, tmp_path, name):
    uri = editor.open(tmp_path / "odd.py", ODD_TEXTS[name])
    found = await editor.diagnostics(uri)
    assert {d.code for d in found} <= {"syntax"}
    document = types.TextDocumentIdentifier(uri)
    await editor.client.text_document_inlay_hint_async(types.InlayHintParams(document, EVERYTHING))
    await editor.client.text_document_hover_async(types.HoverParams(document, types.Position(2, 4)))
    editor.rewrite(uri, TF + "x @ tf.zeros([3, 3])")
    assert [d.code for d in await editor.diagnostics(uri)] == ["tensor-shape"]


async def test_a_buffer_past_the_limit_is_refused(editor, tmp_path):
    uri = editor.open(tmp_path / "big.py", TF + "#" * limits.FILE_BYTES)
    (found,) = await editor.diagnostics(uri)
    assert "limit" in found.message


async def test_messages_that_make_no_sense_stop_nothing(editor, tmp_path):
    unopened = (tmp_path / "unopened.py").as_uri()
    editor.rewrite(unopened, TF)
    editor.close(unopened)
    assert await editor.lenses(unopened) == ()
    assert await editor.diagnostics(editor.open(f"{tmp_path.as_uri()}/a%00.py", TF)) == []
    with pytest.raises(JsonRpcException):
        await editor.run(types.Command("", "mathflow.showSource", arguments=[1]))
    uri = editor.open(tmp_path / "net.py", TF)
    far = types.Range(types.Position(99, 99), types.Position(50, 0))
    changes = [types.TextDocumentContentChangePartial(far, "x @ tf.zeros([3, 3])")]
    document = types.VersionedTextDocumentIdentifier(1, uri)
    editor.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))
    assert [d.code for d in await editor.diagnostics(uri)] == ["tensor-shape"]


def framed(body):
    body = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", **body}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


async def test_it_outlives_garbage_imports_no_tensorflow_and_ends_with_its_input():
    start = {"id": 1, "method": "initialize", "params": {"capabilities": {}}}
    opening = {"method": "textDocument/didOpen", "params": {"textDocument": 3}}
    messages = [b"{", b"\xff\xfe", b"[]", opening, start]
    command = [sys.executable, "-X", "importtime", "-m", "mathflow", "lsp"]
    done = subprocess.run(command, input=b"".join(map(framed, messages)), capture_output=True)
    assert b"inlayHintProvider" in done.stdout and done.returncode == 1
    assert b" pygls\n" in done.stderr and b" tensorflow\n" not in done.stderr


async def test_other_commands_do_not_import_pygls(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-X", "importtime", "-m", "mathflow", "check", tmp_path]
    imported = subprocess.run(command, capture_output=True, check=True).stderr
    assert b"mathflow.check" in imported and b"pygls" not in imported
