"""What a run found, and the file that keeps it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rivals.packages import Entrant


@dataclass
class Record:
    entrant: Entrant
    size: float  # 0 for the tiny size at which forms are checked and starts are timed
    measure: str  # a mode, "cold" or "warm" in seconds; "host" or "device" in bytes of memory
    samples: list[float] = field(default_factory=list)
    fault: str = ""  # why there is no figure, or why it does not count

    def topic(self) -> tuple[object, ...]:
        """What a later run of the same measurement replaces."""
        return *self.entrant.team(), self.size, self.measure


@dataclass
class Results:
    conditions: list[str] = field(default_factory=list)  # a line for each run
    records: list[Record] = field(default_factory=list)

    def save(self, path: Path) -> None:
        draft = path.with_name(path.name + ".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(path)


def merge(paths: Iterable[Path]) -> Results:
    merged = Results()
    for path in paths:
        saved = json.loads(path.read_text())
        later = [
            Record(**each | {"entrant": Entrant(**each["entrant"])}) for each in saved["records"]
        ]
        replaced = {record.topic() for record in later}
        merged.records = [old for old in merged.records if old.topic() not in replaced] + later
        merged.conditions += saved["conditions"]
    return merged
