"""Shows that `adjoin fuzz` can see: plants one fault at a time, and counts the programs to find it.

    python3 scripts/plant_faults.py [--seeds N] [WORD...]

It needs a finished build, from which it links a faulty command. Words choose faults by name.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_PROGRAMS = 5000
INTERP, CPU, VULKAN = (("--device", device) for device in ("interp", "cpu", "vulkan"))
AMDGPU = ("--target", "amdgpu:gfx1100")


@dataclass(frozen=True)
class Fault:
    name: str
    flags: tuple[str, ...]
    file: str
    right: str
    wrong: str


FAULTS = (
    Fault(
        "a format dropped by loading 8 bits at a time",
        AMDGPU,
        "src/codegen/llvm/amdgpu/texels.c",
        "    Term texel = access_texel(thread, access, empty_texel(thread, access), false);",
        "    Term texel = empty_texel(thread, access);"
        "    if (texel_size(ir_format_of(thread->function, access.memory)) == 1)"
        "        return convert(&thread->writer, texel.type,"
        "                       access_texel(thread, access, number_of(thread, AJ_U8, 0), false));"
        "    texel = access_texel(thread, access, texel, false);",
    ),
    Fault(
        "a format dropped by a store of an integer, which wraps and does not clamp",
        INTERP,
        "src/opt/formats.c",
        "    if (access.value)\n",
        "    if (op == OP_STORE && format_is_integer(format) && "
        "        type_in(ir_type(builder->function, access.value), INTEGERS))"
        "        access.value = ir_cast(builder, format_table[format].raw, access.value);"
        "    if (access.value)\n",
    ),
    Fault(
        "a missing ArrayStride",
        VULKAN,
        "src/codegen/spirv/pointers.c",
        "        spirv_decorate(module, WORDS(elements, SpvDecorationArrayStride,",
        "    if (type_size(cell->view) != 2)"
        "        spirv_decorate(module, WORDS(elements, SpvDecorationArrayStride,",
    ),
    Fault(
        "a bool stored by bitcast",
        VULKAN,
        "src/codegen/spirv/arithmetic.c",
        "    const Spelling *row = &spellings[op];",
        "    if (op == OP_SELECT && type == AJ_U8 &&"
        "        operands.items[1] == spirv_constant(module, type, 1))"
        "        return shader_op(shader, SpvOpBitcast, type, WORDS(operands.items[0]));"
        "    const Spelling *row = &spellings[op];",
    ),
    Fault(
        "recomputation from overwritten memory",
        INTERP,
        "src/autodiff/plan.c",
        "        if (plan->performed[others.items[i]] &&",
        "        if (false &&",
    ),
    Fault(
        "a slot chosen by the induction variable",
        INTERP,
        "src/tile/pipeline.c",
        "    ir_set(builder, previous, number);",
        "    follow_recipe(piper, iteration);"
        "    for (uint32_t i = piper->pipe->recipe.count; i-- > 0;) {"
        "        Value scaled = piper->pipe->recipe.items[i];"
        "        if (ir_op(distributor->plan->function, scaled) == OP_MUL)"
        "            number = ir_cast(builder, AJ_I32, ir_with(builder, OP_REM,"
        "                ir_cast(builder, AJ_U32, distributor->rewriter.map[scaled]), last + 1));"
        "    }"
        "    ir_set(builder, previous, number);",
    ),
    Fault(
        "a dropped K tail",
        CPU,
        "src/tile/simd.c",
        "    stretch = stretch > LONGEST_STRETCH / 4 ? stretch : size.depth;",
        "    stretch = MIN(size.depth, 4);",
    ),
    Fault(
        "a shift by exactly the width left unguarded",
        CPU,
        "src/opt/lower_partial_ops.c",
        "    Value fits = ir_with(builder, OP_LT,",
        "    Value fits = ir_with(builder, OP_LE,",
    ),
    Fault(
        "the lowest integer divided by -1 left unguarded",
        CPU,
        "src/opt/lower_partial_ops.c",
        "    if (is_signed) {",
        "    if (false) {",
    ),
    Fault(
        "x + 0.0 folded to x, which keeps a negative zero",
        INTERP,
        "src/opt/fold.c",
        "(op == OP_ADD && is_negative_zero(folder, b))",
        "(op == OP_ADD && (is_negative_zero(folder, b) || is(folder, b, 0)))",
    ),
    Fault(
        "halves rounded away from zero at a tie",
        CPU,
        "src/opt/lower_halves.c",
        "ir_binary(builder, OP_ADD, nudged, odd)",
        "ir_with(builder, OP_ADD, nudged, 1)",
    ),
    Fault(
        "overlapping arguments taken to be apart",
        INTERP,
        "src/runtime/arguments.c",
        "        if (*group_of_slot(kernel, slot) == merged)",
        "        if (false)",
    ),
    Fault(
        "a load forwarded into a loop that stores after it",
        INTERP,
        "src/opt/forward.c",
        "            end = function->values.count;",
        "            end = load;",
    ),
    Fault(
        "a tape that forgets overwritten cells",
        INTERP,
        "src/runtime/tape/copies.c",
        "        Copy *copy = copy_cells(tape, FOR_WINDOW, use->storage, &part);",
        "        Copy *copy = NULL;",
    ),
    Fault(
        "the derivative of min given to the first operand at a tie",
        INTERP,
        "src/autodiff/rules.c",
        "op == OP_MIN ? ir_binary(builder, OP_LT, a, b)",
        "op == OP_MIN ? ir_binary(builder, OP_LE, a, b)",
    ),
    Fault(
        "an emulated 8-bit store that clears the next byte",
        VULKAN,
        "src/codegen/spirv/atomics.c",
        "shader_u32(shader, ((uint32_t)1 << type_width(cell->type)) - 1)",
        "shader_u32(shader, 0xffff)",
    ),
)


def faulty_source(fault: Fault) -> str:
    source = (ROOT / fault.file).read_text()
    if source.count(fault.right) != 1:
        raise ValueError(f"{fault.file} no longer has one place for {fault.name}")
    return source.replace(fault.right, fault.wrong)


def build_with(fault: Fault, build: Path, folder: Path) -> Path:
    """Links the command as CMakeLists.txt does, with one file compiled anew."""
    objects: dict[str, list[str]] = {"adjoin_objects": [], "fuzz_objects": [], "adjoin_command": []}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = str(Path(entry["directory"], words[words.index("-o") + 1]))
        target = Path(output.partition(".dir/")[0]).name
        if target == "adjoin_objects" and Path(entry["file"]) == ROOT / fault.file:
            output, source = str(folder / "faulty.o"), folder / "faulty.c"
            source.write_text(faulty_source(fault))
            flags = words[: words.index("-o")]
            subprocess.run([*flags, "-w", "-O0", "-o", output, "-c", source], check=True)
        objects.get(target, []).append(output)
    joined, command = folder / "joined.o", folder / "adjoin"
    insides = objects["adjoin_objects"] + objects["fuzz_objects"]
    subprocess.run(["ld", "-r", "-o", joined, *insides], check=True)
    subprocess.run(["objcopy", "--localize-hidden", joined], check=True)
    subprocess.run(["cc", "-o", command, *objects["adjoin_command"], joined, "-lm"], check=True)
    return command


def programs_to_find(command: Path, fault: Fault, seed: int) -> tuple[int, str]:
    """The number of the first program with a finding, and how that begins."""
    words = [str(command), "fuzz", *fault.flags, "--seed", str(seed), "--count", str(MOST_PROGRAMS)]
    variables = os.environ | {"ADJOIN_VULKAN_VALIDATE": "1"}
    with subprocess.Popen(
        words, cwd=command.parent, env=variables, stdout=subprocess.PIPE, text=True
    ) as fuzzer:
        first = fuzzer.stdout.readline() if fuzzer.stdout else ""
        fuzzer.kill()
    found = re.match(r"program (\d+), of seed \d+: (.*)", first)
    return (int(found[1]), found[2]) if found else (MOST_PROGRAMS + 1, "NOT FOUND")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=3, help="how many runs each fault gets")
    options = parser.parse_args()
    missed = 0
    for fault in FAULTS:
        if options.words and not any(word in fault.name for word in options.words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            command = build_with(fault, ROOT / "build", Path(folder))
            runs = [programs_to_find(command, fault, 10**6 * run) for run in range(options.seeds)]
        counts = [count for count, _ in runs]
        missed += max(counts) > MOST_PROGRAMS
        print(
            f"{fault.name}: median {statistics.median(counts)} of {counts}\n    {runs[0][1][:150]}"
        )
        sys.stdout.flush()
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
