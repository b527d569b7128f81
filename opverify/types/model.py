"""What the check of a whole model concludes."""

from typing import Literal

from pydantic import Field

from opverify.types.verdict import Finding, Reply, Verdict

Cause = Literal[
    "healthy",
    "sensitive",
    "wrong_kernel",
    "runtime_precision",
    "model_overflow",
    "model_underflow",
    "model_precision",
    "model_nan",
    "nan_from_rounding",
    "wrong_fused_kernel",
    "graph_optimisation",
    "graph_execution",
    "graph_unconfirmed",
    "unchecked",
]
_HARMLESS = ("healthy", "sensitive")


class NodeName(Reply):
    position: int = Field(description="Of its result in the run.")
    op: str
    name: str

    def __str__(self) -> str:
        return f"#{self.position} {self.op} {self.name}"


class OutputError(Reply):
    """One output of the model, against the model computed without rounding."""

    name: str
    relative_error: float = Field(description="Root mean square. For integers, the share that differ.")
    cosine: float | None = None
    top_tokens: tuple[int, int] | None = Field(default=None, description="For logits: how many agree, of how many.")
    is_finite: bool = True
    has_other_shape: bool = False


class Harm(Reply):
    """Measured by running the model again with these nodes computed exactly."""

    what: str
    node: NodeName | None = Field(default=None, description="If it is one node.")
    share: float = Field(description="Of the final error, how much goes.")


class Counts(Reply):
    """Of nodes. One that runs in several passes or turns counts once."""

    checked: int = 0
    wrong: int = 0
    left_to_cpu: int = 0
    without_oracle: int = 0
    not_reached: int = Field(default=0, description="In branches and loops that these inputs do not enter.")
    fused_checked: int = Field(default=0, description="By an oracle, or against the nodes that they replace.")
    fused_without_oracle: int = Field(default=0, description="Held only to the model's outputs.")


class Repair(Reply):
    node_block_list: list[str] = Field(description="The nodes that now compute in float32.")
    rewritten: list[str] = Field(description="The nodes that now have another form, each with that form.")
    errors: tuple[float, float] = Field(description="The final relative error, before and after.")
    fresh_errors: tuple[float, float] = Field(description="The same on inputs that the search did not see.")
    is_sensitive: bool = Field(default=False, description="Any rounding leaves this model's outputs far from exact.")
    held_errors: tuple[float, float] | None = Field(
        default=None, description="The worst error with the sensitive values held, if the search went by that."
    )


class ModelReport(Reply):
    cause: Cause
    headline: str
    node: NodeName | None = Field(default=None, description="The first that is to blame.")
    detail: str = Field(default="", description="What is wrong there.")
    next_step: str = ""
    lengths: dict[str, int] = Field(default_factory=dict, description="Of the symbolic dimensions, in the first pass.")
    passes: list[str] = Field(default_factory=list, description="The names of those after the first.")
    outputs: list[OutputError] = Field(default_factory=list, description="Node by node, the worst first.")
    graph_outputs: list[OutputError] = Field(default_factory=list, description="With the graph in one piece.")
    drift: list[float | None] = Field(default_factory=list, description="The relative error at each node's position.")
    drift_start: NodeName | None = Field(default=None, description="Where a tenth of the final error first appears.")
    harm: list[Harm] = Field(default_factory=list, description="The most harmful first.")
    counts: Counts = Field(default_factory=Counts)
    gaps: list[str] = Field(default_factory=list, description="The operators of the nodes that have no oracle.")
    remarks: list[str] = Field(default_factory=list, description="What the check had to leave out.")
    repair: Repair | None = Field(default=None, description="What --repair did, in the command's own JSON report.")

    @property
    def ok(self) -> bool:
        return self.cause in _HARMLESS

    def verdict(self) -> Verdict:
        if self.ok:
            return Verdict(status="pass", message="" if self.cause == "healthy" else self.headline)
        if self.cause in ("unchecked", "graph_unconfirmed"):
            return Verdict(status="unsupported", message=self.headline, code="not_covered")
        detail = f"{self.node}: {self.detail}" if self.node else self.detail
        return Verdict(status="fail", message=self.headline, diagnosis=[Finding(cause=self.cause, detail=detail)])
