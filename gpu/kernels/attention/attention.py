"""Every attention operator, from its description: prepare the operands, fill the caches, and attend."""

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.attention.caches import Cache, fill_cache
from opverify.gpu.kernels.attention.decode import decode, is_decoding
from opverify.gpu.kernels.attention.masks import masks_of
from opverify.gpu.kernels.attention.prepare import prepared, steps_of_cached, steps_of_new
from opverify.gpu.kernels.attention.problem import Problem
from opverify.gpu.kernels.attention.projection import project
from opverify.gpu.kernels.attention.rows import QUAD, WORD_BITS, Launcher, Rows
from opverify.gpu.kernels.attention.scores import write_scores
from opverify.gpu.kernels.attention.tiles import attend_in_tiles
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import PROJECTED, Heads, Operand


class _Tensors:
    """Finds what the description refers to by name."""

    def __init__(self, op: AttentionOperator, build: Builder) -> None:
        self._build = build
        self.written = {name: build.output(position) for position, name in enumerate(op.output_names)}
        if op.attention.projection is not None:
            self.written[PROJECTED] = project(build, op.node, op.attention.projection)

    def rows(self, heads: Heads) -> Rows:
        return Rows(self.written.get(heads.source) or self._build.input(heads.source), heads)

    def cached(self, operand: Operand, heads: Heads | None) -> Rows | None:
        if heads is None:
            return None
        storage = self.rows(heads).storage
        is_packed = operand.quantisation is not None and operand.quantisation.is_packed
        return Rows(storage.viewed_as("uint4") if is_packed else storage, heads)


@kernel(AttentionOperator, without=["float64"])  # type: ignore[type-abstract]
def attend(op: AttentionOperator, build: Builder) -> None:
    attention, scores = op.attention, op.attention.scores
    for each in (attention.value.new, attention.masking.bias):
        if each is not None and each.source != PROJECTED and (given := build.input(each.source)).width > WORD_BITS:
            raise Unsupported(f"the built-in {op.node.op} kernel does not take {given.dtype}, which WGSL lacks")
    launcher, tensors = Launcher(build, attention), _Tensors(op, build)
    query_steps = steps_of_new(build, attention, attention.query)
    problem = Problem(
        launcher,
        attention,
        prepared(launcher, tensors.rows(attention.query.new), query_steps, op.dtype, in_quads=True),
        tensors.rows(attention.output),
        masks_of(launcher, attention),
        sinks=None if attention.sinks is None else build.input(attention.sinks),
    )
    keys = _cache(op, launcher, tensors, attention.key)
    values = None if attention.value.leading else _cache(op, launcher, tensors, attention.value)
    if values and (caches := _filled_while_decoding(problem, keys, values)):
        decode(problem, keys.new, values.new, caches)
        return

    key = _attended(op, launcher, attention.key, keys)
    value = _attended(op, launcher, attention.value, values) if values else key.narrowed(problem.output.quads)
    if not problem.rows:
        return
    if is_decoding(problem):
        decode(problem, key, value, {})
    else:
        attend_in_tiles(problem, key, value)
    if scores is not None:
        write_scores(problem, key, scores, tensors.written[scores.name])


def _cache(op: AttentionOperator, launcher: Launcher, tensors: _Tensors, operand: Operand) -> Cache:
    """With its new rows as a cache would hold them."""
    past, present = tensors.cached(operand, operand.past), tensors.cached(operand, operand.present)
    cached = past or present
    steps = steps_of_new(launcher.build, op.attention, operand)
    dtype = cached.storage.dtype if cached else op.dtype
    return Cache(prepared(launcher, tensors.rows(operand.new), steps, dtype, in_quads=not cached), past, present)


def _attended(op: AttentionOperator, launcher: Launcher, operand: Operand, cache: Cache) -> Rows:
    """Fills the cache. Returns all of the keys or values, as numbers in whole quads."""
    rows = fill_cache(launcher, op.attention, cache)
    return prepared(launcher, rows, steps_of_cached(launcher.build, operand), op.dtype, in_quads=True)


def _filled_while_decoding(problem: Problem, keys: Cache, values: Cache) -> dict[str, Rows] | None:
    """The caches, if the decoding kernel can write the new ones itself. That saves reading them a second time."""
    attention = problem.attention
    if keys.past is None or keys.present is None or values.past is None or values.present is None:
        return None
    if (
        not (problem.rows and is_decoding(problem))
        or attention.scores
        or attention.key.quantisation
        or attention.value.quantisation
    ):
        return None
    caches = {"past_k": keys.past, "past_v": values.past, "present_k": keys.present, "present_v": values.present}
    tensors = [problem.query, keys.new, values.new, *caches.values()]
    is_in_order = attention.pages is None and attention.beams is None and not attention.sequences.present_from.any()
    are_in_quads = all(rows.lanes == QUAD and rows.layout.tokens for rows in tensors)
    # WebGPU lets a shader write to a buffer through only one binding.
    are_apart = keys.present.storage != values.present.storage
    can_bind = problem.can_bind([rows.storage for rows in tensors])
    return caches if is_in_order and are_in_quads and are_apart and can_bind else None
