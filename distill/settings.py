"""What decides a student, apart from its data and its teacher."""

from pydantic import Field

from harness.schema import Strict

FLAN_T5_SMALL = "google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"


class DistillSettings(Strict):
    student: str = Field(FLAN_T5_SMALL, description="A seq2seq model: a folder, or REPOSITORY[@REVISION].")
    teachers: list[str] | None = Field(
        None,
        min_length=1,
        description="Templates or strategies to distil, best first; by default, the task's.",
    )
    keep: int = Field(2, ge=0, description="How many of the teacher's outputs to keep for each input.")
    epochs: int = Field(4, gt=0, description="Passes over the corpus; the best on dev is kept.")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's peak learning rate.")
    inputs_per_step: int = Field(8, gt=0, description="Inputs in a training step, each with all its targets.")
