"""Opens the candidates that `--with` may name. The server never imports this module."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, assert_never

from pydantic import Field

from opverify.errors import OpverifyError, unknown
from opverify.service.browser.ort_build import PACKAGE, OnnxRuntimeWebSpec
from opverify.service.browser.page import Page
from opverify.service.candidates.base import Candidate
from opverify.service.candidates.built_in import BuiltInKernels
from opverify.service.candidates.command import Command, CommandSpec
from opverify.service.candidates.folder import Folder, FolderSpec
from opverify.service.candidates.folder_scope import MANIFEST
from opverify.service.candidates.javascript import JavaScriptModule, JavaScriptSpec
from opverify.service.candidates.onnxruntime import OnnxRuntime
from opverify.service.candidates.onnxruntime_web import OnnxRuntimeWeb
from opverify.service.candidates.python import PythonFunction, PythonSpec
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost
from opverify.types.candidate import BY_SHORT_NAME, PROVIDERS, BuiltInSpec, OnnxRuntimeSpec

LocalSpec = Annotated[
    BuiltInSpec | FolderSpec | OnnxRuntimeSpec | PythonSpec | CommandSpec | OnnxRuntimeWebSpec | JavaScriptSpec,
    Field(discriminator="kind"),
]


def parse_spec(text: str | None, device: str | None = None) -> LocalSpec:
    """Reads the argument of `--with`. A folder wins over a kind of the same name."""
    if text is None or text == "builtin":
        return BuiltInSpec(device=device)
    path = Path(text)
    # A long command line is no valid file name.
    with suppress(OSError):
        if path.is_dir():
            return FolderSpec(path=path, device=device)
    if text.startswith(PACKAGE):
        return OnnxRuntimeWebSpec.parse(text)
    kind, _, argument = text.partition(":")
    if kind == "js":
        return JavaScriptSpec(file=Path(argument))
    if kind == "onnxruntime":
        if not argument:
            choices = " or ".join(f"onnxruntime:{each}" for each in PROVIDERS)
            raise OpverifyError(f"--with onnxruntime needs a provider: write {choices}, or {PACKAGE} for a browser's")
        if argument not in PROVIDERS:
            raise OpverifyError(unknown("provider", argument, PROVIDERS))
        return OnnxRuntimeSpec(provider=argument)
    if kind == "python":
        return PythonSpec(function=argument)
    if kind == "command":
        return CommandSpec(line=argument)
    if path.name == MANIFEST:
        return FolderSpec(path=path.parent, device=device)
    known = [*BY_SHORT_NAME, PACKAGE, "js:FILE.mjs", "python:FILE.py:FUNCTION", "command:PROGRAM"]
    raise OpverifyError(f"--with names no kernel folder, and is an {unknown('candidate', text, known)}")


def open_candidate(spec: LocalSpec, settings: Settings, gpus: GpuHost, page: Page | None = None) -> Candidate:
    """The caller closes it. `gpus` starts no worker unless WGSL is asked to compute. JavaScript needs a `page`."""
    match spec:
        case BuiltInSpec():
            return BuiltInKernels(gpus, spec.device)
        case FolderSpec():
            return Folder(spec, gpus, settings)
        case OnnxRuntimeSpec():
            return OnnxRuntime(spec, settings.case_timeout)
        case PythonSpec():
            return PythonFunction(spec, settings.case_timeout)
        case CommandSpec():
            return Command(spec, settings.case_timeout)
        case OnnxRuntimeWebSpec():
            assert page
            return OnnxRuntimeWeb(spec, page)
        case JavaScriptSpec():
            assert page
            return JavaScriptModule(spec, page)
        case _:
            assert_never(spec)
