"""One headless Chromium, reused for every render."""

import queue
import threading
from concurrent.futures import Future

from playwright.sync_api import Browser, sync_playwright

TIMEOUT_S = 25
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DECLARED_STATUS = 'document.querySelector("meta[name=prerender-status-code]")?.content'


class Renderer:
    """Playwright's sync API is bound to the thread that starts it.

    Requests, re-checks and the worker's renders each come on other threads, so they queue for
    one that owns the browser. It starts at the first render, which is after any fork.
    """

    def __init__(self, chromium: str, site: str) -> None:
        self._chromium, self._site = chromium, site
        self._orders: queue.SimpleQueue[tuple[str, Future] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="chromium", daemon=True)
        self._starting = threading.Lock()

    def is_on_site(self, url: str) -> bool:
        return url.startswith(self._site + "/")

    def render(self, url: str) -> tuple[str, int]:
        """The page's HTML and status, once its scripts have run."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        result: Future[tuple[str, int]] = Future()
        self._orders.put((url, result))
        try:
            return result.result(2 * TIMEOUT_S)
        finally:
            result.cancel()

    def close(self) -> None:
        if self._thread.is_alive():
            self._orders.put(None)
            self._thread.join(TIMEOUT_S)

    def _serve(self) -> None:
        with sync_playwright() as playwright:
            browser = None
            for url, result in iter(self._orders.get, None):
                if not result.set_running_or_notify_cancel():
                    continue
                try:
                    if browser is None or not browser.is_connected():
                        browser = playwright.chromium.launch(
                            executable_path=self._chromium, args=FLAGS
                        )
                    result.set_result(self._visit(browser, url))
                except Exception as error:
                    result.set_exception(error)

    def _visit(self, browser: Browser, url: str) -> tuple[str, int]:
        # A context of its own, so that no cookie or cached response reaches the next render.
        with browser.new_context() as context:
            context.set_default_timeout(TIMEOUT_S * 1000)
            context.route(lambda asked: not self.is_on_site(asked), lambda route: route.abort())
            page = context.new_page()
            response = page.goto(url)
            if response.status != 200:
                return page.content(), response.status
            page.wait_for_function("window.prerenderReady")
            return page.content(), int(page.evaluate(DECLARED_STATUS) or 200)
