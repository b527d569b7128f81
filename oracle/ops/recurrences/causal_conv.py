"""CausalConvWithState, of ONNX and of ONNX Runtime, whose version adds layouts and windows of states."""

from typing import Any

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.causal.base import CausalConvolution
from opverify.oracle.ops.recurrences.causal.cases import draw_filter
from opverify.oracle.ops.recurrences.causal.layout import Layout
from opverify.oracle.ops.recurrences.shapes import MOST_SLOTS, read_window, require_rank, within_range
from opverify.types.case import Case
from opverify.types.dtypes import Shape


def _layout(has_channels_last: bool, batch: int, length: int, channels: Shape, window: Shape = ()) -> Layout:
    if has_channels_last:
        return Layout.of(slot=window, item=(batch,), position=(length,), channel=channels)
    return Layout.of(slot=window, item=(batch,), channel=channels, position=(length,))


class CausalConvWithState(CausalConvolution, ops=["CausalConvWithState", "com.microsoft.CausalConvWithState"]):
    state_name = "past_state"

    def __init__(self, node: Node) -> None:
        if node.attributes.get("ndim", 1) != 1:
            within_range(node, "ndim", 1, 3)
            raise NotCovered("attributes.ndim", "only 1 is covered, since nothing defines how further axes are padded")
        super().__init__(node)
        has_channels_last, shape = node.flag("channels_last"), node.input("input").shape
        if has_channels_last and len(shape) >= 3:
            batch, length, channels = shape[0], shape[1], shape[2:]
        else:
            batch, count, length = require_rank(node, "input", 3)
            channels = (count,)
        self.x = _layout(has_channels_last, batch, length, channels)
        self.offsets = np.arange(batch + 1) * length
        window = read_window(node, length)

        capacity = within_range(node, "state_update_capacity", 0, MOST_SLOTS)
        self.first_channel = within_range(node, "input_channel_offset", 0)
        selected, history = (within_range(node, name, 0) for name in ("input_channels", "state_length"))
        state_layout = within_range(node, "state_channels_last", -1, 1)
        extensions = {
            "state_update_capacity": capacity,
            "input_channels": selected,
            "input_channel_offset": self.first_channel,
        }
        for name, value in (extensions | {"state_length": history, "state_channels_last": state_layout != -1}).items():
            if value and (len(shape) != 3 or window):
                node.refuse(name, "needs an input of rank 3, and no state_window")
            if value and name in extensions and not has_channels_last:
                node.refuse(name, "needs channels_last")
        channels = (selected,) if selected else channels
        if self.first_channel + selected > shape[-1] or (self.first_channel and not selected):
            node.refuse(
                "input_channels", f"must select channels from {self.first_channel} on, of the input's {shape[-1]}"
            )
        if 0 < history < self.reach:
            node.refuse("state_length", f"must cover the {self.reach} positions that the taps reach back")

        self.y = _layout(has_channels_last, batch, length, channels)
        state_has_channels_last = has_channels_last if state_layout == -1 else bool(state_layout)
        self.state = _layout(state_has_channels_last, batch, history or self.reach, channels, window)
        if "state_update" in node.wanted_outputs(default=3 if capacity else 2):
            self.update = _layout(True, batch, capacity, (self.channels,))
        self.declare_outputs()

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=1)
        drawn = draw_filter(generator)
        has_channels_last = generator.has("channels_last") and generator.flag("channels_last")
        attributes: dict[str, Any] = {"channels_last": int(has_channels_last) or None, **drawn.attributes}
        channels: Shape = (drawn.channels,)
        window: Shape = ()
        all_channels, history, state_has_channels_last = channels, drawn.reach, has_channels_last
        form = "plain"
        if generator.has("state_window"):
            form = generator.pick(["plain"] * 3 + ["window", *["extended", "split"] * has_channels_last], "form")
        if form == "window":
            attributes["state_window"] = generator.pick([1, 3, MOST_SLOTS])
            window = (attributes["state_window"],)
        elif form == "split":
            all_channels = channels = (2, drawn.channels // 2) if drawn.channels % 2 == 0 else (drawn.channels, 1)
        elif form == "extended":
            first, history = generator.pick([0, 2]), drawn.reach + generator.pick([0, 1])
            all_channels, state_has_channels_last = (first + drawn.channels + generator.pick([0, 1]),), generator.flag()
            attributes |= {"input_channel_offset": first, "input_channels": drawn.channels, "state_length": history}
            attributes["state_channels_last"] = int(state_has_channels_last)
            attributes["state_update_capacity"] = generator.pick([None, 1, 4])
        x = generator.tensor(drawn.dtype, _layout(has_channels_last, drawn.batch, drawn.length, all_channels).shape)
        state_shape = _layout(state_has_channels_last, drawn.batch, history, channels, window).shape
        state = generator.tensor(drawn.dtype, state_shape) if generator.flag("past_state") else None
        outputs = 3 if attributes.get("state_update_capacity") else 2
        return generator.case([x, drawn.weight, drawn.bias, state], outputs, **attributes)
