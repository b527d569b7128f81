"""Moves bytes between host and device through staging buffers that are kept between runs."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._ffi import ffi, lib

from opverify.types.dtypes import Array
from opverify.types.packing import aligned

_STAGE_BYTES = 32 << 20
_SMALL_BYTES = 1 << 20
"""Up to this size an upload needs no staging buffer, and a copy no threads."""
_COPY_THREADS = min(os.cpu_count() or 1, 8)
_UPLOAD_USAGE = wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC
_DOWNLOAD_USAGE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class _Piece(NamedTuple):
    """A part of a device buffer, and the host bytes that it goes to."""

    buffer: Any
    offset: int
    host: Array


class Transfers:
    """Each direction has two staging buffers, so that the host fills or drains one while the device has the other."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._stages: dict[tuple[int, int], Any] = {}
        self._threads = ThreadPoolExecutor(_COPY_THREADS)

    def upload(self, buffer: Any, data: Array) -> None:
        """Copies the bytes `data` to the start of a device buffer."""
        if data.size > _SMALL_BYTES:
            for turn, start in enumerate(range(0, data.size, _STAGE_BYTES)):
                self._upload_staged(buffer, start, data[start : start + _STAGE_BYTES], turn)
        elif data.size:
            padding = aligned(data.size) - data.size
            self._device.queue.write_buffer(buffer, 0, np.pad(data, (0, padding)) if padding else data)

    def _upload_staged(self, buffer: Any, offset: int, data: Array, turn: int) -> None:
        size = aligned(data.size)
        stage = self._stage(_UPLOAD_USAGE, turn, size)
        stage.map_sync("WRITE", 0, size)
        try:
            mapped = _writable_view(stage, size)
            self._copy(mapped[: data.size], data)
            mapped[data.size :] = 0
        finally:
            stage.unmap()
        encoder = self._device.create_command_encoder()
        encoder.copy_buffer_to_buffer(stage, 0, buffer, offset, size)
        self._device.queue.submit([encoder.finish()])

    def download(self, encoder: Any | None, targets: Sequence[tuple[Any, Array]]) -> None:
        """Submits `encoder`, if there is one, then fills each host array from the start of its device buffer."""
        if encoder is None:
            encoder = self._device.create_command_encoder()
        batches = list(_batches(targets))
        if not batches:
            self._device.queue.submit([encoder.finish()])
            return
        # The first copy joins the caller's commands. Each later one is submitted before the one before it is drained.
        stage = self._submit_download(encoder, batches[0], turn=0)
        for turn in range(1, len(batches)):
            next_stage = self._submit_download(self._device.create_command_encoder(), batches[turn], turn)
            self._drain(stage, batches[turn - 1])
            stage = next_stage
        self._drain(stage, batches[-1])

    def _submit_download(self, encoder: Any, batch: list[_Piece], turn: int) -> Any:
        """Has the device copy the pieces, one after another, into a staging buffer, which is returned."""
        stage = self._stage(_DOWNLOAD_USAGE, turn, _staged_size(batch))
        position = 0
        for piece in batch:
            size = aligned(piece.host.size)
            encoder.copy_buffer_to_buffer(piece.buffer, piece.offset, stage, position, size)
            position += size
        self._device.queue.submit([encoder.finish()])
        return stage

    def _drain(self, stage: Any, batch: list[_Piece]) -> None:
        # The copy is submitted already; plain READ would submit an empty encoder first.
        stage.map_sync("READ_NOSYNC", 0, _staged_size(batch))
        try:
            mapped = np.frombuffer(stage.read_mapped(copy=False), np.uint8)
            position = 0
            for piece in batch:
                self._copy(piece.host, mapped[position : position + piece.host.size])
                position += aligned(piece.host.size)
        finally:
            stage.unmap()

    def _stage(self, usage: int, turn: int, size: int) -> Any:
        """A staging buffer of at least `size` bytes. Even and odd turns get different ones."""
        key = usage, turn % 2
        if key not in self._stages or self._stages[key].size < size:
            room = _SMALL_BYTES if size <= _SMALL_BYTES else _STAGE_BYTES
            self._stages[key] = self._device.create_buffer(size=room, usage=usage)
        return self._stages[key]

    def _copy(self, target: Array, source: Array) -> None:
        """Copies on several threads. One cannot keep up with the bus, least of all into newly allocated pages."""
        if source.size <= _SMALL_BYTES:
            target[:] = source
            return
        parts = (np.array_split(array, _COPY_THREADS) for array in (target, source))
        list(self._threads.map(np.copyto, *parts))


def _writable_view(stage: Any, size: int) -> Array:
    """wgpu-py only copies into a mapping, on one thread, so this asks wgpu-native for the address."""
    return np.frombuffer(ffi.buffer(lib.wgpuBufferGetMappedRange(stage._internal, 0, size), size), np.uint8)


def _staged_size(batch: list[_Piece]) -> int:
    return sum(aligned(piece.host.size) for piece in batch)


def _batches(targets: Sequence[tuple[Any, Array]]) -> Iterator[list[_Piece]]:
    """Cuts the targets into pieces, and groups those so that each group fits one staging buffer."""
    batch: list[_Piece] = []
    room = _STAGE_BYTES
    for buffer, host in targets:
        for start in range(0, host.size, _STAGE_BYTES):
            piece = host[start : start + _STAGE_BYTES]
            if aligned(piece.size) > room:
                yield batch
                batch, room = [], _STAGE_BYTES
            batch.append(_Piece(buffer, start, piece))
            room -= aligned(piece.size)
    if batch:
        yield batch
