"""The work for one result of a run. It is done where the device is, and only the Record comes back."""

from opverify.service.runs.records import Record, make_record, name_of, summarise
from opverify.service.verification.dispatch import Site
from opverify.types import wire
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.request import Submission

# A host sends outputs to be stored up to these sizes, in bytes. Larger ones stay there.
_LARGEST_RIGHT_OUTPUTS = 1 << 20
_LARGEST_WRONG_OUTPUTS = 16 << 20


def judge_submission(
    position: int, submission: Submission, digest: str | None, with_outputs: bool, site: Site
) -> tuple[Record, list[Array] | None]:
    """The Record lacks the submitted case, which the caller has."""
    evaluation = site.evaluate(submission)
    result = summarise(position, submission, evaluation)
    limits = {}
    if site.device:
        result.host, result.device_kind = site.device.host, site.device.kind
        limits = {"largest_outputs": _LARGEST_RIGHT_OUTPUTS if result.ok else _LARGEST_WRONG_OUTPUTS}
    record = make_record(result, submission, evaluation, digest, packs_own_case=False, **limits)
    return record, evaluation.outputs if with_outputs else None


def judge_stored(position: int, row: int, submission: Submission, packed_case: bytes, site: Site) -> Record:
    case = wire.from_safetensors(Case, packed_case, wire.REQUEST_KEY)
    filled = submission.model_copy(update={"case": case, "name": name_of(case, row)})
    return judge_submission(position, filled, None, False, site)[0]
