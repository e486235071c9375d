"""The affine hull of the rows, and the coordinates in it in which every solver works."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from optclass.core.errors import InvalidInputError
from optclass.core.validation import Array, Indices

EPSILON = float(np.finfo(float).eps)
# A column counts as a combination of others if what they leave of it is rounding: that of the
# values themselves, or this share of its deviation.
_COLLINEAR = 1e-12
_LARGEST = 1e100


@dataclass(frozen=True)
class Hull:
    """Coordinates ``y`` with ``x = mean + basis @ y``: a largest independent set of the columns, standardized.

    Attributes
    ----------
    deviation
        The population deviation of each column; 0 for a constant one.
    kept
        The independent columns, ascending.
    root
        A triangular matrix with ``root.T @ root`` the covariance of ``y``.
    """

    mean: Array
    deviation: Array
    kept: Indices
    basis: Array
    root: Array

    @property
    def dependent(self) -> Indices:
        """The columns that vary, but only as the kept ones do."""
        varies = self.deviation > 0
        varies[self.kept] = False
        return np.flatnonzero(varies)

    def coordinates(self, X: Array) -> Array:
        """The rows of ``X`` in the hull's coordinates."""
        return (X[:, self.kept] - self.mean[self.kept]) / self.deviation[self.kept]

    @property
    def embedding(self) -> Array:
        """Turns a normal in the hull's coordinates into one on the columns of ``X`` that scores the rows alike."""
        matrix = np.zeros(self.basis.shape)
        matrix[self.kept, np.arange(len(self.kept))] = 1 / self.deviation[self.kept]
        return matrix

    @property
    def normals(self) -> Array:
        """Columns that span the normals of the hull. Adding one to a plane's normal changes no row's score."""
        others = np.setdiff1d(np.arange(len(self.mean)), self.kept)
        return np.eye(len(self.mean))[:, others] - self.embedding @ self.basis[others].T


def affine_hull(X: Array) -> Hull:
    """The hull of the rows of ``X``. Differences that rounding alone could have made do not count."""
    size = np.abs(X).max(axis=0)
    if size.max() > _LARGEST or ((size > 0) & (size < 1 / _LARGEST)).any():
        raise InvalidInputError(f"A column's values are beyond {_LARGEST:g}, or all below its inverse; rescale it.")
    mean = X.mean(axis=0)
    centred = np.subtract(X, mean, order="F")
    correction = centred.mean(axis=0)
    mean += correction
    centred -= correction
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
    deviation[np.ptp(centred, axis=0) <= 4 * EPSILON * size] = 0
    varying = np.flatnonzero(deviation)
    if len(varying) == 0:
        return Hull(mean, deviation, varying, np.zeros((len(mean), 0)), np.zeros((0, 0)))
    centred = np.asfortranarray(centred[:, varying]) if len(varying) < len(mean) else centred
    centred /= deviation[varying] * np.sqrt(len(X))
    triangle, order = qr(centred, mode="raw", pivoting=True, overwrite_a=True, check_finite=False)[1:]
    # Each column brings the rounding of its own values, which matters if it lies far from 0.
    noise = np.maximum.accumulate(np.minimum(4 * EPSILON * size[varying] / deviation[varying], 1e-4)[order])
    new = np.abs(np.diag(triangle)) > np.maximum(noise[: len(triangle)], _COLLINEAR)
    rank = len(new) if new.all() else int(new.argmin())
    ascending = np.argsort(order[:rank])
    basis = np.zeros((len(mean), rank))
    basis[varying[order[:rank]]] = np.eye(rank)
    if rank < len(varying):
        mixture = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
        basis[varying[order[rank:]]] = np.where(np.abs(mixture) > 1e-13, mixture, 0)
    root = np.linalg.qr(triangle[:rank, ascending]).R
    return Hull(mean, deviation, varying[order[ascending]], basis[:, ascending] * deviation[:, None], root)
