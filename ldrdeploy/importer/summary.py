"""What import found and did, for `inspect`, the manifest and the report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Summary:
    producer: str
    opset: int
    file_bytes: int
    sha256: str
    """The hash of the file, followed by its external data."""
    input_layout: Literal["NCHW", "NHWC"]
    input_size: tuple[int, int]
    """Width and height."""
    kind: Literal["corners", "mask"]
    heads: list[str]
    """The source model's outputs, as `--heads` would describe them."""
    source_nodes: int
    nodes: int
    operators: dict[str, int]
    parameters_before: int
    """The number of parameters that the file stores."""
    pruned_parameters: int
    parameters: int
    """The number of parameters in the imported graph, where batch norm is folded."""
    multiply_adds: int
    largest_difference: float
    """The largest difference from the source model on the probes, relative to an output's range."""
    notes: list[str]

    def rows(self) -> list[tuple[str, str]]:
        """Labels and sentences, in the order in which to show them."""
        width, height = self.input_size
        share = self.pruned_parameters / max(self.parameters_before, 1)
        pruned = (
            f"{self.pruned_parameters:,} of {self.parameters_before:,} parameters ({share:.0%})"
        )
        operators = ", ".join(f"{count} {kind}" for kind, count in self.operators.items())
        return [
            ("Source", f"{self.producer}, opset {self.opset}, {self.file_bytes / 1e6:.2f} MB"),
            ("Input", f"{width}x{height}, {self.input_layout}"),
            ("Outputs", ",".join(self.heads)),
            ("Pruned", pruned if self.pruned_parameters else "nothing"),
            ("Simplified", f"{self.source_nodes} nodes to {self.nodes}: {operators}"),
            (
                "Size",
                f"{self.parameters:,} parameters, {self.multiply_adds / 1e6:.1f} M multiply-adds",
            ),
            ("Checked", f"within {self.largest_difference:.1e} of the source model"),
            *(("Note", note) for note in self.notes),
        ]
