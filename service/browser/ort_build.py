"""Finds the files of one build of onnxruntime-web, from npm or in a folder."""

import json
import re
from pathlib import Path
from typing import Literal, Self, cast, get_args

from opverify.errors import InvalidCase, RuntimeUnavailable, quote, unknown
from opverify.service import npm
from opverify.service.browser.messages import Library
from opverify.types.base import Strict

PACKAGE = "onnxruntime-web"
DEFAULT_VERSION = "1.31.1"
Backend = Literal["webgpu", "jsep", "wasm"]
_BACKENDS = get_args(Backend)
_SCRIPTS: dict[Backend | None, tuple[str, ...]] = {
    None: ("ort.webgpu",),
    "webgpu": ("ort.webgpu",),
    "jsep": ("ort.all", "ort.webgpu"),
    "wasm": ("ort.wasm",),
}
_LOADER = re.compile(rb"ort-wasm-simd-threaded(\.\w+)?\.mjs")
_VERSION_IN_BANNER = re.compile(rb"ONNX Runtime Web v([\w.+-]+)")
_TAG = re.compile(r"[A-Za-z][\w-]*")


class OnnxRuntimeWebSpec(Strict):
    kind: Literal["onnxruntime-web"] = "onnxruntime-web"
    source: str = DEFAULT_VERSION
    """A version, one of npm's tags, or a folder."""
    backend: Backend | None = None
    """By default the one that an application gets from `onnxruntime-web/webgpu`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """onnxruntime-web[@SOURCE][:BACKEND]. A Windows path has a colon too, but never before a bare word."""
        parts = re.fullmatch(rf"{PACKAGE}(?:@(.+?))?(?::(\w*))?", text)
        if parts is None:
            raise InvalidCase("--with", f"write {PACKAGE}[@VERSION][:BACKEND], not {quote(text)}")
        if parts[2] not in (None, *_BACKENDS):
            raise InvalidCase("--with", unknown("backend", parts[2], _BACKENDS))
        return cls(source=parts[1] or DEFAULT_VERSION, backend=cast(Backend | None, parts[2]))


def find_build(spec: OnnxRuntimeWebSpec) -> Library:
    """Raises RuntimeUnavailable if there is no such build, or it lacks the backend."""
    own_folder = Path(spec.source).expanduser()
    is_own = own_folder.name != spec.source or spec.source == ".." or (own_folder / "package.json").is_file()
    package = own_folder if is_own else npm.install(PACKAGE, _exact_version(spec.source))
    folder = package / "dist" if (package / "dist").is_dir() else package
    names = [f"{stem}.min.mjs" for stem in _SCRIPTS[spec.backend]]
    scripts = [folder / name for name in names if (folder / name).is_file()]
    if not scripts:
        raise RuntimeUnavailable(f"{folder} has no {names[0]}; {PACKAGE} has one from version 1.19 on")
    for file in scripts:
        script = file.read_bytes()
        loader = _loader_of(script, folder)
        backend = _backend_of(loader, spec.backend)
        if spec.backend in (None, backend):
            version = found[1].decode() if (found := _VERSION_IN_BANNER.search(script)) else "of unknown version"
            return Library(
                kind="onnxruntime",
                name=f"{PACKAGE} {version} {backend}" + (f" from {package.resolve().name}" if is_own else ""),
                files={
                    "script": script,
                    "loader": loader.read_bytes(),
                    "wasm": loader.with_suffix(".wasm").read_bytes(),
                },
                settings={"backend": backend},
                needs_gpu=backend != "wasm",
            )
    raise RuntimeUnavailable(f"{PACKAGE}@{spec.source} has no backend {spec.backend}; its WebGPU backend is {backend}")


def _exact_version(version_or_tag: str) -> str:
    if not _TAG.fullmatch(version_or_tag):
        return version_or_tag
    tags: dict[str, str] = json.loads(npm.run_npm("view", PACKAGE, "dist-tags", "--json"))
    if version_or_tag not in tags:
        raise RuntimeUnavailable(f"{unknown(f'tag of {PACKAGE}', version_or_tag, tags)}. A folder is written ./NAME")
    return tags[version_or_tag]


def _loader_of(script: bytes, folder: Path) -> Path:
    """A script names the module that loads its WebAssembly."""
    names = {found[0].decode() for found in _LOADER.finditer(script)}
    if len(names) != 1:
        raise RuntimeUnavailable(f"the scripts in {folder} do not say which WebAssembly they need")
    return folder / names.pop()


def _backend_of(loader: Path, wanted: Backend | None) -> Backend:
    if ".jsep" in loader.suffixes:
        return "jsep"
    return "wasm" if wanted == "wasm" else "webgpu"
