"""The affine hull of the rows, and the coordinates in it in which every solver works."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from optclass.core.errors import InvalidInputError
from optclass.core.validation import Array, Indices, by_columns

EPSILON = float(np.finfo(float).eps)
# A column counts as a combination of others if what they leave of it is rounding: that of the
# values themselves, or this share of its deviation.
_COLLINEAR = 1e-12
_LARGEST = 1e100
_FEW_CELLS = 2**18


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
    def others(self) -> Indices:
        """The columns that are not kept, ascending."""
        return np.delete(np.arange(len(self.mean)), self.kept)

    @property
    def dependent(self) -> Indices:
        """The columns that vary, but only as the kept ones do."""
        varies = self.deviation > 0
        varies[self.kept] = False
        return np.flatnonzero(varies)

    def coordinates(self, X: Array) -> Array:
        """The rows of ``X`` in the hull's coordinates."""
        points = np.subtract(X if len(self.kept) == X.shape[1] else X.take(self.kept, axis=1), self.mean[self.kept])
        points /= self.deviation[self.kept]
        return points

    @property
    def embedding(self) -> Array:
        """Turns a normal in the hull's coordinates into one on the columns of ``X`` that scores the rows alike."""
        matrix = np.zeros(self.basis.shape)
        matrix[self.kept, np.arange(len(self.kept))] = 1 / self.deviation[self.kept]
        return matrix

    def normals(self, columns: Indices) -> Array:
        """A normal of the hull for each of these :attr:`others`. Adding one to a plane's changes no row's score."""
        normals = -self.embedding @ self.basis[columns].T
        normals[columns, np.arange(len(columns))] = 1.0
        return normals


def triangle_of(matrix: Array) -> Array:
    """The triangular factor of ``matrix == Q @ triangle``."""
    if matrix.size > _FEW_CELLS and len(matrix) > matrix.shape[1]:
        # The products of the columns take a tenth of the time. They square the condition, so that must be small.
        products = matrix.T @ matrix
        lengths = np.sqrt(np.diag(products))
        if lengths.all():
            factor, failed = lapack.dpotrf(products / lengths / lengths[:, None], clean=True)
            if not failed and lapack.dtrcon(factor)[0] > 1e-3:
                return factor * lengths
    return np.triu(lapack.dgeqrf(matrix, lwork=64 * matrix.shape[1])[0][: matrix.shape[1]])


def affine_hull(X: Array) -> Hull:
    """The hull of the rows of ``X``. Differences that rounding alone could have made do not count."""
    centred = by_columns(X)
    low, high = centred.min(axis=0), centred.max(axis=0)
    size = np.maximum(-low, high)
    if size.max() > _LARGEST or ((size > 0) & (size < 1 / _LARGEST)).any():
        raise InvalidInputError(f"A column's values are beyond {_LARGEST:g}, or all below its inverse; rescale it.")
    centred -= (mean := centred.mean(axis=0))
    correction = centred.mean(axis=0)
    mean += correction
    centred -= correction
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
    deviation[high - low <= 4 * EPSILON * size] = 0
    varying = np.flatnonzero(deviation)
    if len(varying) == 0:
        return Hull(mean, deviation, varying, np.zeros((len(mean), 0)), np.zeros((0, 0)))
    centred = np.asfortranarray(centred[:, varying]) if len(varying) < len(mean) else centred
    centred /= deviation[varying] * np.sqrt(len(X))
    if centred.size > _FEW_CELLS and len(X) > 2 * len(varying):
        centred = triangle_of(centred)  # It has the same lengths and angles, and so the same pivots.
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
    root = triangle_of(triangle[:rank, ascending])
    return Hull(mean, deviation, varying[order[ascending]], basis[:, ascending] * deviation[:, None], root)
