"""Brings a GPU to its full clock rate before anything is timed."""

import math
from collections.abc import Callable
from time import monotonic

from opverify.types.program import Binding, Buffer, Pass, Program

_WARM_UP_SECONDS = 1.0
"""An idle H100 runs at 345 MHz, takes 0.3 s of load to reach 1,980, and slows down again under a light load."""
_TOLERANCE = 1.03
"""A spin that takes at most this many times as long as the quickest one shows that the clock is at its full rate."""
_SPIN = """
@group(0) @binding(0) var<storage, read_write> state: u32;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  var number = id.x;
  for (var turn = 0u; turn < 1024u; turn++) { number = number * number + turn; }
  if number == 1u { state = number; }
}
"""
SPIN = Program(
    buffers=[Buffer(name="state", role="scratch", size=4)],
    passes=[Pass(wgsl=_SPIN, bindings=[Binding(buffer="state")], workgroups=(1 << 14, 1, 1))],
)
"""A program of arithmetic alone, so that its time shows the clock rate. It is also the load that raises the rate."""


class Clock:
    """Remembers the quickest spin on one device."""

    def __init__(self) -> None:
        self._quickest = math.inf

    def speed_up(self, time_spin: Callable[[], float]) -> None:
        """Runs SPIN, through `time_spin`, until it is as quick as it has ever been or the warm-up time is over.

        The first call has nothing to compare with, so it takes the whole warm-up time. So does a throttled GPU.
        """
        deadline = monotonic() + _WARM_UP_SECONDS
        quick_enough = self._quickest * _TOLERANCE if math.isfinite(self._quickest) else 0
        latest = math.inf
        while latest > quick_enough and monotonic() < deadline:
            latest = time_spin()
            self._quickest = min(self._quickest, latest)
