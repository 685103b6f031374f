"""The arithmetic of the report: each package's best figure, ratios, and their means."""

import math
import statistics
from dataclasses import dataclass

from rivals.results import Record, Results
from rivals.workload import NAMES

RIVALS = ("taichi", "quadrants", "warp")


@dataclass(frozen=True)
class Estimate:
    median: float
    spread: float  # half the interquartile range, as a share of the median

    def __truediv__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.median / other.median, math.hypot(self.spread, other.spread))


@dataclass(frozen=True, order=True)
class Place:
    device: str
    threads: int
    size: float

    def __str__(self) -> str:
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}" if self.threads else ""
        return self.device + threads + (f", size {self.size:g}" if self.size else "")


Ratios = dict[str, Estimate]  # for each workload that has both figures


def estimate(record: Record) -> Estimate:
    if len(record.samples) == 1:
        return Estimate(record.samples[0], 0)
    low, middle, high = statistics.quantiles(record.samples, method="inclusive")
    return Estimate(middle, (high - low) / 2 / middle)


def mean(ratios: Ratios) -> float:
    return statistics.geometric_mean(ratio.median for ratio in ratios.values())


def place_of(record: Record) -> Place:
    return Place(record.entrant.device, record.entrant.threads, record.size)


def divide(above: dict[str, Record], below: dict[str, Record]) -> Ratios:
    return {name: estimate(above[name]) / estimate(below[name]) for name in above if name in below}


class Figures:
    def __init__(self, results: Results) -> None:
        self.records = [record for record in results.records if record.samples and not record.fault]
        present = {record.entrant.workload for record in results.records}
        self.workloads = [name for name in NAMES if name in present]

    def places(self, measure: str) -> list[Place]:
        return sorted({place_of(record) for record in self.records if record.measure == measure})

    def best(
        self, place: Place, measure: str, *packages: str, counts: bool = True
    ) -> dict[str, Record]:
        """The least figure for each workload."""
        found = [
            record
            for record in self.records
            if (place_of(record), record.measure) == (place, measure)
            and record.entrant.package in packages
            and record.entrant.counts() == counts
        ]
        found.sort(key=lambda record: estimate(record).median, reverse=True)
        return {record.entrant.workload: record for record in found}

    def ours(self, place: Place, measure: str) -> dict[str, Record]:
        return self.best(place, measure, "adjoin")

    def lead(self, place: Place, measure: str, rivals: tuple[str, ...] = RIVALS) -> Ratios:
        """The best rival's figure over Adjoin's."""
        return divide(self.best(place, measure, *rivals), self.ours(place, measure))
