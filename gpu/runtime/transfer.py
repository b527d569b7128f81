"""Moves bytes between host and device through staging buffers that are kept between runs."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._ffi import ffi, lib

from opverify.types.dtypes import Array

_STAGE_BYTES = 32 << 20
_DIRECT_BYTES = 1 << 20
_COPY_THREADS = min(os.cpu_count() or 1, 8)
_Piece = tuple[Any, int, Array]
"""A device buffer, an offset into it, and the host bytes that correspond."""


def aligned(size: int, to: int = 4) -> int:
    return -(-size // to) * to


class Transfers:
    """Two stages for each direction, so that the host fills or drains one while the device has the other."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._stages: dict[tuple[int, int], Any] = {}
        self._threads = ThreadPoolExecutor(_COPY_THREADS)

    def upload(self, buffer: Any, data: Array) -> None:
        if data.size <= _DIRECT_BYTES:
            if data.size:
                padded = data if data.size % 4 == 0 else np.pad(data, (0, -data.size % 4))
                self._device.queue.write_buffer(buffer, 0, padded)
            return
        for turn, start in enumerate(range(0, data.size, _STAGE_BYTES)):
            piece = data[start : start + _STAGE_BYTES]
            size = aligned(piece.size)
            stage = self._stage(wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC, turn, size)
            stage.map_sync("WRITE", 0, size)
            try:
                mapped = _writable_view(stage, size)
                self._copy(mapped[: piece.size], piece)
                mapped[piece.size :] = 0
            finally:
                stage.unmap()
            encoder = self._device.create_command_encoder()
            encoder.copy_buffer_to_buffer(stage, 0, buffer, start, size)
            self._device.queue.submit([encoder.finish()])

    def download(self, encoder: Any, targets: Sequence[tuple[Any, Array]]) -> None:
        """Submits `encoder`, then fills each host array from the start of its device buffer."""
        waiting = None
        for turn, batch in enumerate(_batches(targets)):
            sizes = [aligned(host.size) for _, _, host in batch]
            stage = self._stage(wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST, turn, sum(sizes))
            encoder = encoder or self._device.create_command_encoder()
            position = 0
            for (buffer, offset, _), size in zip(batch, sizes, strict=True):
                encoder.copy_buffer_to_buffer(buffer, offset, stage, position, size)
                position += size
            self._device.queue.submit([encoder.finish()])
            encoder = None
            if waiting:
                self._drain(*waiting)
            waiting = stage, batch, position
        if encoder:
            self._device.queue.submit([encoder.finish()])
        if waiting:
            self._drain(*waiting)

    def _drain(self, stage: Any, batch: list[_Piece], size: int) -> None:
        # The copy is submitted already; plain READ would submit an empty encoder first.
        stage.map_sync("READ_NOSYNC", 0, size)
        try:
            mapped, position = np.frombuffer(stage.read_mapped(copy=False), np.uint8), 0
            for _, _, host in batch:
                self._copy(host, mapped[position : position + host.size])
                position += aligned(host.size)
        finally:
            stage.unmap()

    def _stage(self, usage: int, turn: int, size: int) -> Any:
        key = usage, turn % 2
        if key not in self._stages or self._stages[key].size < size:
            room = _DIRECT_BYTES if size <= _DIRECT_BYTES else _STAGE_BYTES
            self._stages[key] = self._device.create_buffer(size=room, usage=usage)
        return self._stages[key]

    def _copy(self, target: Array, source: Array) -> None:
        """One thread cannot keep up with the bus, least of all into pages that are new."""
        if source.size <= _DIRECT_BYTES:
            target[:] = source
            return
        parts = (np.array_split(array, _COPY_THREADS) for array in (target, source))
        list(self._threads.map(np.copyto, *parts))


def _writable_view(stage: Any, size: int) -> Array:
    """wgpu-py only copies into a mapping, on one thread, so this asks wgpu-native for the address."""
    return np.frombuffer(ffi.buffer(lib.wgpuBufferGetMappedRange(stage._internal, 0, size), size), np.uint8)


def _batches(targets: Sequence[tuple[Any, Array]]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    room = _STAGE_BYTES
    for buffer, host in targets:
        for start in range(0, host.size, _STAGE_BYTES):
            piece = host[start : start + _STAGE_BYTES]
            if aligned(piece.size) > room:
                yield batch
                batch, room = [], _STAGE_BYTES
            batch.append((buffer, start, piece))
            room -= aligned(piece.size)
    if batch:
        yield batch
