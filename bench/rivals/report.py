"""Writes results as Markdown: the targets, a table for each measurement, and the faults found."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rivals.figures import Estimate, Figures, Place, Ratios, divide, estimate, mean
from rivals.packages import MODES, PACKAGES, Entrant, settings_of
from rivals.results import Record, Results

COMPUTE_BOUND = ("nbody", "chain", "raymarch", "gaussians")
WITH_CUDA = ("mpm3d", "wave")
LEADS = {"cpu": (3, 3), "cuda": (1.2, 1.5)}  # the targets for each mode
START_LEAD, HAND_WRITTEN_SHARE, VULKAN_SHARE, GRADIENT_COST = 5, 0.9, 0.8, 3
EFFICIENCY = 12 / 16  # of each thread
MEASURES = {  # a title, and a unit
    "forward": ("Forward, ms", 1e-3),
    "gradient": ("Gradient with its forward run, ms", 1e-3),
    "cold": ("Cold compile, ms", 1e-3),
    "warm": ("Warm start, ms", 1e-3),
    "host": ("Peak resident memory with the gradient, MiB", 2**20),
    "device": ("Device memory held after the gradient, MiB", 2**20),
}


@dataclass
class Target:
    what: str
    place: Place
    ratios: Ratios
    goal: float
    floor: float = 0  # for each workload
    is_ceiling: bool = False
    among: tuple[str, ...] | None = None  # the workloads that it is about, if not all


def targets(figures: Figures) -> Iterator[Target]:
    for place in figures.places("forward"):
        forward, gradient = (figures.ours(place, mode) for mode in MODES)
        for mode, goal in zip(MODES, LEADS.get(place.device, ())):
            floor = 1 if place.device == "cpu" else 0
            yield Target(
                f"{mode}, over the fastest rival", place, figures.lead(place, mode), goal, floor
            )
        if place.device == "cuda":
            ratios, share = figures.lead(place, "forward", ("hand-written",)), HAND_WRITTEN_SHARE
            yield Target(
                "forward, over hand-written CUDA", place, ratios, share, share, among=WITH_CUDA
            )
        for mode, ours in zip(MODES, (forward, gradient)):
            if place.device == "vulkan":
                ratios = divide(figures.ours(replace(place, device="cuda"), mode), ours)
                yield Target(f"{mode}, over Adjoin's cuda", place, ratios, VULKAN_SHARE)
            if place.threads > 1:
                ratios = divide(figures.ours(replace(place, threads=1), mode), ours)
                goal = EFFICIENCY * place.threads
                yield Target(f"{mode}, over one thread", place, ratios, goal, among=COMPUTE_BOUND)
        ratios = divide(gradient, forward)
        yield Target("gradient's time over forward", place, ratios, GRADIENT_COST, is_ceiling=True)
    for measure, what in ("cold", "cold compile"), ("warm", "warm start"):
        for place in figures.places(measure):
            yield Target(
                f"{what}, over the fastest rival", place, figures.lead(place, measure), START_LEAD
            )


def number(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0)}f}"


def with_spread(figure: Estimate, unit: float = 1) -> str:
    return number(figure.median / unit) + (f" ± {figure.spread:.0%}" if figure.spread else "")


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def target_row(target: Target, workloads: list[str]) -> list[str]:
    """A target is not met while a workload lacks a figure."""
    wanted = [name for name in workloads if name in (target.among or workloads)]
    ratios = {name: target.ratios[name] for name in wanted if name in target.ratios}
    goal = f"{'at most ' * target.is_ceiling}{target.goal:g}x"
    goal += f", and each {target.floor:g}x" if target.floor else ""
    if not ratios:
        return [target.what, str(target.place), "", "", goal, "not measured"]
    worst = (max if target.is_ceiling else min)(ratios, key=lambda name: ratios[name].median)
    holds = mean(ratios) <= target.goal if target.is_ceiling else mean(ratios) >= target.goal
    verdict = "met" if holds and ratios[worst].median >= target.floor else "missed"
    if lacking := [name for name in wanted if name not in ratios]:
        verdict = f"{verdict.replace('met', 'open')}, without {', '.join(lacking)}"
    figures = f"{number(mean(ratios))}x", f"{number(ratios[worst].median)}x, {worst}"
    return [target.what, str(target.place), *figures, goal, verdict]


def settings_note(who: Entrant) -> list[str]:
    return [] if who.setting == settings_of(who.package, who.device)[0] else [who.setting]


def cell(record: Record | None, unit: float) -> str:
    if not record:
        return ""
    who = record.entrant
    notes = [] if who.is_natural() else [who.form]
    notes += settings_note(who)
    return with_spread(estimate(record), unit) + (f" ({'; '.join(notes)})" if notes else "")


def measurement(figures: Figures, place: Place, measure: str, columns: dict[str, Ratios]) -> str:
    title, unit = MEASURES[measure]
    best = {package: figures.best(place, measure, package) for package in PACKAGES}
    if measure == "gradient":
        best["adjoin, other forms"] = figures.best(place, measure, "adjoin", counts=False)
    best = {package: records for package, records in best.items() if records}
    columns = {name: ratios for name, ratios in columns.items() if ratios}
    rows = [
        [name]
        + [cell(records.get(name), unit) for records in best.values()]
        + [with_spread(ratios[name]) if name in ratios else "" for ratios in columns.values()]
        for name in figures.workloads
    ]
    return f"### {title}: {place}\n\n" + table(["Workload", *best, *columns], rows)


def ratio_columns(figures: Figures, place: Place, measure: str) -> dict[str, Ratios]:
    ours = figures.ours(place, measure)
    columns = {"best rival / Adjoin": figures.lead(place, measure)}
    columns["hand-written / Adjoin"] = figures.lead(place, measure, ("hand-written",))
    if measure in MODES and place.threads > 1:
        columns["one thread / Adjoin"] = divide(
            figures.ours(replace(place, threads=1), measure), ours
        )
    if place.device == "vulkan":
        columns["cuda / vulkan"] = divide(
            figures.ours(replace(place, device="cuda"), measure), ours
        )
    if measure == "gradient":
        columns["Adjoin / its forward"] = divide(ours, figures.ours(place, "forward"))
    return columns


def faults(results: Results) -> Iterator[list[str]]:
    """A row for each fault, with all the workloads and forms in which a package showed it."""
    found: dict[tuple[str, ...], dict[str, None]] = {}
    for record in results.records:
        if record.fault:
            who = record.entrant
            notes = [
                who.form,
                *settings_note(who),
                *([f"size {record.size:g}"] if record.size else []),
            ]
            key = who.package, who.device, record.measure, record.fault.replace("|", "\\|")
            found.setdefault(key, {})[f"{who.workload} ({'; '.join(notes)})"] = None
    for (*where, fault), cases in sorted(found.items(), key=lambda row: (row[0][:3], list(row[1]))):
        yield [*where, ", ".join(cases), fault]


def markdown(results: Results) -> str:
    figures = Figures(results)
    rows = [target_row(target, figures.workloads) for target in targets(figures)]
    parts = ["\n".join(f"- {line}" for line in results.conditions)]
    parts += [table(["Speed", "Where", "Geometric mean", "Worst", "Target", ""], rows)]
    parts += [
        measurement(figures, place, measure, ratio_columns(figures, place, measure))
        for measure in MEASURES
        for place in figures.places(measure)
    ]
    if rows := list(faults(results)):
        header = ["Package", "Device", "Mode", "Workload and form", "Found"]
        parts += ["### What was wrong, refused or missing", table(header, rows)]
    return "\n\n".join(parts)
