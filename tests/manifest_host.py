"""A host program that runs a built module from its manifest. It knows only docs/manifest.md.

with Host("step.spv", x=x, y=y, dt=0.1, **{"x.grad": dx, "y.grad": dy}) as host:
    host.run("forward")
    host.run("gradient")
    host["x.grad"]
"""

import hashlib
import json
import math
import operator
from collections import Counter
from pathlib import Path

import numpy as np

import manifest_devices

DTYPES = {"u1": "?", "bf16": "u2"} | {
    f"{kind}{8 * size}": f"{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)
}


class Fault(Exception):
    """The kernel failed a check."""


def divide_up(a, b):
    return -(-a // b)


def wrap(number, type):
    width = int(type[1:])
    number %= 1 << width
    return number - (1 << width) if type[0] == "i" and number >> width - 1 else number


def quotient(a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPS = {
    **{
        name: getattr(operator, name)
        for name in ["neg", "abs", "add", "sub", "mul", "xor", "eq", "ne", "lt", "le"]
    },
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "div": quotient,
    "rem": lambda a, b: b and a - quotient(a, b) * b,
    "shl": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shr": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "select": lambda a, b, c: b if a else c,
    "cast": lambda a: a,
}


def odometer(trips, first):
    """The fields of each axis."""
    axes = []
    for length in reversed(trips):
        first, start = divmod(first, length)
        period = min(length, 1 << 30)
        shift = (period - 1).bit_length()
        room = min(length - start, 1 << 30)
        multiplier = ((1 << shift) - period << 32) // period + 1
        fields = {"start": start, "room": room, "period": period, "shift": shift}
        axes.insert(0, fields | {"multiplier": multiplier})
    return axes


class Host:
    """Arguments and buffers go by name. With `hurried`, it takes the options that are for speed,
    aligns buffers well, and dispatches all that it may at once. Otherwise it does none of that."""

    def __init__(self, path, /, hurried=False, keys=None, **given):
        code = Path(path).read_bytes()
        self.manifest = manifest = json.loads(Path(f"{path}.json").read_bytes())
        assert manifest["format"] == "adjoin manifest"
        assert manifest["version"] == 1 + any("whole_groups" in e for e in manifest["entry_points"])
        digest = hashlib.blake2b(code, digest_size=32).hexdigest()
        assert manifest["module"] == {"size": len(code), "blake2b": digest}
        self.hurried, self.given = hurried, given
        self.keys = keys or [0x9E3779B97F4A7C15 * (n + 1) for n in range(manifest["keys"])]
        self.printed, self.warnings, self.tally = "", set(), Counter()
        kind = manifest_devices.Vulkan if manifest["target"] == "spirv" else manifest_devices.Cuda
        self.device = kind(manifest, code)
        self.buffers, self.shapes = {}, {}
        self.roles = {buffer["role"]: number for number, buffer in enumerate(manifest["buffers"])}

    def __enter__(self):
        for number, buffer in enumerate(self.manifest["buffers"]):
            if buffer["role"] in ("argument", "gradient", "dual"):
                self.upload(number, buffer)
            elif None not in buffer["shape"]:
                self.allocate(number, *buffer["shape"])
        return self

    def __exit__(self, *_):
        self.device.close()

    # ---- Buffers

    def dtype(self, number):
        return np.dtype(DTYPES[self.manifest["buffers"][number]["type"]])

    def allocate(self, number, *shape):
        buffer = self.manifest["buffers"][number]
        assert math.prod(shape) <= buffer.get("most_elements", math.inf)
        size = divide_up(math.prod(shape) * self.dtype(number).itemsize, 4) * 4
        is_misplaced = not self.hurried and buffer["role"] != "spill"
        self.buffers[number] = self.device.allocate(size, buffer["alignment"] * is_misplaced)
        self.shapes[number] = shape

    def upload(self, number, buffer):
        """A result or a derivative that is not given starts at zero."""
        array = self.given.get(buffer["name"])
        if array is None:
            model = self.shapes.get(buffer.get("of"), ())
            shape = [model[axis] if n is None else n for axis, n in enumerate(buffer["shape"])]
            array = np.zeros(shape, self.dtype(number))
        assert array.dtype == self.dtype(number)
        assert all(n in (None, m) for n, m in zip(buffer["shape"], array.shape, strict=True))
        self.allocate(number, *array.shape)
        self.device.write(self.buffers[number], array.tobytes())

    def read(self, number, count=None):
        count = math.prod(self.shapes[number]) if count is None else count
        data = self.device.read(self.buffers[number], count * self.dtype(number).itemsize)
        return np.frombuffer(data, self.dtype(number))

    def __getitem__(self, name):
        number = [buffer["name"] for buffer in self.manifest["buffers"]].index(name)
        return self.read(number).reshape(self.shapes[number])

    # ---- What the host knows

    def argument_bits(self, item):
        argument = self.manifest["arguments"][item["argument"]]
        numbers = np.array(self.given[argument["name"]], DTYPES[argument["type"]])
        assert list(numbers.shape) == argument["shape"]
        return int.from_bytes(numbers.ravel()[item["part"]].tobytes(), "little")

    def evaluate(self, entry):
        """Each of the entry's values, as unsigned."""
        values = []
        for value in entry["values"]:
            operands = [values[position] for position in value.get("of", ())]
            match value["op"]:
                case "constant":
                    number = int(value["bits"], 16)
                case "argument":
                    number = self.argument_bits(value)
                case "extent":
                    number = self.shapes[value["buffer"]][value["axis"]]
                case "load":
                    number = self.read(value["buffer"])[operands[0]]
                case op:
                    number = OPS[op](*operands)
            self.tally[value["op"]] += 1
            values.append(wrap(int(number), value["type"]))
        types = (value["type"] for value in entry["values"])
        return [wrap(number, "u" + type[1:]) for number, type in zip(values, types, strict=True)]

    def field_value(self, field, dispatch):
        match field["holds"]:
            case "zero":
                return 0
            case "count" | "first" | "lanes" | "retry" | "packs" as name:
                return dispatch[name]
            case "argument":
                return self.argument_bits(field)
            case "extent":
                return self.shapes[field["buffer"]][field["axis"]]
            case "address":
                return self.buffers[field["buffer"]].address
            case "origin":
                return self.buffers[field["buffer"]].margin // self.dtype(field["buffer"]).itemsize
            case "key":
                return self.keys[field["key"]] >> 32 * field["part"] & 0xFFFFFFFF
            case "trips":
                return dispatch["trips"][field["axis"]]
            case "capacity":
                return dispatch["capacities"][field["stream"]]
            case name:
                return odometer(dispatch["trips"], dispatch["first"])[field["axis"]][name]

    def fill(self, block, dispatch):
        data = bytearray(block["size"])
        for field in block["fields"]:
            offset, size = field["offset"], field["size"]
            value = self.field_value(field, dispatch) % (1 << 8 * size)
            data[offset : offset + size] = value.to_bytes(size, "little")
        return bytes(data)

    # ---- Steps

    def run(self, steps):
        for step in self.manifest[steps] if isinstance(steps, str) else steps:
            self.tally[step["do"]] += 1
            match step["do"]:
                case "barrier":
                    self.device.barrier()
                case "zero":
                    self.device.zero(self.buffers[step["buffer"]])
                case "copy":
                    self.device.copy(self.buffers[step["buffer"]], self.buffers[step["from"]])
                case _:
                    assert step["do"] == "run"
                    self.run_entry(self.manifest["entry_points"][step["entry_point"]], step)

    def run_entry(self, entry, step):
        values = self.evaluate(entry)
        trips = [values[position] for position in entry["trips"]]
        streams = entry["streams"]
        capacities = [values[stream["depth"]] if "depth" in stream else 2 for stream in streams]
        most = min(entry["most_count"], 65535 * entry["group"] if self.hurried else 203)
        if entry.get("whole_groups"):
            most = max(most // entry["group"], 1) * entry["group"]
        for first in range(0, math.prod(trips), most):
            if first:
                self.device.barrier()
            count = min(most, math.prod(trips) - first)
            dispatch = {"first": first, "count": count, "trips": trips, "capacities": capacities}
            dispatch |= {"retry": 0, "packs": 0, "lanes": min(entry["group"], count)}
            if self.roles.get("pending") in entry["writes"]:
                self.allocate(self.roles["pending"], count)
            while self.grow(entry, capacities, self.dispatch(entry, dispatch)):
                self.tally["retry"] += 1
                self.run(step.get("before_retry", ()))
                dispatch["retry"] = 1

    @staticmethod
    def grow(entry, capacities, status):
        before = list(capacities)
        for number, stream in enumerate(entry["streams"]):
            if "measured" in stream:
                capacities[number] = int(status[stream["measured"]]) or capacities[number]
        return capacities != before

    def count_threads(self, entry, dispatch):
        """Sets `packs` if the dispatch may have any."""
        pack, count, trips = entry.get("pack"), dispatch["count"], dispatch["trips"]
        if not pack or not self.hurried:
            return count
        fields = entry["parameter"]["fields"] + entry.get("spill", {"fields": []})["fields"]
        remainders = [self.field_value(f, dispatch) % f.get("multiple", 1) for f in fields]
        if any(remainders) or dispatch["first"] % pack or (len(trips) > 1 and trips[-1] % pack):
            return count
        self.tally["packs"] += 1
        dispatch["packs"] = count // pack
        return max(count // pack, count % pack)

    def dispatch(self, entry, dispatch):
        """Returns the status."""
        if self.roles.get("saved") in entry["reads"] + entry["writes"]:
            pairs = zip(entry["streams"], dispatch["capacities"], strict=True)
            words = sum(stream["words"] * capacity for stream, capacity in pairs)
            slots = divide_up(dispatch["count"], entry["group"]) * dispatch["lanes"]
            self.allocate(self.roles["saved"], slots * words)
        if "status" in entry:
            self.allocate(self.roles["status"], entry["status"]["words"])
            self.device.zero(self.buffers[self.roles["status"]])
            self.device.barrier()
        if "spill" in entry:
            self.tally["spill"] += 1
            self.allocate(self.roles["spill"], divide_up(entry["spill"]["size"], 8))
        groups = divide_up(self.count_threads(entry, dispatch), entry["group"])
        if entry.get("strides") and self.hurried and groups > 2:
            self.tally["strides"] += 1
            groups = 2
        if "spill" in entry:
            self.device.write(
                self.buffers[self.roles["spill"]], self.fill(entry["spill"], dispatch)
            )
        self.device.dispatch(entry, self.fill(entry["parameter"], dispatch), self.buffers, groups)
        if "status" not in entry:
            return None
        status = self.read(self.roles["status"])
        self.deliver(entry["status"], status)
        return status

    # ---- Messages

    def spell(self, number, words):
        """A message's text, and how many words its values took."""
        text, used = "", 0
        for piece in self.manifest["messages"][number]["pieces"]:
            text += piece["text"]
            if "type" not in piece:
                continue
            value = np.frombuffer(words[used:].tobytes()[:8], DTYPES[piece["type"]], 1)[0]
            used += divide_up(value.itemsize, 4)
            usual = {"f64": ".12f", "f32": ".6f", "f16": ".6f"}.get(piece["type"], "d")
            form = piece.get("format", usual)
            if "." in form and form[-1] in "doxX":  # which only Python's `%` takes
                text += f"%{form.replace('<', '-')}" % value.item()
            else:
                text += format(value.item(), form)
        return text, used

    def deliver(self, layout, status):
        if logged := int(status[layout["logged"]]):
            log = self.read(self.roles["log"], min(logged, *self.shapes[self.roles["log"]]))
            while len(log) and log[0]:
                text, used = self.spell(log[0] - 1, log[1:])
                self.printed += text
                log = log[1 + used :]
        for number in range(layout["warning_count"]):
            if status[layout["warnings"] + number]:
                self.warnings.add(self.spell(number, None)[0])
        if fault := status[layout["fault"]]:
            text, _ = self.spell(fault - 1, status[layout["fault_values"] :])
            message = self.manifest["messages"][fault - 1]
            raise Fault(f"{message['file']}:{message['line']}: {text}")
