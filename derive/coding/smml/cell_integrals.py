"""Integrals of any marginal over the cells and their faces, clipped to the support."""

from dataclasses import dataclass

import numpy as np

from derive.budget import Budget
from derive.coding.smml.marginal import MarginalDensity
from derive.coding.smml.partition import Faces, Integrals, Sites
from derive.evaluation.on_arrays import Array, Columns
from derive.numerics.domains.power_diagram import extent, half_spaces
from derive.numerics.integrate.gaussian_cells import normal_over_cells
from derive.numerics.integrate.panels import AUDIT, PanelRule
from derive.numerics.integrate.polytopes import integrate_polytopes
from derive.numerics.optimize.zoom import last_positive, zoom_to_peaks

_FACE_REACH = 40.0
_FLOOR = 1e-2  # of a cell's coding probability: parts of it far below this need no relative accuracy


@dataclass(frozen=True)
class _Planes:
    """Each face as origin + basis·t, with t in standard deviations, where normals·t + offsets ≥ 0."""

    pairs: Array
    origin: Array
    basis: Array
    density: Array  # area per unit of t, over ‖θ_i − θ_j‖
    normals: Array
    offsets: Array

    def window(self, level: int) -> tuple[float, float]:
        return -_FACE_REACH, _FACE_REACH

    def marks(self, level: int) -> Array:
        return np.zeros(0)

    def locate(self, level: int, outer: Array, values: Array) -> Array:
        return np.arcsinh(values / 2) * 2

    def place(self, level: int, outer: Array, mapped: Array) -> Array:
        return 2 * np.sinh(mapped / 2)


class Slabs:
    exact = False

    def __init__(self, marginal: MarginalDensity) -> None:
        self.marginal, self.lightest = marginal, marginal.lightest
        self.bounded = any(axis.side for axis in marginal.law.axes)
        self.order, self.back = marginal.order, np.argsort(marginal.order)

    def __call__(self, sites: Sites, rule: PanelRule, faces: bool = True) -> Integrals:
        marginal, count = self.marginal, len(sites)
        marginal.budget.spend((3000 + 100 * count) * marginal.size**2)
        theta, centre = sites.theta[:, self.order], sites.centre[:, self.order]
        root = np.linalg.cholesky(sites.covariance[:, self.order][:, :, self.order])
        normals, offsets, others = half_spaces(theta, sites.offset)
        walls = [np.broadcast_to(part, (count, *part.shape)) for part in marginal.walls]
        normals, offsets = np.concatenate([normals, walls[0]], axis=1), np.hstack([offsets, walls[1]])
        planes = _planes(normals, offsets, others, centre, root, sites.log_q) if faces or marginal.law.curved else None
        breaks = None
        if planes and marginal.law.curved:
            planes, breaks = self._clipped(planes, count)
        spread = np.linalg.norm(root, axis=2)

        def integrand(owner: Array, points: Columns, mapped: Columns) -> Array:
            values = np.empty((1 + marginal.size, *mapped[-1].shape))
            np.exp(marginal.log_on_chart(mapped), out=values[0])
            for k, column in enumerate(points):
                np.multiply((column - centre[owner, k, None]) / spread[owner, k, None], values[0], out=values[k + 1])
            values[~np.isfinite(values)] = 0
            return values

        floor = _FLOOR * np.exp(sites.log_q)
        found = integrate_polytopes(integrand, normals, offsets, marginal, floor, rule, breaks, (centre, spread))
        shift = (found[:, 1:] * spread / found[:, :1])[:, self.back]
        return Integrals(found[:, 0], shift, self._faces(planes, sites, rule) if planes and faces else None)

    def _clipped(self, planes: _Planes, count: int) -> tuple[_Planes, Array]:
        """Cut each edge where it leaves the curved support, and list the ends by cell."""
        low, high = (np.clip(np.arcsinh(end), -60, 60) for end in extent(planes.normals[..., 0], planes.offsets))

        def margin(rows: Array, mapped: Array) -> Array:
            points = planes.origin[rows, None] + planes.basis[rows, None, :, 0] * np.sinh(mapped)[..., None]
            return np.nan_to_num(self.marginal.margin(points), nan=-np.inf)

        # The margin is concave, so it has one root on either side of its top.
        top = zoom_to_peaks(margin, np.linspace(low, high, 33, axis=1), 0, 6, 33)[0]
        ends = [np.where(low < high, np.sinh(last_positive(margin, top, end)), 0) for end in (low, high)]
        normals = np.tile([[1.0], [-1.0]], (len(low), 1, 1))
        clipped = _Planes(
            planes.pairs, planes.origin, planes.basis, planes.density, normals, np.stack([-ends[0], ends[1]], 1)
        )
        places = planes.origin[:, :1] + planes.basis[:, 0] * np.stack(ends, axis=1)
        touches = np.asarray((planes.pairs[None] == np.arange(count)[:, None, None]).any(axis=2)) & (ends[0] < ends[1])
        return clipped, np.where(touches[..., None], places, np.nan).reshape(count, -1)

    def _faces(self, planes: _Planes, sites: Sites, rule: PanelRule) -> Faces:
        marginal, size, count = self.marginal, self.marginal.size, len(planes.pairs)

        def integrand(owner: Array, t: Columns, stretched: Columns) -> Array:
            points, density = planes.origin[owner, None], planes.density[owner, None]
            for k, column in enumerate(t):
                points = points + planes.basis[owner, None, :, k] * column[..., None]
                density = density * np.cosh(stretched[k] / 2)
            density = density * np.exp(marginal.log_at(points.reshape(-1, size))).reshape(points.shape[:2])
            return np.array([density * a * b for a in (1, *t) for b in (1, *t)])

        if size == 1:
            moments = integrand(np.arange(count), [], [])[0] * (planes.offsets >= 0).all(axis=1, keepdims=True)
        else:
            floor = _FLOOR * np.exp(sites.log_q[planes.pairs].min(axis=1))
            breaks = np.zeros((count, 0)) if marginal.law.curved else None
            moments = integrate_polytopes(integrand, planes.normals, planes.offsets, planes, floor, rule, breaks)
        lift = np.zeros((count, size + 1, size))
        lift[:, 0, 0], lift[:, 1:, 1:] = 1, planes.basis[:, self.back]
        moments = lift @ moments.reshape(count, size, size) @ lift.transpose(0, 2, 1)
        return Faces(planes.pairs, planes.origin[:, self.back], moments)


def _planes(normals: Array, offsets: Array, others: Array, centre: Array, root: Array, log_q: Array) -> _Planes:
    """Each face from the side of its lighter cell, about the point nearest to that cell's centre."""
    rank = np.argsort(np.argsort(log_q))
    cell, column = np.nonzero((others >= 0) & (rank[:, None] < rank[others]))
    normal = (normals[cell, column][:, None] @ root[cell])[:, 0]
    length = np.linalg.norm(normal, axis=1)
    height = (normals[cell, column] * centre[cell]).sum(axis=1) + offsets[cell, column]
    origin = centre[cell] - (root[cell] @ (normal * (height / length**2)[:, None])[..., None])[..., 0]
    basis = root[cell] @ np.linalg.qr(normal[..., None], mode="complete")[0][:, :, 1:]
    slopes, margins = normals[cell] @ basis, (normals[cell] @ origin[..., None])[..., 0] + offsets[cell]
    slopes[np.arange(len(cell)), column], margins[np.arange(len(cell)), column] = 0, 1
    pairs = np.column_stack([cell, others[cell, column]])
    return _Planes(pairs, origin, basis, np.linalg.det(root[cell]) / length, slopes, margins)


class Gaussian:
    """The fast path, for a Gaussian marginal."""

    exact, bounded, lightest = True, False, 1e-250

    def __init__(self, mean: Array, covariance: Array, budget: Budget) -> None:
        self.mean, self.root, self.size, self.budget = mean, np.linalg.cholesky(covariance), len(mean), budget

    def __call__(self, sites: Sites, rule: PanelRule, faces: bool = True) -> Integrals:
        self.budget.spend(1500 + len(sites) * (100 if self.size == 2 else 3000))
        theta, offset = sites.theta @ self.root, sites.offset + sites.theta @ self.mean
        heaviest, nodes = sites.log_q.argmax(), 37 if rule is AUDIT else 26
        found = normal_over_cells(theta - theta[heaviest], offset - offset[heaviest], nodes, faces)
        shift = self.mean + (found.moment / found.mass[:, None]) @ self.root.T - sites.centre
        if found.faces is None:
            return Integrals(found.mass, shift, None)
        lift = np.eye(self.size + 1)
        lift[1:, 1:] = self.root
        origin = np.broadcast_to(self.mean, (len(found.pairs), self.size))
        return Integrals(found.mass, shift, Faces(found.pairs, origin, lift @ found.faces @ lift.T))
