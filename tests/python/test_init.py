"""`init` and `reset`, the names of missing features, threads, and the interpreter's exit."""

import inspect
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest

import adjoin as aj
from adjoin import _runtime


def run_python(folder, source):
    script = programs.write(folder, "import adjoin as aj\n" + textwrap.dedent(source))
    return programs.python(script, cwd=folder, timeout=60)


# ---- Devices


def test_gpu_means_the_cpu_where_the_only_driver_is_software(capsys):
    aj.init(aj.vulkan, enable_fallback=False)
    is_software = any(name in _runtime.session().description for name in ("llvmpipe", "Swift"))
    capsys.readouterr()
    with warnings.catch_warnings(action="error"):
        aj.init(arch=aj.gpu)
    assert aj.cfg.arch == (aj.cpu if is_software else aj.vulkan)
    said = capsys.readouterr().err
    assert f"Starting on {aj.cfg.device}" in said
    assert ("no GPU was found" in said) == is_software


def test_gpu_means_cuda_where_there_is_a_driver_for_it(monkeypatch):
    aj.init(aj.gpu)
    assert (aj.cfg.arch, aj.cfg.device) == (aj.cuda, "cuda:0")
    monkeypatch.setenv("ADJOIN_CUDA", "/absent.so")
    with pytest.warns(aj.AdjoinWarning, match=r"falling back to the CPU \(cuda: .*absent.so"):
        aj.init(aj.cuda)


def test_a_list_takes_the_first_arch_that_is_there_such_as_vulkan():
    aj.init([aj.metal, aj.cuda, aj.vulkan, aj.cpu], enable_fallback=False)
    assert aj.cfg.arch == aj.vulkan


def test_an_absent_arch_falls_back_with_one_warning_at_the_callers_line():
    with pytest.warns(aj.AdjoinWarning, match=r"falling back to the CPU \(metal: ") as caught:
        aj.init([aj.metal, aj.opengl])
    assert [each.filename for each in caught] == [__file__]
    assert aj.cfg.arch == aj.cpu


def test_the_environment_overrides_the_arch_and_gives_defaults(monkeypatch):
    monkeypatch.setenv("ADJOIN_DEVICE", "interp")
    monkeypatch.setenv("TI_DEFAULT_FP", "64")
    monkeypatch.setenv("QD_DEBUG", "1")
    aj.init(aj.metal, enable_fallback=False, debug=False)
    assert (aj.cfg.device, aj.cfg.default_fp, aj.cfg.debug) == ("interp", aj.f64, False)
    monkeypatch.setenv("ADJOIN_DEVICE", "abacus")
    with pytest.raises(RuntimeError, match="no device 'abacus'"):
        aj.init()


def test_the_cpu_loads_neither_a_driver_nor_modules_that_it_may_not_need(tmp_path):
    source = """
        import sys
        aj.init(aj.cpu)
        assert "libvulkan" not in open("/proc/self/maps").read()
        assert not {"PIL", "pygame", "adjoin.gui", "adjoin._grad_check"} & sys.modules.keys()
    """
    assert run_python(tmp_path, source).returncode == 0


# ---- Options


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"speed": 1, "debug": True}, KeyError, "Unrecognized keyword argument.*: speed"),
        ({"default_up": aj.u64}, KeyError, "unsigned type of 'default_ip'"),
        ({"default_fp": aj.i32}, RuntimeError, "default_fp cannot be i32"),
        ({"cpu_max_num_threads": -1}, RuntimeError, "negative"),
        ({"cpu_max_num_threads": 10**6}, RuntimeError, "number of threads"),
        ({"require_version": "2.0"}, RuntimeError, "interface of Taichi 1.7.4"),
        ({"require_tactic": "magic"}, RuntimeError, "coopmat"),
        ({"log_level": "loud"}, RuntimeError, "unknown logging level"),
        ({"arch": 3}, RuntimeError, "arch is a device"),
        ({"arch": aj.metal, "enable_fallback": False}, RuntimeError, "not supported here"),
    ],
)
def test_a_bad_option_is_an_error_that_frees_nothing(options, kind, text):
    x = aj.field(int, 1)
    with pytest.raises(kind, match=text):
        aj.init(**options)
    assert x[0] == 0


def test_options_that_tune_the_rivals_are_accepted_and_can_be_read():
    aj.init(ad_stack_size=64, fast_math=False, require_version="1.6.0", require_tactic="coopmat")
    aj.cfg.print_ir = True
    assert (aj.cfg.ad_stack_size, aj.cfg.print_ir) == (64, True)
    with pytest.raises(AttributeError, match="pass it to init"):
        aj.cfg.debug = True


def test_default_types_hold_in_fields_and_kernels_until_reset():
    @aj.kernel
    def third() -> aj.f64:
        one = 1
        return one / 3

    aj.init(default_fp=aj.f64, default_ip=aj.i64)
    assert (aj.field(float, 1).dtype, aj.ndarray(int, 1).dtype, third()) == (aj.f64, aj.i64, 1 / 3)
    aj.reset()
    assert (aj.field(float, 1).dtype, third()) == (aj.f32, np.float32(1 / 3))


def test_the_seed_decides_random_numbers():
    @aj.kernel
    def draw() -> float:
        return aj.random()

    drawn = [aj.init(random_seed=seed) or draw() for seed in (1, 2**64 - 1, 1)]
    assert drawn[0] == drawn[2] != drawn[1]


@pytest.mark.parametrize("option", ["debug", "check_out_of_bound"])
def test_bounds_are_checked_on_request(option):
    aj.init(cpu_max_num_threads=1, **{option: True})
    x = aj.field(int, 2)

    @aj.kernel
    def poke(i: int):
        x[i] = 1

    with pytest.raises(aj.TaichiAssertionError, match="bounds"):
        poke(2)
    assert "1 thread" in _runtime.session().description


def test_one_thread_runs_iterations_that_feed_one_another_in_order():
    aj.init(cpu_max_num_threads=1)
    x, grid, peak = aj.field(int, 100), aj.field(int, (3, 40)), aj.field(int, ())

    @aj.kernel
    def racing():
        for i in range(1, 100):
            x[i] = x[i - 1] + 1
        for i, j in grid:
            if j > 0:
                grid[i, j] = grid[i, j - 1] + i
        for i in x:
            peak[None] = max(peak[None], x[i] * (40 - x[i]))

    @aj.kernel
    def independent(t: int):
        for j in range(1, 40):
            grid[t + 1, j] += grid[t, j - 1]
            peak[None] += j

    def serial_loops(kernel):
        return sum(note["choice"] == "serial" for note in kernel.report()["decisions"])

    racing()
    assert x.to_numpy().tolist() == list(range(100))
    assert grid.to_numpy().tolist() == [[i * j for j in range(40)] for i in range(3)]
    assert peak[None] == 400
    independent(0)
    assert (serial_loops(racing), serial_loops(independent)) == (3, 0)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_iterations_of_a_loop_print_in_turn(capfd, threads):
    aj.init(cpu_max_num_threads=threads)

    @aj.kernel
    def table():
        for i in range(3):
            for j in range(2):
                print(10 * i + j, end=" ")
            print("|")

    @aj.kernel
    def seldom(n: int):
        for i in range(100):
            if i == n:
                print("found")

    table()
    seldom(7)
    assert capfd.readouterr().out == "0 1 |\n10 11 |\n20 21 |\nfound\n"
    is_serial = any(note["choice"] == "serial" for note in seldom.report()["decisions"])
    assert is_serial == (threads == 1)


def test_the_logging_level_hides_lesser_messages(capsys):
    try:
        aj.init(log_level=aj.WARN)
        aj.info("hidden")
        with pytest.warns(aj.AdjoinWarning, match="2 of 3"):
            aj.warn("{} of {total}", 2, total=3)
        assert not aj.is_logging_effective(aj.INFO)
    finally:
        aj.set_logging_level(aj.INFO)
    aj.info("shown {}")
    assert capsys.readouterr().err == "[Adjoin] shown {}\n"


def test_what_an_earlier_context_held_is_an_error_to_use():
    x, a = aj.Vector.field(2, float, 2, needs_grad=True), aj.ndarray(float, 2)
    element = x[0]
    aj.init()
    aj.root.lazy_dual()
    aj.clear_all_gradients()
    for use in (x.to_numpy, x.grad.to_numpy, lambda: a[0], lambda: a.fill(1), element.norm):
        with pytest.raises(aj.TaichiRuntimeError, match="before the last call of init"):
            use()
    assert str(x) == "<2x1 aj.Matrix.field>"


# ---- Missing features


@pytest.mark.parametrize(
    ("use", "feature"),
    [
        (lambda: aj.root.pointer(aj.i, 4), "sparse nodes"),
        (lambda: aj.root.dense(aj.i, 2).bitmasked(aj.j, 4), "sparse nodes"),
        (lambda: aj.FieldsBuilder().dynamic(aj.i, 4), "sparse nodes"),
        (lambda: aj.types.quant.int(bits=5), "quantised types"),
        (lambda: aj.ui.Window("title", (8, 8)), "GGUI"),
        (lambda: aj.linalg.SparseMatrixBuilder(2, 2), "sparse linear algebra"),
        (lambda: aj.graph.Arg(aj.graph.ArgKind.SCALAR, "n"), "graphs"),
        (lambda: aj.Texture(aj.Format.rgba8, (2, 2)), "textures"),
        (lambda: aj.Mesh.generate_meta({}), "meshes"),
    ],
)
def test_a_missing_feature_says_so_when_it_is_used(use, feature):
    with pytest.raises(NotImplementedError, match=f"{feature}.*not supported yet"):
        use()


def test_a_missing_feature_says_so_in_a_kernel():
    from adjoin.simt import warp

    @aj.kernel
    def shuffle(n: int) -> int:
        return warp.shfl_sync_i32(1, n, 0)

    @aj.kernel
    def clock() -> int:
        return aj.clock_counter()

    for use in (lambda: shuffle(1), clock):
        with pytest.raises(aj.TaichiCompilationError, match=r"SIMT.*not supported yet"):
            use()


def test_a_program_can_ask_which_features_there_are(capsys):
    assert aj.is_extension_enabled(aj.extension.data64)
    assert not aj.is_extension_enabled(aj.extension.sparse)
    assert aj.experimental.real_func is aj.real_func
    assert aj.types.primitive_types.f32 is aj.f32
    aj.init(random_seed=7)
    aj.dump_compile_config()
    assert "random_seed=7\n" in capsys.readouterr().out


def test_missing_features_do_not_break_introspection():
    names = {}
    exec("from adjoin import *\nfrom adjoin.linalg import *", names)
    assert {"field", "Texture", "SparseSolver", "TaichiSyntaxError", "ij", "cuda"} <= names.keys()
    assert dict(inspect.getmembers(aj))["Mesh"] is aj.Mesh
    assert not isinstance(aj.field(int, 1), aj.Texture)
    assert not any(hasattr(module, "nonsense") for module in (aj, aj.ui, aj.types))
    assert "GGUI" in inspect.getdoc(aj.ui.Window)


# ---- Threads


@aj.kernel
def bump(x: aj.types.ndarray(), rounds: int):
    for i in x:
        for _ in range(rounds):
            x[i] = (x[i] * 5 + 1) % 1009


def bumped(rounds, value=0):
    for _ in range(rounds):
        value = (value * 5 + 1) % 1009
    return value


def test_threads_share_a_context_while_their_arrays_come_and_go(arch):
    def work(number):
        for turn in range(30):
            x = aj.ndarray(int, 64)
            x[3] = number
            bump(x, turn)
            assert x[3] == bumped(turn, number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_a_reset_waits_for_another_threads_launch_and_stops_its_next():
    x, started = aj.ndarray(int, 64), threading.Event()

    def work():
        while True:
            bump(x, 10000)
            started.set()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        started.wait()
        aj.reset()
        assert "init() or reset()" in str(running.exception())


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_the_interpreter_exits_cleanly_in_the_midst_of_work(tmp_path, device):
    source = f"""
        import threading
        import warnings

        warnings.filterwarnings("ignore", ".*this version of lavapipe")
        aj.init(aj.{device}, log_level=aj.WARN)
        x, started = aj.field(float, 4096, needs_grad=True), threading.Event()

        @aj.kernel
        def spin(rounds: aj.template()):
            for i in x:
                for _ in range(rounds):
                    x[i] = aj.sin(x[i])

        def work():
            for rounds in range(1, 10000):
                spin(rounds)
                started.set()

        aj.ad.Tape().__enter__()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    done = run_python(tmp_path, source)
    assert (done.returncode, done.stderr) == (0, "")
