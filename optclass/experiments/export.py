"""An instance's mathematical program, as a file for any solver."""

import tempfile
from pathlib import Path
from typing import Any

from optclass.core.errors import InvalidInputError
from optclass.io import write_atomically
from optclass.io.datasets import DataFolder
from optclass.io.instances import Instance


def _is_quadratic(model: Any) -> bool:
    import pyomo.environ as pyo

    parts = model.component_data_objects((pyo.Constraint, pyo.Objective), active=True)
    return all((part.body if part.ctype is pyo.Constraint else part).polynomial_degree() in (0, 1, 2) for part in parts)


def export_instance(instance: Instance, path: Path, data: DataFolder | None = None) -> None:
    """Write the Pyomo formulation of ``instance`` as LP, MPS or NL, by the ending of ``path``.

    The optimum of the file is the optimum of the instance.
    """
    ending = path.suffix.lower()
    if ending not in (".lp", ".mps", ".nl"):
        raise InvalidInputError(f"Cannot tell the format of {path}; end its name with .lp, .mps or .nl.")
    model = instance.estimator().formulation(*instance.load(data))
    if ending != ".nl" and not _is_quadratic(model):
        raise InvalidInputError(
            f"The model of {instance.name!r} is neither linear nor quadratic, so LP and MPS cannot hold it. "
            f"Write {path.with_suffix('.nl')}, which SCIP reads."
        )
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"model{ending}")
        model.write(str(draft), io_options={"symbolic_solver_labels": ending != ".nl"})
        # SCIP reads a square only without the spaces that Pyomo writes.
        write_atomically(path, draft.read_text().replace(" ^ 2\n", "^2\n"))
