"""How rotary embeddings go wrong."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.rotary.base import RotaryOperator
from opverify.oracle.ops.rotary.rotary_embedding import RotaryEmbedding
from opverify.types.dtypes import Array


def _caches(op: RotaryOperator, change: Callable[[Array], Array]) -> dict[str | int, Array]:
    return {"cos_cache": change(op.cos.numpy()), "sin_cache": change(op.sin.numpy())}


def _shifted_rows(cache: Array, step: int, mode: str) -> Array:
    """What is read at a position that is `step` too high. Past the ends a device clamps, or gives zeros."""
    rows = cache.reshape(-1, cache.shape[-1])
    padded = np.pad(rows, [(1, 1), (0, 0)], "edge") if mode == "clamps" else np.pad(rows, [(1, 1), (0, 0)])
    return padded[1 + step :][: len(rows)].reshape(cache.shape)


def _position_changes(op: RotaryOperator) -> Iterator[Change]:
    for step, words in ((1, "high"), (-1, "low")):
        for mode in ("clamps", "zeros"):
            shifted = _caches(op, partial(_shifted_rows, step=step, mode=mode))
            yield Change("wrong_position", f"every position is one too {words}", shifted)
    if op.position_ids is None:
        reused = _caches(op, lambda cache: np.broadcast_to(cache[:1], cache.shape))
        yield Change("first_batch_reused", "every sequence takes the angles of the first", reused)
        return
    positions = op.positions()
    steps = np.arange(op.sequence)
    misread = [
        ("wrong_position", "positions count from 0, whatever position_ids holds", steps),
        ("wrong_position", "every token takes the position of its sequence's first", positions[..., :1]),
        ("wrong_position", "positions count on from that of each sequence's first token", positions[..., :1] + steps),
        ("first_batch_reused", "every sequence takes the positions of the first", positions[..., :1, :]),
    ]
    if positions.ndim == 3:
        misread.append(("wrong_position", "every pair takes the position in time", positions[:1]))
    for cause, detail, read in misread:
        yield Change(cause, detail, {"position_ids": np.broadcast_to(read, positions.shape)})


def _partial_rotation_changes(op: RotaryOperator) -> Iterator[Change]:
    pairs, all_pairs = op.rotation.pairs, op.head_size // 2
    if 2 * pairs == op.head_size:
        return
    heads = op.x.numpy().reshape(-1, op.head_size).copy()
    heads[:, 2 * pairs :] = 0
    yield Change("rest_not_copied", "the elements that are not turned are 0", {0: heads.reshape(op.x.shape)})
    if not isinstance(op, RotaryEmbedding):
        return
    whole = {"rotary_embedding_dim": None}
    repeated = _caches(op, lambda cache: cache[..., np.arange(all_pairs) % pairs])
    yield Change("wrong_rotary_dim", "the whole head is turned, with the angles repeated", repeated, whole)
    widths = [(0, 0)] * (len(op.cos.shape) - 1) + [(0, all_pairs - pairs)]
    padded: dict[str | int, Array] = {
        "cos_cache": np.pad(op.cos.numpy(), widths, constant_values=1),
        "sin_cache": np.pad(op.sin.numpy(), widths),
    }
    yield Change("wrong_rotary_dim", "partners lie half a head apart, not half of the turned part", padded, whole)


def _sign_suspect(op: RotaryOperator, trial: Trial) -> Suspect:
    """One test serves a sign that is wrong in both elements of a pair, or in either."""

    def reproduces() -> bool:
        backwards = trial.variant({"sin_cache": -op.sin.numpy()})
        return not (trial.wrong(backwards, trial.outputs[0]) & trial.mask()).any()

    return Suspect("wrong_sine_sign", "the term with the sine has the wrong sign", reproduces)


def _axes_suspect(op: RotaryOperator, trial: Trial) -> Suspect:
    if op.are_heads_first:
        shape, order = [op.batch, op.sequence, op.heads * op.head_size], "tokens come before heads"
    else:
        shape, order = [op.batch, op.heads, op.sequence, op.head_size], "heads come before tokens"

    def reproduces() -> bool:
        misread = trial.variant({0: op.x.numpy().reshape(shape)}, num_heads=op.heads)
        return trial.fits(misread, [trial.outputs[0].reshape(shape)])

    return Suspect("operand_transposed", f"the input is read as if {order}", reproduces)


@suspects_of(RotaryOperator)
def rotary_suspects(op: RotaryOperator, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    yield _sign_suspect(op, trial)
    yield from map(trial.suspect_of, _position_changes(op))
    yield from map(trial.suspect_of, _partial_rotation_changes(op))
    yield _axes_suspect(op, trial)
    swapped = {"cos_cache": op.sin.numpy(), "sin_cache": op.cos.numpy()}
    yield trial.suspect("operands_swapped", "the cosines and the sines are swapped", swapped)
