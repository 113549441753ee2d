"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from ..organs import organ_names

if TYPE_CHECKING:
    OrganChoice = str
else:
    OrganChoice = Literal[organ_names()]

DeviceName = Annotated[str, Option("--device", help="auto, cpu, cuda or cuda:N.")]
SearchedOrgan = Annotated[OrganChoice, Option(case_sensitive=False, help="Where to search.")]
OnlyOrgan = Annotated[OrganChoice | None, Option(case_sensitive=False, help="Only this organ.")]
MinScore = Annotated[
    float | None, Option(min=0, max=1, help="Report from this score, not the model's own.")
]
MaskLabels = Annotated[
    list[str] | None,
    Option("--label", help="A name or value in the mask that is a lesion. Repeatable."),
]
MadeBy = Annotated[str, Option(help="The name of the program that made the mask.")]
FullPrecision = Annotated[
    bool, Option("--full-precision", help="Use float32 even where a faster format exists.")
]
Orientation = Annotated[
    str | None,
    Option(help="Where the axes point in a file that does not say, such as LPS or RAS."),
]
Data = Annotated[
    Path,
    Option(
        help="A workspace of reviewed cases, a public data set, class folders or a CSV manifest."
    ),
]
Models = Annotated[
    list[Path] | None,
    Option(help="A model's folder or name, a folder of models or a MONAI bundle. Repeatable."),
]
