"""What the server needs to compute a run. It is stored with the run, so that the next server can resume it."""

from pydantic import BaseModel

from opverify.errors import InvalidCase
from opverify.service.verification.dispatch import Dispatcher
from opverify.service.workers.device_names import expand, fitting, with_onnxruntime
from opverify.types.candidate import BuiltInSpec, ForManyCases, OnnxRuntimeSpec
from opverify.types.run import RunRequest


class Column(BaseModel):
    """One candidate on one device, or on several that share the cases. A run takes each case through each column."""

    heading: str
    """Under which its cases wait. A host lists a result under the device that really ran it."""
    spec: ForManyCases
    is_on_hosts: bool = False


class Plan(BaseModel):
    columns: list[Column]
    rows: int
    """The number of cases. Positions count down one column, then down the next."""
    is_timed: bool = False
    done_when_resumed: int = 0
    fruitless_resumptions: int = 0
    """How many servers in a row have taken the run up and stored nothing more."""

    def column_of(self, position: int) -> Column:
        return self.columns[position // self.rows]


def columns_for(request: RunRequest, dispatcher: Dispatcher) -> list[Column]:
    """Raises Unsupported if the adapter or the runtime is missing, before any run is made."""
    spec = request.candidate or BuiltInSpec()
    if isinstance(spec, OnnxRuntimeSpec) and not (request.devices or spec.device):
        return [Column(heading=own_heading(spec, dispatcher), spec=spec)]
    devices, default = dispatcher.devices(), spec.device or dispatcher.engine.settings.device
    if isinstance(spec, OnnxRuntimeSpec) and not (devices := with_onnxruntime(devices)):
        raise InvalidCase("devices", "ONNX Runtime picks its own device, and no host of a fleet has it; leave this out")
    columns = []
    for wanted in request.devices or [""]:
        for name in expand(devices, wanted or default):
            first = fitting(devices, name)[0]
            heading = first.id if first.host else first.name
            if isinstance(spec, OnnxRuntimeSpec):
                heading = spec.heading_on(first)
            columns.append(
                Column(heading=heading, spec=spec.model_copy(update={"device": name}), is_on_hosts=bool(first.host))
            )
    return columns


def own_heading(spec: BuiltInSpec | OnnxRuntimeSpec, dispatcher: Dispatcher) -> str:
    """What runs this candidate on the server's own machine, by name."""
    if isinstance(spec, OnnxRuntimeSpec):
        return dispatcher.engine.candidates.open(spec).name or spec.kind
    return dispatcher.engine.gpus.pick(spec.device).name
