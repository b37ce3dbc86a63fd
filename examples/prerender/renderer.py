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
# nginx.conf knows the browser by the last word, and always gives it the app.
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome Prerender"
DECLARED_STATUS = 'document.querySelector("meta[name=prerender-status-code]")?.content'

Rendered = tuple[str, int, dict[str, str]]  # HTML, status and headers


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

    def render(self, url: str) -> Rendered:
        """The page, once its scripts have run."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        result: Future[Rendered] = Future()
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

    def _visit(self, browser: Browser, url: str) -> Rendered:
        # A context of its own, so that no cookie or cached response reaches the next render.
        with browser.new_context(user_agent=USER_AGENT) as context:
            context.set_default_timeout(TIMEOUT_S * 1000)
            context.route(lambda asked: not self._may_load(asked), lambda route: route.abort())
            # The browser would follow a redirect, and give the crawler another page's status.
            shell = context.request.get(url, max_redirects=0)
            if shell.status != 200:
                moved = {name: to for name, to in shell.headers.items() if name == "location"}
                return shell.text(), shell.status, moved
            page = context.new_page()
            page.route(lambda _: True, lambda route: route.fulfill(response=shell), times=1)
            page.goto(url)
            page.wait_for_function("window.prerenderReady")
            return page.content(), int(page.evaluate(DECLARED_STATUS) or 200), {}

    def _may_load(self, url: str) -> bool:
        """Add any other host that your app needs, such as that of its API."""
        return url.startswith(self._site + "/")
