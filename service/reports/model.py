"""The conclusion about a model, as labelled lines that fit one screen."""

import json
import math
from collections.abc import Iterator

from opverify.types.model import Counts, ModelReport, OutputError, Repair

_MOST_OUTPUTS = 2
_MOST_ITEMS = 4
_LONGEST_DETAIL = 320
_NEGLIGIBLE_DRIFT = 1e-4
_NEGLIGIBLE_HARM = 0.01
_PASSES = {"step": "a prompt, then a step on its cache", "other branch": "both sides of its If"}


def model_lines(report: ModelReport, is_whole: bool = False) -> Iterator[tuple[str, str]]:
    """With `is_whole`, nothing is left out for want of room."""
    most_outputs, most_items = (None, None) if is_whole else (_MOST_OUTPUTS, _MOST_ITEMS)
    if report.node:
        yield "first wrong node" if report.counts.wrong else "node", str(report.node)
    if report.detail:
        is_long = len(report.detail) > _LONGEST_DETAIL and not is_whole
        yield "cause", report.detail[:_LONGEST_DETAIL] + "..." if is_long else report.detail
    for label, outputs in (("output", report.outputs), ("in one piece", report.graph_outputs)):
        yield from ((label, _output(each)) for each in outputs[:most_outputs])
    if report.drift_start and (is_whole or report.outputs[0].relative_error > _NEGLIGIBLE_DRIFT):
        yield "drift starts at", str(report.drift_start)
    telling = [each for each in report.harm if is_whole or each.share >= _NEGLIGIBLE_HARM]
    for harm in telling[: None if report.ok else most_items]:
        yield "harm", f"computing {harm.what} exactly removes {harm.share:.0%} of the error"
    if report.harm and not telling:
        yield "harm", "computing any one of the suspects exactly leaves the error as it is"
    yield "nodes", _counts(report.counts)
    if report.gaps:
        yield "no oracle", ", ".join(report.gaps)
    yield from (("remark", each) for each in report.remarks)
    lengths = ", ".join(f"{symbol}={length}" for symbol, length in report.lengths.items())
    if inputs := "; ".join(filter(None, [lengths, *(_PASSES.get(each, each) for each in report.passes)])):
        yield "inputs", inputs


def repair_lines(repair: Repair) -> Iterator[tuple[str, str]]:
    for label, (before, after) in (("error", repair.errors), ("on fresh inputs", repair.fresh_errors)):
        yield label, f"{percent(before)} before, {percent(after)} after"
    if repair.held_errors:
        yield (
            "steadied",
            "{} before, {} after, with its sensitive values held".format(*map(percent, repair.held_errors)),
        )
    if repair.is_sensitive:
        yield "remark", "any rounding leaves this model far off; without rounding it gives what the original does"
    yield from (("rewritten", each) for each in repair.rewritten[:_MOST_ITEMS])
    if len(repair.rewritten) > _MOST_ITEMS:
        yield "rewritten", f"and {len(repair.rewritten) - _MOST_ITEMS:,} more, which --json lists"
    if repair.node_block_list:
        yield "in float32", f"{len(repair.node_block_list):,} of the nodes"
        yield "node_block_list", json.dumps(repair.node_block_list)


def percent(error: float) -> str:
    if not math.isfinite(error):
        return "infinite"
    return f"{error:,.0%}" if error >= 0.1 else f"{error * 100:.2g}%"


def _output(error: OutputError) -> str:
    if not error.is_finite:
        return f"{error.name} has NaN or infinities" + (", and another shape" if error.has_other_shape else "")
    if error.has_other_shape:
        return f"{error.name} has another shape than the exact one"
    parts = [f"{error.name} is {percent(error.relative_error)} from exact"]
    if error.cosine is not None:
        parts.append(f"cosine {error.cosine:.5f}")
    if error.top_tokens:
        parts.append("{} of {} top tokens agree".format(*error.top_tokens))
    return ", ".join(parts)


def _counts(counts: Counts) -> str:
    others = {
        "wrong": counts.wrong,
        "left to the CPU": counts.left_to_cpu,
        "with no oracle": counts.without_oracle,
        "not reached by these inputs": counts.not_reached,
        "fused and checked": counts.fused_checked,
        "fused and held to the outputs only": counts.fused_without_oracle,
    }
    return ", ".join([f"{counts.checked:,} checked", *(f"{count:,} {what}" for what, count in others.items() if count)])
