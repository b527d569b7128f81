"""The Jinja sandbox for templates that came in a request."""

from typing import Any

from jinja2.sandbox import SandboxedEnvironment

from opverify.service.candidates import folder_scope

_HARMLESS_MODULES = ("builtins", "jinja2.", folder_scope.__name__)


class PlainValuesOnly(SandboxedEnvironment):
    """Jinja's own sandbox allows any public method, and a numpy number has some that write files."""

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return type(obj).__module__.startswith(_HARMLESS_MODULES) and super().is_safe_attribute(obj, attr, value)
