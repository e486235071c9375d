"""The kinds of argument that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from optclass.io import ReadOptions

_READING_GROUP = Group("Reading DATA", "Repeat an option for each of its values: --drop id --drop date.", sort_key=2)

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Folder = Annotated[Path, Parameter(alias="-o")]
Output = Annotated[Path | None, Parameter(alias="-o")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group=_READING_GROUP, show_default=False)]
