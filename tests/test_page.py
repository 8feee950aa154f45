"""The page, through its real server and a real browser."""

import dataclasses
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import COLOURS, NCG, ncg, paint
from ncg_sdk import Graph, Model
from ncg_sdk.page import PageServer, api

NAVY, GREEN = paint(COLOURS["Cool/Blue/navy"], seed=99), paint(COLOURS["Cool/green"], seed=99)
JSON, BYTES = {"Content-Type": "application/json"}, {"Content-Type": "application/octet-stream"}

expect.set_options(timeout=30_000)


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(colour_model):
    with running(PageServer(colour_model)) as server:
        yield server


@pytest.fixture
def encoded(colour_model, monkeypatch):
    """Each image that the model has been given to encode."""
    images, predict = [], colour_model.predict
    monkeypatch.setattr(colour_model, "predict", lambda image, **more: images.append(image) or predict(image, **more))
    return images


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab whose test fails on a script error or a breach of the security policy."""
    problems = []
    with closing(browser.new_page(reduced_motion="reduce")) as page:
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield page
    assert not problems


def send(url, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def choose(page, photo, name="photo.jpg"):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": photo})


def begin(page, server, answer="navy", name="photo.jpg"):
    page.goto(server.url)
    choose(page, NAVY, name)
    expect(page.locator("#answer")).to_have_text(answer)


def card(page, name):
    return page.locator("#drawing").get_by_role("button", name=re.compile(f"^{name},"))


def tell(page, name, verdict):
    card(page, name).click()
    page.get_by_role("dialog").get_by_role("button", name=verdict).click()


def test_click_a_concept_then_undo_with_one_encoding_and_no_other_host(page, server, encoded):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    begin(page, server)
    expect(page.locator("#small-print")).to_contain_text("calibrated")
    tell(page, "Cool", "False")
    expect(page.locator("#facts button")).to_have_text(["Cool false"])
    expect(page.locator("#answer")).to_have_text(re.compile("crimson|scarlet|yellow"))
    expect(page.locator("#warnings")).to_contain_text("speaks strongly against Cool=0")
    expect(page.locator("#remarks")).to_contain_text("The photo alone says navy")
    expect(page.locator(".links .cut")).to_have_count(1)

    tell(page, "Cool", "Unset")
    expect(page.locator("#answer")).to_have_text("navy")
    page.click("#undo")
    expect(page.locator("#facts button")).to_have_text(["Cool false"])
    page.click("#clear")
    expect(page.locator("#facts button")).to_have_count(0)
    assert encoded == [NAVY]
    assert all(url.startswith((server.url, "data:")) for url in requests)


def test_search_and_intervene_by_keyboard_alone(page, server):
    begin(page, server)
    page.keyboard.type("/yelow")
    expect(page.get_by_role("option").first).to_have_text("yellowunder Warm")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="True")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_have_text("yellow")
    expect(card(page, "yellow")).to_be_focused()

    page.keyboard.press("Space")
    expect(page.get_by_role("dialog")).to_contain_text("fixed at+5.00")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+z")
    expect(page.locator("#answer")).to_have_text("navy")
    expect(page.locator("#drawing .card:focus")).to_have_count(1)


@pytest.mark.parametrize(("key", "words"), [("y", "90% sure"), ("n", "10% sure"), ("s", "not sure")])
def test_answer_the_suggested_question(page, colour_model, key, words):
    options = {"reliability": 0.9, "confidence": 1, "askable": colour_model.graph.labels}
    expected = colour_model.predict(NAVY, {"Cool": 0}, **options)
    with running(PageServer(colour_model, **options)) as server:
        begin(page, server)
        tell(page, "Cool", "False")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.locator("#question")).to_have_text(f"Is it {expected.questions[0].name}?")
        expect(page.locator("#remarks")).to_contain_text(f"Safe answer: {expected.backed_off.name}")
        page.keyboard.press(key)
        expect(page.locator("#facts button")).to_have_text(["Cool false", f"{expected.questions[0].name} {words}"])


def test_effects_are_measured_on_request_and_lead_to_the_runner_up(page, server, colour_model, encoded):
    page.goto(server.url)
    with page.expect_response("**/api/reason") as first:
        choose(page, GREEN)
    assert first.value.json()["effects"] is None
    tell(page, "Cool", "True")
    page.get_by_text("Which concepts made it say that?").click()
    page.select_option("#effects-label", label="navy")
    expect(page.locator("#causes button").first).to_contain_text("Blue")
    assert encoded == [GREEN]

    effects = colour_model.predict(GREEN, do={"Cool": 1}, effects_on="navy").effects
    expect(page.locator("#causes b")).to_have_text([f"{cause.effect:+z.3f}" for cause in effects.concepts])
    expect(page.locator("#runner-up p")).to_have_text(effects.runner_up.reason)
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#answer")).to_have_text(effects.runner_up.name)
    expect(page.locator("#facts button")).to_have_text(["Cool true", "Blue true"])
    page.locator("#causes button").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Unset").click()
    expect(page.locator("#answer")).to_have_text("green")
    expect(page.locator("#causes button").first).to_be_focused()


def test_drop_and_paste(page, server):
    page.goto(server.url)
    deliver = """([kind, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], `${kind}.jpg`));
        const init = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
        document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, init));
    }"""
    for kind, photo, answer in [("drop", NAVY, "navy"), ("paste", GREEN, "green")]:
        page.evaluate(deliver, [kind, list(photo)])
        expect(page.locator("#answer")).to_have_text(answer)
        expect(page.locator("#file-name")).to_have_text(f"{kind}.jpg")


def test_errors_appear_in_place_and_change_nothing(page, colour_model, monkeypatch):
    monkeypatch.setattr(api, "MAX_UPLOAD_BYTES", 2**20)
    with running(PageServer(colour_model)) as server:
        begin(page, server)
        tell(page, "navy", "True")
        tell(page, "Blue", "False")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("No label agrees with navy=1, Blue=0")
        page.keyboard.press("Escape")
        choose(page, b"<html>", "notes.jpg")
        expect(page.locator("#error")).to_contain_text("notes.jpg: Cannot read the image: it is not an image")
        choose(page, bytes(2**20 + 1))
        expect(page.locator("#error")).to_contain_text("over 1 MiB")
    page.route("**/api/*", lambda route: route.abort())
    page.click("#undo")
    expect(page.locator("#error")).to_contain_text("Cannot reach the server")
    expect(page.locator("#facts button")).to_have_text(["navy true"])


def test_a_forgotten_photo_is_sent_again_unnoticed(page, colour_model, encoded, monkeypatch):
    monkeypatch.setattr(api, "REMEMBERED_PHOTOS", 1)
    with running(PageServer(colour_model)) as server:
        begin(page, server)
        send(server.url, "/api/look", GREEN, BYTES)
        tell(page, "navy", "True")
        expect(page.locator("#facts button")).to_have_text(["navy true"])
    assert encoded == [NAVY, GREEN, NAVY]


def test_hostile_names_stay_text_and_fit_a_phone(page, colour_model):
    name, graph = "<img src=x onerror=alert(1)></title>" + "W" * 200, colour_model.graph
    graph = Graph([msgspec.structs.replace(concept, name=name) for concept in graph.concepts], graph.labels)
    page.set_viewport_size({"width": 360, "height": 700})
    with Model(dataclasses.replace(colour_model.bundle, graph=graph), colour_model.runtime) as model:
        model.familiarity = lambda features, probabilities: 0.0
        with running(PageServer(model)) as server:
            begin(page, server, answer=name, name=name)
            expect(page.locator("#warnings")).to_contain_text("unfamiliar")
            page.locator("#labels button").first.click()
            page.get_by_role("button", name="False").click()
            expect(page.locator("#facts button")).to_have_text([f"{name} false"])
            page.locator("#effects summary").click()
            expect(page.locator("#causes button").first).to_contain_text(name)
            page.fill("#search", "<img")
            expect(page.get_by_role("option").first).to_contain_text(name)
    expect(page.locator("#file-name")).to_have_text(name)
    expect(page.locator("img[src=x]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".card").first.bounding_box()["width"] > 120


def test_another_site_cannot_call_it(page, server, encoded):
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)  # Any page will do, so long as it has another origin.

    calls = """async ([url, bytes]) => {
        const headers = { "Content-Type": "application/octet-stream" };
        const post = (mode) => fetch(url, { method: "POST", mode, headers, body: new Uint8Array(bytes) });
        return (await Promise.allSettled(["cors", "no-cors"].map(post))).map(({ status }) => status);
    }"""
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Elsewhere)) as other:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(calls, [f"{server.url}api/look", list(NAVY)]) == ["rejected", "rejected"]
    assert encoded == []


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/", None, {"Host": "localhost:9000"}, 200),
        ("/", None, {"Host": "localhost.example"}, 403),
        ("/api/about", b"", JSON | {"Origin": "https://other.example"}, 403),
        ("/api/about", b"", JSON | {"Origin": "null"}, 403),
        ("/api/look", b"", {"Content-Type": "text/plain"}, 415),
        ("/api/look", b"", BYTES | {"Content-Length": str(api.MAX_UPLOAD_BYTES + 1)}, 413),
        ("/api/look", b"", BYTES | {"Content-Length": "-1"}, 411),
        ("/api/reason", b'{"photo": 1}', JSON, 400),
        ("/api/reason", b'{"photo": "", "facts": [], "width": 500}', JSON, 410),
        ("/../server.py", None, {}, 404),
    ],
)
def test_requests_are_checked(server, path, body, headers, status):
    code, text, reply_headers = send(server.url, path, body, headers)
    assert code == status
    assert status == 200 or json.loads(text)["error"]
    assert "frame-ancestors 'none'" in reply_headers["Content-Security-Policy"]


def test_connections_beyond_the_limit_are_dropped(colour_model, monkeypatch):
    monkeypatch.setattr("ncg_sdk.page.server.MAX_CONNECTIONS", 1)
    with (
        running(PageServer(colour_model)) as server,
        socket.create_connection(server.server_address),
        pytest.raises(ConnectionError),
    ):
        send(server.url, "/")


def test_the_command_serves_on_loopback_until_interrupted(colour_bundle):
    # A test run in the background would otherwise pass on its deafness to Ctrl-C.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([NCG, "ui", "--bundle", colour_bundle, "--port", "0"], stdout=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, previous)
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline().decode())[0]
            assert "Choose a photo" in send(url, "/")[1]
            second = ncg("ui", "--bundle", colour_bundle, "--port", urlsplit(url).port)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "--port" in second.stderr
