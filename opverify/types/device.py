"""What is known about a WebGPU device."""

from pydantic import BaseModel, Field

# The compute limits that every WebGPU device has (WebGPU specification, "Limits").
BASELINE_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-uniform-buffer-binding-size": 64 << 10,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffers-per-shader-stage": 12,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroups-per-dimension": 65535,
}
BASELINE_SUFFIX = ":baseline"


class Device(BaseModel):
    """An adapter, with the limits and features that kernels may use on it."""

    id: str = Field(description="Add ':baseline' to hold the adapter to WebGPU's default limits.")
    name: str
    driver: str = ""
    backend: str = ""
    software: bool = False
    features: list[str] = Field(default_factory=list)
    limits: dict[str, int] = Field(default_factory=BASELINE_LIMITS.copy)
    host: str | None = Field(default=None, description="The host of a fleet that has it. The id then begins HOST/.")
    runtimes: dict[str, str] = Field(default_factory=dict, description="The versions of that host's runtimes.")

    @property
    def kind(self) -> str:
        """Equal for devices that can stand in for each other."""
        return ", ".join(part for part in (self.name, self.backend, self.driver) if part)

    def baseline(self) -> "Device":
        """The same adapter with default limits and no optional shader feature."""
        return self.model_copy(
            update={
                "id": self.id + BASELINE_SUFFIX,
                "name": f"{self.name} at baseline limits",
                "features": [feature for feature in self.features if feature == "timestamp-query"],
                "limits": {name: min(self.limits[name], limit) for name, limit in BASELINE_LIMITS.items()},
            }
        )
