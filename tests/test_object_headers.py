"""An object's header suits C and C++ programs, takes any names, and refuses bad arguments."""

import os
import re

import pytest

from build_tools import SQUARE, write_kernel
from harness import ROOT, command, fails
from object_tools import IS_X86, STRICT, build_object, declarations, execute, succeed

SCALE = """
    @aj.kernel
    def scale(by: aj.template(), x: Row, y: Row):
        for i in x:
            y[i] = by * x[i]
"""


def run_program(folder, text, *objects, cc=("cc", "-std=c11"), under=()):
    (folder / "main.c").write_text(f"#include <stdio.h>\n{text}\n")
    succeed(folder, *cc, *STRICT, "main.c", "-x", "none", *objects, "-pthread", "-o", "main")
    return succeed(folder, *under, "./main")


def test_builds_of_one_kernel_meet_in_a_program_and_a_library(tmp_path):
    for by, words in {2: [], 3: [], 5: ["--name", "scale5", "--grad"]}.items():
        build_object(tmp_path, SCALE, "object", f"by={by}", *words, out=f"by{by}.o")
    build_object(tmp_path, SCALE, "object", "by=2", out="again.o")
    (tmp_path / "other.c").write_text(
        '#include "by3.h"\nint triple(float *x) { return scale_forward(0, x, 1, x + 1, 1); }\n'
    )
    library = ["-shared", "-fPIC", "-Wl,-z,text,--fatal-warnings", "-o", "other.so"]
    succeed(tmp_path, "cc", "other.c", "by3.o", *library)
    text = f"""
        #include "by2.h"
        #include "by5.h"
        #include "again.h"
        #include "{ROOT}/include/adjoin.h"
        int triple(float *x);
        int main(void) {{
            float x[4] = {{1}};
            int status = triple(x) | scale_forward(0, x + 1, 1, x + 2, 1);
            status |= scale5_forward(0, x + 2, 1, x + 3, 1);
            printf("%d %g %g %g", status, x[1], x[2], x[3]);
        }}"""
    objects = ["by2.o", "again.o", "by5.o"]
    assert run_program(tmp_path, text, *objects, "./other.so") == "0 3 6 30"
    assert run_program(tmp_path, text, *objects, "by3.o", "other.c") == "0 3 6 30"
    stale = execute(tmp_path, "cc", "main.c", "other.c", "by3.o", "by5.o")
    assert "undefined reference to `adjoin_scale_" in stale.stderr


@pytest.mark.parametrize("cc", [("cc", "-std=gnu11", "-O2"), ("c++", "-std=c++11", "-xc++")])
def test_names_stay_data_in_c_and_cpp(tmp_path, cc):
    file = os.fsdecode(b'a"\\\n*??\xff\xe2\x80\xae%s.py')
    names = ["é", "u00e9", "new", "int64_t", "N", "errno", "linux", "call", "_Bool", "x_grad"]
    names += ["x_shape0", "aj_1", "numbers", "seed"]
    formals = ", ".join(f"{name}: aj.i32" for name in names)
    source = f"""import adjoin as aj
@aj.kernel
def größe(x: aj.types.NDArray[aj.f32, 1], {formals}) -> aj.f32:
    print("ajd_ */ ??/ %n\\\\", {", ".join(names)})
    return x[0] * seed + aj.floor(aj.random())
"""
    (tmp_path / file).write_text(source)
    command("build", file, "größe", "--target", "object", "--grad", "-o", "k.o", cwd=tmp_path)
    header = (tmp_path / "k.h").read_bytes().decode("ascii")
    assert " ".join(formal.name for formal in declarations(header)["gru00f6u00dfe_gradient"]) == (
        "x x_grad_2 x_shape0_2 u00e9 u00e9_2 new_ int64_t_ N_ errno_ linux_ call p_Bool x_grad "
        "x_shape0 aj_1_ numbers seed result result_grad seed_2"
    )
    succeed(tmp_path, cc[0], "-xc", *cc[1:], *STRICT, "-fsyntax-only", "k.h")
    numbers = ", ".join(map(str, range(len(names))))
    text = f"""
        #include <errno.h>
        #define N 1
        #include "k.h"
        static void listen(void *user, bool is_warning, const char *text) {{
            printf("%s %d <%s>", (char *)user, is_warning, text);
        }}
        int main(void) {{
            float x = 2, y = 0;
            static aj_call call;
            call.message = listen;
            call.user = (void *)"heard";
            gru00f6u00dfe_forward(&call, &x, 1, {numbers}, &y, 0);
            gru00f6u00dfe_forward(&call, &x, -1, {numbers}, &y, 0);
            FILE *file = fopen("error", "w");
            printf(" %g %d", y, fputs(call.error, file) >= 0 && !fclose(file));
        }}"""
    printed = f"heard 0 <ajd_ */ ??/ %n\\ {numbers.replace(',', '')}\n> 26 1"
    assert run_program(tmp_path, text, "k.o", cc=cc) == printed
    assert (tmp_path / "error").read_bytes().startswith(os.fsencode(file) + b":3:")


def test_bad_arrays_are_refused_before_anything_is_written(tmp_path):
    source = """
        @aj.kernel
        def dot(a: aj.types.NDArray[aj.math.vec2, 2], b: Row, y: Row):
            for i in y:
                y[i] = a[0, i].sum() * b[i]
    """
    build_object(tmp_path, source, "object", "--grad")
    cases = {
        "forward(&c, m, 1, 2, m, 2, m + 3, 2)": "'y' is written and overlaps 'a'",
        "forward(&c, m, 1, 2, m + 9, 2, m + 8, 2)": "'y' is written and overlaps 'b'",
        "forward(&c, m, 1, 2, 0, 2, m + 8, 2)": "'b' is a null pointer",
        "forward(&c, m, 1, -2, m, 2, m + 8, 2)": "'a' has an extent of -2",
        "forward(&c, m, 1 << 15, 1 << 15, m, 2, m + 8, 2)": "'a' has more than the 1073741311 ",
        "forward(&c, m, 1, 2, (float *)((char *)m + 2), 2, m + 8, 2)": "'b' is not aligned to 4",
        "gradient(&c, m, m + 8, 1, 2, m, m + 11, 2, m + 4, m + 6, 2)": "'b.grad' .* 'a.grad'",
        "gradient(&c, m, m + 8, 1, 2, m, m + 12, 2, m + 4, m + 4, 2)": "'y.grad' .* 'y'",
        "gradient(&c, m, 0, 1, 2, m, m + 12, 2, m + 4, m + 6, 2)": "'a.grad' is a null pointer",
    }
    calls = "".join(f"if (dot_{call} == AJ_CALL_ARGUMENT) puts(c.error);\n" for call in cases)
    text = f"""
        #include "kernel.h"
        int main(void) {{
            float m[16] = {{1, 2, 3, 4}}, before[16] = {{1, 2, 3, 4}};
            aj_call c = {{0}};
            {calls}
            int status = memcmp(m, before, sizeof m) | dot_forward(0, 0, 0, 9, 0, 0, 0, 0);
            status |= dot_forward(0, m, 1, 2, m, 2, m + 4, 2);
            printf("%d %g %g", status, m[4], m[5]);
        }}"""
    *errors, last = run_program(tmp_path, text, "kernel.o").splitlines()
    for error, pattern in zip(errors, cases.values(), strict=True):
        assert re.match(rf"kernel.py:4:\d+: error: {pattern}", error)
    assert last == "0 3 14"


@pytest.mark.skipif(not IS_X86, reason="needs hardware: x86-64")
def test_a_processor_that_lacks_the_set_is_an_error(tmp_path):
    sets = ["avx512", "avx2", "sse"]
    for name in sets:
        build_object(tmp_path, SQUARE, f"object:{name}", "--name", name, out=f"{name}.o")
    text = "".join(f'#include "{name}.h"\n' for name in sets)
    text += "int main(void) { float x = 3, y = 0; aj_call c = {0}; int status;"
    for name in sets:
        text += f'status = {name}_forward(&c, &x, 1, &y, 1); printf("%d %g, ", status, y);'
    objects = [f"{name}.o" for name in sets]
    old = ["qemu-x86_64", "-cpu", "Nehalem"]
    printed = run_program(tmp_path, text + "puts(c.error); }", *objects, under=old)
    assert re.match(r"1 0, 1 0, 0 9, .*needs AVX2, which the processor lacks", printed)
    assert succeed(tmp_path, *old[:2], "Haswell", "./main").startswith("1 0, 0 9, 0 9,")
    wrong = execute(tmp_path, "aarch64-linux-gnu-gcc", "-c", "main.c")
    assert "has SSE2 code, which is for another processor" in wrong.stderr


@pytest.mark.parametrize(
    ("words", "env", "pattern", "status"),
    [
        ("--target object:avx", {}, "no target 'object:avx'.*sse, avx2", 2),
        ("--target object --features all", {}, "features are for the target spirv", 2),
        ("--target object --name a-b", {}, "'a-b' must be ASCII letters", 2),
        ("--target ptx --name a", {}, "a name is for .* the target object", 2),
        ("--target object", {"ADJOIN_LLVM": "none"}, "needs the package libllvm15", 1),
    ],
)
def test_a_bad_command_writes_nothing(tmp_path, words, env, pattern, status):
    kernel = write_kernel(tmp_path, SQUARE)
    with fails(pattern, status):
        command("build", *kernel, *words.split(), "-o", "k.o", cwd=tmp_path, env=env)
    assert os.listdir(tmp_path) == ["kernel.py"]


def test_only_a_generated_header_is_replaced(tmp_path):
    (tmp_path / "mine.h").write_text("// Mine\n")
    with fails("cannot write mine.h: a file that adjoin did not generate"):
        build_object(tmp_path, SQUARE, out="mine.o")
    assert (tmp_path / "mine.h").read_text() == "// Mine\n"
    build_object(tmp_path, SQUARE, out="k")
    build_object(tmp_path, SQUARE, "object", "--grad", out="k")
    assert "square_gradient" in (tmp_path / "k.h").read_text()
    assert sorted(os.listdir(tmp_path)) == ["k", "k.h", "kernel.py", "mine.h"]


def test_a_gradient_that_needs_what_was_overwritten_is_refused(tmp_path):
    with fails("line 6 overwrites; a built gradient has no tape"):
        build_object(tmp_path, SQUARE.replace("y[i] =", "x[i] ="), "object", "--grad")
