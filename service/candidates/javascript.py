"""--with js:FILE.mjs."""

import math
import shutil
import subprocess
from pathlib import Path
from typing import Any, Literal

from opverify.client.callables import describe_node
from opverify.errors import InvalidCase, RuntimeUnavailable
from opverify.service import npm
from opverify.service.browser.messages import Library, tensor_for_page
from opverify.service.browser.page import Page
from opverify.service.candidates.in_page import PageCandidate
from opverify.spec.attributes import resolve_attributes
from opverify.spec.schemas import find_schema
from opverify.types.base import Strict
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType

_ESBUILD_VERSION = "0.28.2"
_BUNDLER = Path(__file__).parents[1] / "browser" / "bundle.mjs"
_LONGEST_COMPLAINT = 2000


class JavaScriptSpec(Strict):
    kind: Literal["js"] = "js"
    file: Path


class JavaScriptModule(PageCandidate):
    def __init__(self, spec: JavaScriptSpec, page: Page) -> None:
        super().__init__(Library("module", f"js:{spec.file.name}", {"module": _bundled(spec.file)}), page)

    def _run(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        attributes = resolve_attributes(find_schema(case.op, case.opset), case.attributes)
        request = describe_node(case, len(outputs)) | {
            "inputs": [_for_page(tensor) for tensor in case.inputs],
            "attributes": {name: _for_page(value) for name, value in attributes.items() if value is not None},
        }
        return self._ask(request).arrays()


def _for_page(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tensor_for_page(value.numpy())
    if isinstance(value, list | tuple):
        return [_for_page(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value).replace("inf", "Infinity")}
    return value


def _bundled(file: Path) -> bytes:
    """One file with all that the module imports, so that the page can reach nothing else on this machine."""
    if not file.is_file():
        raise InvalidCase("--with", f"{file} is not a file; write js:FILE.mjs")
    if (node := shutil.which("node")) is None:
        raise RuntimeUnavailable("js: needs Node.js and npm (Debian and Ubuntu: apt-get install npm)")
    command = [Path(node), _BUNDLER, npm.install("esbuild", _ESBUILD_VERSION), file.absolute()]
    finished = subprocess.run(command, capture_output=True, cwd=file.parent, check=False)
    if finished.returncode != 0:
        raise InvalidCase(str(file), finished.stderr.decode(errors="replace").strip()[:_LONGEST_COMPLAINT])
    return finished.stdout
