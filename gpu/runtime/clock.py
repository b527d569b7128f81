"""Brings a GPU to its full clock rate before anything is timed."""

import math
from collections.abc import Callable
from time import monotonic

from opverify.types.program import Binding, Buffer, Pass, Program

# An idle H100 runs at 345 MHz, takes 0.3 s of load to reach 1,980, and sinks again under a light one.
_WARM_UP_SECONDS = 1.0
_TOLERANCE = 1.03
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
"""Arithmetic alone, so its time shows the clock rate. It is also the load that raises it."""


class Clock:
    def __init__(self) -> None:
        self._quickest = math.inf

    def speed_up(self, time_spin: Callable[[], float]) -> None:
        """Spins until that is as quick as it has ever been. The first time, and on a throttled GPU, to the deadline."""
        deadline = monotonic() + _WARM_UP_SECONDS
        enough = self._quickest * _TOLERANCE if math.isfinite(self._quickest) else 0
        latest = math.inf
        while latest > enough and monotonic() < deadline:
            latest = time_spin()
            self._quickest = min(self._quickest, latest)
