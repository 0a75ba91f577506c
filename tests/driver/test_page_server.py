import http.client
import json
import re
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Content
from jitcost.harness.sites import Folder
from jitcost.harness.web_page import WebPage
from jitcost.workloads.base_path import base_path


@pytest.fixture
def page(tmp_path):
    (tmp_path / "suite").mkdir()
    for name in ("private.txt", "suite/test.js", "suite/.env"):
        (tmp_path / name).write_text("content")
    (tmp_path / "suite/link").symlink_to(tmp_path / "private.txt")
    for hidden in (".git/config", "node_modules/.pnpm/lib@1/index.js"):
        (tmp_path / "suite" / hidden).parent.mkdir(parents=True)
        (tmp_path / "suite" / hidden).write_text("content")
    for name, target in {
        "plain": ".env",
        "history": ".git",
        "node_modules/lib": ".pnpm/lib@1",
    }.items():
        (tmp_path / "suite" / name).symlink_to(target)
    page = WebPage(None, 5, Content(site=Folder(tmp_path / "suite")))
    yield page
    page.close()


def ask(page, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(page.url).netloc, timeout=5)
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_it_serves_the_workloads_files_on_loopback(page):
    assert urlsplit(page.url).hostname.startswith("127.")
    assert ask(page, f"/{page.secret}/test.js") == (200, b"content")
    assert ask(page, f"/{page.secret}/node_modules/lib/index.js") == (200, b"content")


@pytest.mark.parametrize(
    "name",
    [
        "../private.txt",
        "%2e%2e/private.txt",
        "link",
        ".env",
        "plain",
        "history/config",
        "%00",
        "/{folder}/private.txt",
    ],
)
def test_it_serves_nothing_else(page, tmp_path, name):
    assert ask(page, f"/{page.secret}/{name.format(folder=tmp_path)}")[0] == 404


def test_it_takes_results_only_from_its_own_launch(page):
    page.send("ping")
    assert ask(page, "/test.js")[0] == ask(page, f"/{'0' * 32}/next", '{"result": 1}')[0] == 404
    assert page.replies.empty()
    assert json.loads(ask(page, f"/{page.secret}/next", '{"result": 2}')[1]) == {"op": "ping"}
    assert page.receive() == 2


@pytest.mark.parametrize(
    ("html", "base"),
    [
        ('<script src="/assets/app.js"></script>', ""),
        ('<script src="assets/app.js"></script><a href="/other/index.html"></a>', ""),
        ('<script src="/demo/assets/app.js?v=1"></script><link href="/favicon.ico">', "demo/"),
        ('<link href="/my%20site/v2/assets/app.js">', "my site/v2/"),
        ('<base href="/demo/"><script src="assets/app.js"></script>', "demo/"),
        (
            '<script src="/demo/assets/gone.js"></script>'
            '<script src="//cdn/assets/app.js"></script>',
            "",
        ),
    ],
)
def test_the_path_that_a_page_was_built_for_is_found(tmp_path, html, base):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/app.js").touch()
    (tmp_path / "index.html").write_text(html)
    assert base_path(tmp_path / "index.html") == base


def test_a_page_stands_at_its_own_path_for_whoever_has_its_cookie(tmp_path):
    (tmp_path / "a.html").write_text(
        "<!doctype html>\n<!-- <head> -->\n<html><head><title>x</title>"
    )
    with closing(WebPage(None, 5, Content(site=Folder(tmp_path), entry="a.html"))) as page:
        assert ask(page, f"/{page.secret}/")[0] == 302
        assert ask(page, "/a.html")[0] == 404
        with pytest.raises(LaunchFailure, match="rejected the cookie"):
            page.receive()
        lines = ask(page, "/a.html", Cookie=f"jitcost={page.secret}")[1].decode().splitlines()
    assert re.fullmatch(r"<html><head>(<script src=.*?></script>){2}<title>x</title>", lines[2])
