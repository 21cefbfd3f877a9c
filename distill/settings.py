"""What decides a student, apart from its data and its teacher."""

from typing import Literal

from pydantic import Field

from harness.schema import Strict

FLAN_T5_SMALL = "google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"
Origin = Literal["references", "written", "teacher"]


class DistillSettings(Strict):
    student: str = Field(FLAN_T5_SMALL, description="A seq2seq model: a folder, or REPOSITORY[@REVISION].")
    teachers: list[str] | None = Field(
        None,
        min_length=1,
        description="Templates or strategies to distil, best first; by default, the task's.",
    )
    learn_from: list[Origin] | None = Field(
        None, min_length=1, description="references, written or teacher; repeat it. By default, all."
    )
    teacher_weight: float = Field(
        0.25, ge=0, le=1, description="Beside a reference, the weight of the teacher's scores and reasons."
    )
    samples: int = Field(10, ge=0, description="For the bundle's selector, samples of each strategy.")
    dev_rows: int = Field(300, gt=0, description="The most dev rows to judge teachers and epochs on.")
    keep: int = Field(
        2, ge=0, description="How many of the teacher's outputs an input keeps, if many are right."
    )
    epochs: int = Field(3, gt=0, description="Passes over the corpus; the best on dev is kept.")
    learning_rate: float | None = Field(None, gt=0, description="AdamW's peak; by default, the task's.")
    inputs_per_step: int = Field(8, gt=0, description="Inputs in a training step, each with all its targets.")
