"""The page's main path in Debian's Firefox, driven through its Marionette port. Playwright needs a newer build."""

import json
import shutil
import socket
import subprocess
import zipfile

import pytest

from tests.galleries import pictures_in, wait_for
from tests.serving.browsing import *  # noqa: F403

FIREFOX = shutil.which("firefox-esr")
pytestmark = pytest.mark.skipif(not FIREFOX, reason="needs firefox-esr on the PATH")


class Marionette:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", timeouts={"implicit": 60_000})

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def find(self, selector):
        """Waits for it."""
        [id] = self.send("FindElement", using="css selector", value=selector).values()
        return id

    def click(self, selector):
        self.send("ElementClick", id=self.find(selector))

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"const $ = (s) => document.querySelector(s); return {expression}")

    def _receive(self):
        digits = b""
        while (byte := self._stream.read(1)).isdigit():
            digits += byte
        return json.loads(self._stream.read(int(digits)))


@pytest.fixture
def firefox(tmp_path):
    preferences = {
        "marionette.port": 0,
        "network.dns.disabled": True,  # so that it reaches no other host
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{n}", {json.dumps(v)});\n' for n, v in preferences.items()))
    with subprocess.Popen([FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]) as process:
        try:
            port_file = profile / "MarionetteActivePort"
            port = int(wait_for(lambda: port_file.exists() and port_file.read_text()))
            with socket.create_connection(("127.0.0.1", port), timeout=120) as link, link.makefile("rwb") as stream:
                yield Marionette(stream)
        finally:
            process.terminate()


def test_from_the_people_and_a_scene_to_a_played_match_and_a_case(firefox, server, scenes, detecting, tmp_path):
    firefox.send("Navigate", url=str(server.base_url))
    firefox.click("#people .open")
    firefox.find("#person .route li")
    detecting([scenes.boxes[3][2]])
    firefox.send("ElementSendKeys", id=firefox.find("#file"), text=str(pictures_in(scenes.path)[3]))
    firefox.click("#found button")
    firefox.find("#results[aria-busy=false] .match")
    assert firefox.evaluate("$('.match .when').textContent").endswith(
        ("08:30:59 to 08:31:01 ", "09:00:01 to 09:00:03 ")
    )

    firefox.click(".match .open")
    firefox.click("#play")
    wait_for(lambda: firefox.evaluate("$('#viewer video').currentTime"))
    assert firefox.evaluate("$('#viewer video').videoWidth") == 480
    firefox.click("#viewer form button")
    firefox.click("[aria-label='Confirm match 1']")
    firefox.send("Refresh")
    firefox.click("#hand-over:not([hidden])")
    firefox.click("#download-case")
    wait_for(lambda: zipfile.is_zipfile(tmp_path / "case.zip"))
    with zipfile.ZipFile(tmp_path / "case.zip") as case:
        assert sorted(name.rpartition(".")[2] for name in case.namelist()) == ["csv", "html", "mp4"]
    assert firefox.evaluate("$('#error').hidden")
