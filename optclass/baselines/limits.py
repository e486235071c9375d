"""The limit on the size of a model's tables."""

from optclass.core.errors import InvalidInputError

MAX_BYTES = 3 * 2**29
"""The most memory that the tables of one model, or of one search for cuts, may take: 1.5 GiB."""


def fits_in_memory(n_numbers: float) -> bool:
    """Whether tables of ``n_numbers`` floats are within :data:`MAX_BYTES`."""
    return 8 * n_numbers <= MAX_BYTES


def too_large(n_numbers: float, cause: str) -> InvalidInputError:
    """The error for tables of ``n_numbers`` floats. ``cause`` says why they are so large, and what to do."""
    return InvalidInputError(
        f"The tables would take {8 * n_numbers / 2**30:,.1f} GiB, and the limit is {MAX_BYTES / 2**30:g} GiB. {cause}"
    )
