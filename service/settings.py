"""Settings, from flags or OPVERIFY_* variables. docs/deployment.md explains each."""

from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_path
from pydantic import ByteSize, Field, FilePath, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from opverify.formats import MAX_NESTING
from opverify.oracle.core.limits import DEFAULT_LIMITS, Limits
from opverify.types.base import naming_the_field
from opverify.types.tensor import MAX_RANK

_MIB = 1 << 20
_GIB = 1 << 30
_FOR_HOSTS = {"case_timeout", "max_case_bytes", "max_elements", "max_work", "max_rank", "max_wgsl", "tint"}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OPVERIFY_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    token: str | None = Field(default=None, repr=False)
    allowed_hosts: str = ""
    """Comma-separated names by which clients reach the server, besides the loopback ones."""
    data_dir: Path = Field(default_factory=lambda: user_data_path("opverify"))
    device: str | None = None
    """For cases that name none."""
    workers: PositiveInt = 2
    """Processes for the built-in kernels; as many again for users' WGSL, and for each provider of ONNX Runtime."""
    resume: bool = True
    """Whether a server takes up the runs that an earlier one left unfinished."""
    tint: Literal["auto", "required", "off"] = "auto"
    """Whether users' WGSL is also compiled with Tint: if it is installed, always, or never."""
    require_gpu: bool = False
    """Whether a server or a worker refuses to start with only software adapters."""

    fleet: str | None = None
    """The address at which to start a scheduler."""
    cluster: str | None = None
    """The address of a scheduler that runs already."""
    credentials: Path | None = None
    host_wait: NonNegativeFloat = 120.0
    """How long cases wait once their last host has left."""
    host_silence: float = Field(default=15.0, ge=5)
    """After how long without a heartbeat a host counts as gone. Dask allows no less than ten heartbeats."""

    chromium_flags: str = ""
    link_listen: str = "127.0.0.1"
    link_url: str | None = None
    link_certificate: FilePath | None = None
    """A PEM file with a private key and its chain of certificates."""
    link_expiry: PositiveFloat = 1800.0

    max_disk: ByteSize = ByteSize(4 * _GIB)
    max_body: ByteSize = ByteSize(2 * _GIB)
    max_json_body: ByteSize = ByteSize(256 * _MIB)
    max_wgsl: ByteSize = ByteSize(4 * _MIB)
    max_case_bytes: ByteSize = ByteSize(DEFAULT_LIMITS.max_case_bytes)
    max_elements: PositiveInt = DEFAULT_LIMITS.max_elements
    max_work: PositiveInt = DEFAULT_LIMITS.max_work
    max_rank: PositiveInt = Field(default=MAX_RANK, le=MAX_RANK)
    max_nesting: PositiveInt = Field(default=MAX_NESTING, le=200)
    max_queue: PositiveInt = 128
    max_run_cases: PositiveInt = 100_000
    case_timeout: PositiveFloat = 60.0
    upload_timeout: PositiveFloat = 20.0

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "Settings":
        """Flags that were given win over the environment."""
        given = {name: value for name, value in flags.items() if name in cls.model_fields and value is not None}
        with naming_the_field():
            return cls(**given)

    def for_hosts(self) -> dict[str, Any]:
        """Those that bear on a verdict, and so hold on a fleet's hosts too."""
        return self.model_dump(include=_FOR_HOSTS)

    @property
    def allowed_host_names(self) -> set[str]:
        return {name.strip().lower() for name in self.allowed_hosts.split(",")} - {""}

    @property
    def limits(self) -> Limits:
        return Limits(self.max_case_bytes, self.max_elements, self.max_work, self.max_rank)
