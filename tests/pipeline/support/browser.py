"""Real browsers: Chromium, driven by Playwright, and Firefox, by Mozilla's Marionette."""

from contextlib import contextmanager

import pytest

from support import free_port, require

# Marionette turns off most of what Firefox does in the background. With no names to look up, the rest reaches no one.
_ON_ITS_OWN = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "gfx.webrender.software": True,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def chromium():
    program = require("chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextmanager
def watched_page(browser, width=1200):
    """A page in a new session. A script error, a blocked script or style, or markup that ran fails the test."""
    context = browser.new_context(viewport={"width": width, "height": 800})
    context.set_default_timeout(90_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    try:
        yield page
        assert (faults, page.evaluate("window.ran")) == ([], None)
    finally:
        context.close()


@contextmanager
def firefox(folder):
    """A headless Firefox with a new profile in `folder`. Looking for an element waits until there is one."""
    program = require("firefox-esr")
    from marionette_driver.marionette import Marionette

    options = {"headless": True, "workspace": str(folder), "gecko_log": str(folder / "gecko.log"), "prefs": _ON_ITS_OWN}
    client = Marionette(bin=program, app="fxdesktop", port=free_port(), startup_timeout=300, **options)
    try:
        client.start_session()
        client.timeout.implicit = 180
        client.set_window_rect(width=1280, height=900)
        yield client
    finally:
        client.cleanup()
