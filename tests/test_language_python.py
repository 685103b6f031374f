"""Idioms of plain Python: a loop that reuses a name, a return from a loop, `in` and `round`."""

import itertools

import pytest

from harness import Kernel, fails, zeros
from language import check_types, check_values, kernel, printed
from test_language_control import check_against_python

HEADER = "@aj.kernel\ndef main(y: aj.types.ndarray(int), n: int) -> int:\n"
LOOPS = ["range(n)", "aj.static(range(3))", "(4, 1, 2)", "(n, 7)"]
FOLD = "y[0] = (y[0] * 7 + k) % 10007"


@pytest.mark.parametrize(
    "last", ["pass", "if k == 1: break", "k += 2", "k = k + n", "if k == n - 2: continue"]
)
def test_a_loop_assigns_the_variable_whose_name_it_takes(last, device):
    source = HEADER + "    k = 9\n    if n >= 0:\n"
    for loop in LOOPS:
        source += f"        for k in {loop}:\n            {FOLD}\n            {last}\n"
        source += f"        {FOLD}\n"
    check_against_python(source + "    return k\n", device, [0, 3])


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(LOOPS, LOOPS)))
def test_a_nested_loop_assigns_the_outer_loops_variable(outer, inner):
    source = f"""{HEADER}
    k = 9
    if n >= 0:
        for k in {outer}:
            {FOLD}
            for k in {inner}:
                {FOLD}
            {FOLD}
    return k
"""
    check_against_python(source, "interp", [0, 3])


def test_a_name_is_private_to_a_parallel_loop_and_can_be_assigned_after_it(device):
    source = f"""{HEADER}
    i, k = 3, 5
    for i in range(4):
        for k in range(n):
            y[i] += k * i
        k = i + 1
        for i in range(k):
            pass
        y[i] += k
    i = n + 1
    return i
"""
    check_against_python(source, device, [0, 3])


def test_an_unrolled_loops_variable_stays_a_constant():
    body = "k = 7\nfor k in aj.static(range(2)):\n    print(aj.static('ab'[k]))\nprint(k)"
    assert printed(body) == ["a", "b", "1"]


def test_a_global_that_a_loop_had_hidden_gets_a_warning():
    result = kernel("for k in range(2): pass\nprint(k)", top="k = 5").run()
    assert "warning: this is the 'k' from outside the function" in result.stderr


def test_a_functions_loop_with_a_break_is_serial(device):
    source = f"""
@aj.func
def total(n):
    s, k = 0, -1
    for k in range(n):
        s += k
        if s > 5:
            break
    return 100 * s + k

{HEADER}    return total(n)
"""
    check_against_python(source, device, [0, 3, 50])


def test_the_break_of_an_inner_loop_leaves_a_functions_loop_parallel():
    top = "@aj.func\ndef fill(y):\n    for i in y:\n        while True:\n"
    top += "            y[i] += 1\n            if y[i] > i: break"
    tasks = kernel("fill(y)", "y: aj.types.ndarray(int, 1)", top).explain()["tasks"]
    assert [task["axes"] for task in tasks] == [1]


FIND = f"""
@aj.func
def find(n):
    if n < 0:
        return -1, True
    else:
        for k in range(8):
            if k * k >= n:
                return k, True

{HEADER}    for i in range(4):
        k, found = find(n + 20 * i)
        y[i] = 10 * k + found
    return 0
"""


def test_a_function_may_end_in_a_loop_that_returns(device):
    check_against_python(FIND, device, [-15])
    with fails(r"find\(\) reached its end without returning a value"):
        Kernel(FIND, device=device).run(y=zeros(4), n=20)
    result = Kernel(FIND, device=device, flags=["--unchecked"]).run(y=zeros(4), n=20)
    assert result["y"].tolist() == [51, 71, 0, 0]


def test_enumerate_and_in_take_run_time_values(device):
    source = f"""{HEADER}
    for j, k in enumerate(range(5, n, -2)):
        y[j] = k
    s = 0
    if n < 9:
        for j, k in enumerate(reversed(range(n, 7)), 3):
            s = 3 * s + j * k + (k in (1, 3.0, 4)) + 2 * (2 not in [j, k]) + (k in ())
    return s
"""
    check_against_python(source, device, [0, 2, 8])


@pytest.mark.parametrize("loop", ["if True", "for i in range(1)"])
def test_adding_to_a_truth_value_converts_with_a_warning(loop, device):
    body = f"a, b = n > 0, n < 0\n{loop}:\n    a += n > 0\n    b += n > 0\nprint(a, b)"
    result = kernel(body, "n: int", device=device).run(n=1)
    assert result.stdout == "1 1\n"
    assert result.stderr.count("storing i32 in u1 may lose precision") == 2


def test_the_built_in_round_is_pythons(device):
    numbers = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, 2.75, -3.25, 8388607.5]
    setup = "".join(f"a{i} = {number}\n" for i, number in enumerate(numbers))
    check_values({f"round(a{i})": round(a) for i, a in enumerate(numbers)}, setup, device=device)
    check_types({"round(a0)": "i32", "round(aj.Vector([a0, a1]))": "i32"}, setup)


def test_an_augmented_assignment_reads_its_target_last():
    body = "t = aj.Vector([2])\ndef f():\n    t[0] = 5\n    return 3\nt[0] *= f()\nprint(t)"
    assert printed(body) == ["[15]"]


def test_an_ellipsis_is_not_none():
    texts = ["... is None", "... == None", "... is Ellipsis", "bool(...)", "[...]"]
    texts += ["{None: 1, ...: 2}[None]", "(None, ...).index(...)"]
    assert printed("\n".join(f"aj.static_print({text})" for text in texts)) == [
        str(eval(text)) for text in texts
    ]
    with fails("Ellipsis"):
        printed("print((1, 2)[...:1])")


def test_an_ellipsis_stands_for_no_index_and_for_any_rank():
    program = kernel("y[..., 1] = 3", "y: aj.types.NDArray[aj.i32, ...]")
    assert program.run(y=zeros(2))["y"].tolist() == [0, 3]


def test_hints_change_nothing():
    body = """
    aj.block_local(x)
    aj.cache_read_only(x)
    for i in x:
        x[aj.loop_unique(i)] = aj.assume_in_range(i + 1, i, 0, 2)
    """
    assert kernel(body, "x: aj.types.ndarray(int, 1)").run(x=zeros(3))["x"].tolist() == [1, 2, 3]
