"""Headless Chromium, watched for errors and for requests."""

import shutil
from contextlib import contextmanager

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET]
        yield playwright.chromium.launch(executable_path=find_chromium(), args=flags)


@contextmanager
def opened(browser, path, width=1200, **options):
    """With every chart drawn. It must log nothing, open no dialog and ask for nothing."""
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url == path.as_uri() or trouble.append(asked.url))
    try:
        page.goto(path.as_uri())
        page.wait_for_function("() => document.body.dataset.ready")
        yield page
    finally:
        page.close()
        assert trouble == []
