"""An assertion for pytest and other test runners."""

from functools import cache

from opverify.client.callables import Function, call
from opverify.client.http import Client
from opverify.types.case import Case
from opverify.types.verdict import Verdict


@cache
def _shared_client() -> Client:
    return Client()


def assert_correct(function: Function, case: Case, *, strict: bool = False, client: Client | None = None) -> Verdict:
    """Asserts that `function(*inputs, **attributes)` is right on `case`. `strict` refuses `ambiguous`.

    Without a `client`, one private server is started and shared by all calls.
    """
    __tracebackhide__ = True
    verdict = (client or _shared_client()).verify(case, outputs=call(function, case), tensors=False)
    is_accepted = verdict.status == "pass" if strict else verdict.ok
    if not is_accepted:
        causes = "".join(f"\n{finding.cause}: {finding.detail}" for finding in verdict.diagnosis)
        raise AssertionError(f"{case.name or case.op}: {verdict.status}: {verdict.message}{causes}")
    return verdict
