"""Writes kernels that are dense with integer arithmetic, and the edge cases to run them on.

A driver's peephole faults need one idiom and one value, which a fuzzed program seldom brings
together. Here each expression meets every pair of 32 values.
"""

import random

import numpy as np

TYPES = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
OPERATORS = ["+", "-", "*", "&", "|", "^", "//", "%"]
FORMS = [*OPERATORS, "<<", ">>", "negate", "invert", "abs", "min", "max", "clamp", "select"]
FORMS += ["choose", "cast", "cast", "truth", "float"]
EDGES = [0, 1, 2, 3, 7, -1, -2, -7, 255, 256, 65535, 2**32 - 1, 2**32, 2**32 + 1, 2**63 + 1]
EDGES += [edge for width in (7, 15, 31) for edge in (2**width - 1, 2**width, -(2**width))]
EDGES += [2**63 - 1, 2**63, *map(random.Random(0).getrandbits, (64, 64, 64, 64, 40, 20))]
VALUES = np.array([edge % 2**64 for edge in EDGES], "u8")
UNIFORMS = [(1, 0), (2**63, 2**64 - 1), (EDGES[27], EDGES[28]), (2**64 - 128, 3)]  # u and s


def kernel_of(expressions, name="main"):
    """Of a and b, which vary, of u, which is loaded, of the argument s, and of the index j."""
    stores = (
        f"        y[{k}, j] = aj.cast({text}, aj.u64)\n" for k, text in enumerate(expressions)
    )
    return f"""
@aj.kernel
def {name}(s: aj.u64, x: aj.types.ndarray(aj.u64, 1), y: aj.types.ndarray(aj.u64, 2)):
    for j in range(y.shape[1]):
        a, b, u = x[j % 32], x[j // 32], x[32]
{"".join(stores)}"""


def arguments(count):
    """For each launch of a kernel of so many expressions."""
    for u, s in UNIFORMS:
        x = np.append(VALUES, np.uint64(u))
        yield {"s": s, "x": x, "y": np.zeros((count, len(VALUES) ** 2), "u8")}


class Writer:
    """Each draws on its own few types and forms, so that they meet."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.types = self.rng.sample(TYPES, self.rng.choice([1, 2, 3]))
        self.forms = self.rng.sample(FORMS, self.rng.choice([3, 5, 8, len(FORMS)]))

    def constant(self, type_):
        width, rng = int(type_[1:]), self.rng
        top, power = 1 << width - 1, 1 << rng.randrange(width)
        choices = [0, 0, 1, 1, 2, 3, -1, -2, top, top - 1, power, power - 1, rng.getrandbits(width)]
        offset = top if type_[0] == "i" else 0
        return f"aj.{type_}({(rng.choice(choices) + offset) % (2 * top) - offset})"

    def operand(self, type_, depth):
        return self.constant(type_) if self.rng.random() < 0.45 else self.number(type_, depth)

    def relation(self):
        return self.rng.choice(["<", "<=", "==", "!=", ">", ">="])

    def truth(self, depth):
        type_ = self.rng.choice(self.types)
        text = (
            f"({self.number(type_, depth - 1)} {self.relation()} {self.operand(type_, depth - 1)})"
        )
        if self.rng.random() < 0.2:
            return f"({text} {self.rng.choice(['&', '|', '!='])} {self.truth(depth - 1)})"
        return text

    def number(self, type_, depth):
        rng, width = self.rng, int(type_[1:])
        if depth <= 0 or rng.random() < 0.12:
            return f"aj.cast({rng.choice('ababusj')}, aj.{type_})"
        form = rng.choice(self.forms)
        if form == "truth":
            return f"aj.cast({self.truth(depth)}, aj.{type_})"
        if form in ("cast", "float"):
            text = self.number(rng.choice(self.types), depth - 1)
            if form == "float":
                text = f"aj.cast({text}, aj.{rng.choice(['f32', 'f64'])})"
            return f"aj.cast({text}, aj.{type_})"
        x, y = self.number(type_, depth - 1), self.operand(type_, depth - 1)
        if form in OPERATORS:
            return f"({x} {form} {y})" if rng.random() < 0.75 else f"({y} {form} {x})"
        if form in ("<<", ">>"):
            count = rng.choice([1, width - 1, width // 2, rng.randrange(width)])
            count = f"aj.{type_}({count})" if rng.random() < 0.7 else f"({y} & {width - 1})"
            return f"aj.cast({x} {form} {count}, aj.{type_})"
        if form == "select":
            return f"aj.select({self.truth(depth)}, {x}, {y})"
        if form == "choose":  # as extremes, sizes and saturating sums are written out
            ends = [x, y, x, y, f"-{x}", f"{x} - {y}", f"{x} + {y}", f"aj.{type_}(0)"]
            return f"aj.select({x} {self.relation()} {y}, {', '.join(rng.sample(ends, 2))})"
        return {
            "negate": f"(-{x})",
            "invert": f"(~{x})",
            "abs": f"abs({x})",
            "min": f"aj.min({x}, {y})",
            "max": f"aj.max({x}, {y})",
            "clamp": f"aj.max(aj.{type_}(0), aj.min({x}, {y}))",
        }[form]

    def expression(self):
        if self.rng.random() < 0.35:
            return self.truth(3)
        return self.number(self.rng.choice(self.types), self.rng.choice([2, 3, 4]))


def random_expressions(seed, count=8):
    writer = Writer(seed)
    return [writer.expression() for _ in range(count)]
