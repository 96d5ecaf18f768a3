"""Where to start: assertions spread evenly in the Fisher metric, wherever the marginal is densest."""

from itertools import product

import numpy as np
from scipy.special import gamma, logsumexp

from derive.coding.smml.dual import UNREACHABLE
from derive.coding.smml.farr import PointMasses
from derive.coding.smml.marginal import MarginalDensity
from derive.coding.smml.partition import Sites
from derive.coding.smml.record import GAIN
from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array, as_rows, on_rows

# With many cells, each has the Fisher volume κ^(−d/2), where κ is the best lattice's normalised second moment.
SECOND_MOMENT = {1: 1 / 12, 2: 5 / (36 * 3**0.5), 3: 19 / (192 * 2 ** (1 / 3))}
_LATTICES = {
    1: np.eye(1),
    2: np.array([[1, 0], [0.5, 0.75**0.5]]),
    3: np.array([[-1, 1, 1], [1, -1, 1], [1, 1, -1]]) / 3**0.5,
}
_HOLES = {
    1: [[0], [1 / 2]],
    2: [[0, 0], [1 / 3, 1 / 3], [1 / 2, 0]],
    3: [[0, 0, 0], [1 / 2, 1 / 2, 0], [1 / 2, 1 / 4, 3 / 4]],
}
_GRID = {1: 4000, 2: 90, 3: 27}
_TRIALS, _GRID_STEPS, _CANDIDATES = 4, 20, 150
_DIRECTIONS = {1: 2, 2: 14, 3: 40}


class Starts:
    def __init__(self, marginal: MarginalDensity, seed: int, covariance: Array | None) -> None:
        self.marginal, self.dual, self.size = marginal, marginal.problem.dual, marginal.size
        self.random, self.covariance = np.random.default_rng(seed), covariance
        if covariance is None:
            reach = 5 if self.size > 1 else np.inf
            windows = [np.arcsinh(np.clip(marginal.window(k), -reach, reach)) for k in range(self.size)]
            lines = [np.linspace(low, high, _GRID[self.size]) for low, high in windows]
            steps = np.linspace(-8, 8, _GRID[self.size] // 6)
            lines = [np.union1d(line, np.arcsinh(marginal.marks(k, steps))) for k, line in enumerate(lines)]
            mapped = np.sinh(as_rows(np.meshgrid(*lines)))
            self.points = marginal.totals(mapped)
            volumes = as_rows(np.meshgrid(*map(np.gradient, lines))) * np.hypot(1, mapped)
            log_mass = marginal.log_on_chart(list(mapped.T)) + np.log(volumes).sum(axis=1)
        else:
            self.points = self.random.multivariate_normal(marginal.mean, covariance, 2000, method="cholesky")
            log_mass = np.zeros(len(self.points))
        log_density = (sites := self.sites(self.points)).log_q
        kept = np.isfinite(log_density) & np.isfinite(log_mass)
        if np.exp(log_mass[~kept & np.isfinite(log_mass)] - logsumexp(log_mass[kept])).sum() > 0.5:
            raise PrecisionNotReached(UNREACHABLE, 0)
        self.points, self.mass = self.points[kept], np.exp(log_mass[kept] - logsumexp(log_mass[kept]))
        # Roughly how many cells would each gain more than GAIN. Few assertions lie outside the prior's domain.
        model = marginal.problem.geometry.model
        within = (on_rows(model.theta, model.domain.positive)(sites.theta[kept]) > 0).all(axis=1)
        self.wanted = float(np.exp(-log_density[kept]) @ (self.mass * within * (log_density[kept] > np.log(GAIN))))
        self.volume = float(np.exp(-self.mass @ log_density[kept]))  # the Fisher volume that r fills
        self.cell_volume = SECOND_MOMENT[self.size] ** (-self.size / 2)
        if covariance is not None:  # a sample does not reach the tails, but that set is an ellipsoid
            peak = self.sites(marginal.mean[None]).log_q[0]
            self.wanted = max(peak - np.log(GAIN), 0) ** (self.size / 2) / gamma(self.size / 2 + 1) * np.exp(-peak)
        self.wanted /= self.cell_volume

    def sites(self, totals: Array) -> Sites:
        """Assertions with these means. In place of q each has the marginal's density in the Fisher metric."""
        sites = Sites.at(self.dual, np.zeros(len(totals)), self.dual.theta(totals))
        if self.covariance is None:
            log_r = self.marginal.log_at(totals[:, self.marginal.order])
        else:
            gap = totals - self.marginal.mean
            log_r = (
                -(
                    (gap @ np.linalg.inv(self.covariance) * gap).sum(axis=1)
                    + np.linalg.slogdet(2 * np.pi * self.covariance)[1]
                )
                / 2
            )
        log_q = np.nan_to_num(log_r + np.log(np.linalg.det(sites.covariance)) / 2, nan=-np.inf, neginf=-np.inf)
        return Sites(log_q, sites.theta, sites.offset + log_q, sites.centre, sites.covariance)

    def spacing(self, regions: int) -> float:
        volume = max(self.cell_volume, self.volume / regions)
        return float((volume / abs(np.linalg.det(_LATTICES[self.size]))) ** (1 / self.size))

    def start(self, regions: int, number: int) -> Sites:
        spacing = self.spacing(regions)
        if self.size == 1 and (not number or (number % 2 and not self.dual.flat)):
            return self._by_farr(regions)
        number -= self.size == 1
        shells, number = (number % 2, number // 2) if self.size == 3 and self.dual.flat else (0, number)
        if shells:  # such as the icosahedron's, which can beat every lattice
            sites = self.extended(
                self.sites(self.marginal.mean[None]), regions, spacing * self.random.uniform(0.9, 1.1), 0.3
            )
        elif self.dual.flat and (number < len(_HOLES[self.size]) or number % 4 or self.covariance is not None):
            sites = self._lattice(regions, number, spacing)
        else:
            sites = min((self._on_grid(regions, spacing) for _ in range(_TRIALS)), key=lambda pair: pair[0])[1]
        return Sites.at(self.dual, sites.log_q - logsumexp(sites.log_q), sites.theta)

    def _on_grid(self, regions: int, spacing: float) -> tuple[float, Sites]:
        """A random packing after some steps of the paper's iteration on the grid, which are cheap, and its length."""
        first = self.points[self.random.choice(len(self.mass), 1, p=self.mass)]
        sites = self.extended(self.sites(first), regions, spacing * self.random.uniform(0.8, 1.1), 1.0)
        for _ in range(_GRID_STEPS):
            cell = (self.points @ sites.theta.T + sites.offset).argmax(axis=1)
            q, *moments = (np.bincount(cell, self.mass * column) for column in (1, *self.points.T))
            sites = Sites.at(self.dual, np.log(q), self.dual.theta(np.transpose(moments / q), sites.theta[: len(q)]))
            sites = sites[sites.usable]
        return -float(self.mass @ (self.points @ sites.theta.T + sites.offset).max(axis=1)), sites

    def _by_gain(self, sites: Sites, regions: int, spacing: float) -> Sites:
        """Add, one at a time, the assertion that shortens the code most on the grid, while one does."""
        while len(sites) < regions:
            found = np.vstack([self._around(sites, spacing * share).centre for share in (1, 1.5)])
            candidates = self.sites(self.random.permutation(found)[:_CANDIDATES])
            level = (self.points @ sites.theta.T + sites.offset).max(axis=1)
            advantage = candidates.theta @ self.points.T + (candidates.offset - candidates.log_q)[:, None] - level
            log_q = candidates.log_q + np.log(self.cell_volume) + 1
            for _ in range(4):
                log_q = np.log((advantage > -log_q[:, None]) @ self.mass)
            gain = np.nan_to_num(np.maximum(advantage + log_q[:, None], 0) @ self.mass - np.exp(log_q))
            if not (gain > 0).any():
                break
            chosen = gain.argmax()
            sites += Sites.at(self.dual, log_q[[chosen]], candidates.theta[[chosen]])
        return sites

    def _by_farr(self, regions: int) -> Sites:
        """In one dimension: the global optimum for the marginal lumped into atoms."""
        width = max(1, len(self.mass) // (150 + 6 * regions))
        lumps = np.arange(self.random.integers(width), len(self.mass), width)[:-1]
        mass = np.add.reduceat(self.mass, lumps)
        totals = np.add.reduceat(self.mass * self.points[:, 0], lumps) / mass
        totals, mass = totals[mass > self.marginal.lightest], mass[mass > self.marginal.lightest]
        self.marginal.budget.spend(len(mass) * (500 + len(mass) * regions / 100))
        options = PointMasses(self.dual, totals, mass).best(min(regions, len(mass)))
        firsts = min(options, key=lambda option: option[0])[1]
        q = np.add.reduceat(mass, firsts)
        return Sites.at(self.dual, np.log(q), self.dual.theta((np.add.reduceat(mass * totals, firsts) / q)[:, None]))

    def _lattice(self, regions: int, number: int, spacing: float) -> Sites:
        size, holes = self.size, _HOLES[self.size]
        shift = holes[number] if number < len(holes) else self.random.random(size)
        turn = np.linalg.qr(self.random.normal(size=(size, size)))[0] if number >= len(holes) else np.eye(size)
        reach = int(regions ** (1 / size)) + (2 if size > 1 else 1) + (size == 2) * 2
        points = (np.array(list(product(range(-reach, reach + 1), repeat=size))) + shift) @ _LATTICES[size] @ turn
        points += self.random.normal(size=points.shape) * 0.01  # symmetry would hold the descent at a saddle
        root = np.linalg.cholesky(self.sites(self.marginal.mean[None]).covariance[0])
        sites = self.sites(self.marginal.mean + spacing * points @ root.T)
        return sites[np.argsort(-sites.log_q)[:regions]]

    def _around(self, sites: Sites, spacing: float) -> Sites:
        """Points about one spacing from each site, reached in short steps that stay inside the support."""
        count, size, strides = _DIRECTIONS[self.size], self.size, 1 if self.dual.flat else min(4 + int(2 * spacing), 60)
        directions = (
            self.random.normal(size=(len(sites), count, size))
            if size > 1
            else np.tile([[1.0], [-1.0]], (len(sites), 1, 1))
        )
        heading = (directions @ np.linalg.cholesky(sites.covariance).transpose(0, 2, 1)).reshape(-1, size)
        totals, theta = np.repeat(sites.centre, count, axis=0), np.repeat(sites.theta, count, axis=0)
        for _ in range(strides):
            covariance = self.dual.jet(theta)[2]
            kept = np.linalg.det(covariance) > 0
            totals, heading = totals[kept], heading[kept]
            length = np.sqrt((heading * np.linalg.solve(covariance[kept], heading[..., None])[..., 0]).sum(axis=1))
            totals = totals + heading * (spacing / strides / length)[:, None]
            theta = self.dual.theta(totals, theta[kept])
        found = self.sites(totals)
        return found[np.isfinite(found.log_q) & found.usable]

    def extended(self, sites: Sites, regions: int, spacing: float, noise: float, avoid: Array | None = None) -> Sites:
        """Add assertions one at a time, each at the densest point that keeps its distance from the others."""
        others = sites if avoid is None else sites + self.sites(avoid)
        candidates = _apart(self._around(sites, spacing), others, spacing)
        sites = self.sites(sites.centre)
        while len(sites) < regions and len(candidates):
            self.marginal.budget.spend(5000 + 3 * len(candidates))
            chosen = candidates[[np.argmax(candidates.log_q + noise * self.random.normal(size=len(candidates)))]]
            sites, others = sites + chosen, others + chosen
            candidates = _apart(candidates, chosen, spacing) + _apart(self._around(chosen, spacing), others, spacing)
        return sites

    def grown(self, sites: Sites, regions: int, avoid: Array | None = None, stretch: float = 1.0) -> Sites:
        """A book with further assertions, each with the coding probability that just wins it a cell."""
        spacing = self.spacing(regions) * stretch
        if self.covariance is None and (avoid is None or not len(avoid)):
            sites = self._by_gain(sites, regions, spacing)
        new = self.extended(sites, regions, spacing, 0.3, avoid)[len(sites) :]
        level = (new.centre @ sites.theta.T + sites.offset).max(axis=1)
        least = level - (new.offset - new.log_q + (new.theta * new.centre).sum(axis=1))
        log_q = np.maximum(new.log_q + np.log(self.cell_volume), least + 0.5)
        return sites + Sites.at(self.dual, log_q, new.theta)


def _apart(candidates: Sites, others: Sites, spacing: float) -> Sites:
    """(θ − θ')·(μ − μ') is the squared Fisher distance, for near points."""
    kept = np.ones(len(candidates), bool)
    for start in range(0, len(others), 32):
        near = others[start : start + 32]
        distance = ((candidates.theta[:, None] - near.theta) * (candidates.centre[:, None] - near.centre)).sum(axis=2)
        kept &= distance.min(axis=1) > (0.8 * spacing) ** 2
    return candidates[kept]
