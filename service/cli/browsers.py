"""Decides whether a command needs a browser, and which."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opverify.errors import InvalidCase
from opverify.service.browser.ort_build import OnnxRuntimeWebSpec
from opverify.service.browser.page import Page
from opverify.service.candidates.folder import FolderSpec
from opverify.service.candidates.javascript import JavaScriptSpec
from opverify.service.candidates.local import LocalSpec
from opverify.service.settings import Settings
from opverify.types.candidate import BuiltInSpec
from opverify.types.device import BASELINE_SUFFIX

_HEADLESS, _LINK = "chromium", "link"


def names_a_browser(device: str | None) -> bool:
    return (device or "").lower().removesuffix(BASELINE_SUFFIX) in (_HEADLESS, _LINK)


def is_wgsl(spec: LocalSpec) -> bool:
    return isinstance(spec, BuiltInSpec | FolderSpec)


@contextmanager
def open_page(specs: Sequence[LocalSpec], settings: Settings, device_flag: str | None) -> Iterator[Page | None]:
    """None if no browser is needed. A --device on which the candidates would not really run is refused."""
    scripts = [each for each in specs if isinstance(each, OnnxRuntimeWebSpec | JavaScriptSpec)]
    if scripts and device_flag and device_flag.lower() not in (_HEADLESS, _LINK):
        raise InvalidCase("--device", f"{scripts[0].kind} opens its own device in a browser: write chromium or link")
    if names_a_browser(device_flag) and not (scripts or any(map(is_wgsl, specs))):
        raise InvalidCase("--device", f"{specs[0].kind} does not run in a browser; WGSL, onnxruntime-web and js: do")
    if not (scripts or (names_a_browser(settings.device) and any(map(is_wgsl, specs)))):
        yield None
        return
    page = _new_page(settings)
    try:
        yield page
    except BaseException:
        page.close(is_done=False)
        raise
    page.close()


def _new_page(settings: Settings) -> Page:
    # Imported here, so that a command loads only what its own browser needs.
    if (settings.device or "").lower().removesuffix(BASELINE_SUFFIX) == _LINK:
        from opverify.service.browser.link import LinkedPage

        return LinkedPage(settings)
    from opverify.service.browser.headless import HeadlessPage

    return HeadlessPage(settings)
