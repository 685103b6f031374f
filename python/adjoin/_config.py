"""The options of `init`: those that act, and those that only tune Taichi or Quadrants."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any

from . import _logging, _scalar
from ._errors import AdjoinRuntimeError
from ._scalar import ScalarType


class Arch(enum.Enum):
    """A kind of device. Adjoin has the CPU, Vulkan, CUDA and AMDGPU."""

    x64 = 0
    arm64 = 1
    cuda = 3
    metal = 4
    opengl = 5
    dx11 = 6
    dx12 = 7
    amdgpu = 9
    vulkan = 10
    gles = 11
    python = 12


# Taichi's, which is the newer of the two projects' interfaces.
INTERFACE_VERSION = (1, 7, 4)

_TACTICS = ("scalar", "simd", "coopmat", "coopmat2", "mma", "wgmma")

_IGNORED = frozenset(
    """
    _test_mode ad_stack_experimental_enabled ad_stack_size ad_stack_sparse_threshold_bytes
    advanced_optimization allow_nv_shader_extension auto_mesh_local_default_occupacy
    cache_loop_invariant_global_vars cfg_optimization cpu_block_dim_adaptive cuda_stack_limit
    debug_dump_path default_cpu_block_dim default_gpu_block_dim demote_dense_struct_fors
    demote_no_access_mesh_fors detect_read_only device_memory_GB device_memory_fraction
    experimental_auto_mesh_local external_metal_command_queue
    external_metal_command_queue_is_torch_queue fast_math flatten_if force_scalarize_matrix
    gdb_trigger gpu_max_reg half2_vectorization lower_access make_block_local
    make_cpu_multithreading_loop make_mesh_block_local make_thread_local max_block_dim
    mesh_localize_all_attr_mappings mesh_localize_from_end_mapping mesh_localize_to_end_mapping
    move_loop_invariant_outside_if num_compile_threads offline_cache_cleaning_factor
    offline_cache_cleaning_policy opt_level optimize_mesh_reordered_mapping print_accessor_ir
    print_full_traceback print_ir print_ir_dbg_info print_kernel_amdgcn print_kernel_asm
    print_kernel_llvm_ir print_kernel_llvm_ir_optimized print_non_pure print_preprocessed_ir
    print_struct_llvm_ir quant_opt_atomic_demotion quant_opt_store_fusion raise_on_templated_floats
    real_matrix_scalarize saturating_grid_dim short_circuit_operators simplify_after_lower_access
    simplify_before_lower_access src_ll_cache timeline unrolling_limit use_llvm verbose
    verbose_kernel_launches vk_api_version
    """.split()  # noqa: SIM905
)


def _flag(value: Any) -> bool:
    return bool(int(value))


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, str) else operator.index(value)


def _count(value: Any) -> int:
    if _integer(value) < 0:
        raise ValueError("it cannot be negative")
    return _integer(value)


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    """Takes a choice or its name. In an environment variable, "64" stands for a type too."""

    def choose(value: Any) -> Any:
        for choice in choices:
            if value is choice or value in (str(choice), str(choice)[1:]):
                return choice
        raise ValueError(f"use {' or '.join(map(str, choices))}")

    return choose


def _version(text: Any) -> str:
    parts = str(text).split(".")[:3]
    if not all(map(str.isdecimal, parts)):
        raise ValueError("a version has the form major.minor.patch")
    if tuple(map(int, parts)) > INTERFACE_VERSION:
        newest = ".".join(map(str, INTERFACE_VERSION))
        raise ValueError(f"Adjoin has the interface of Taichi {newest}, which is older")
    return str(text)


# The options that act, each with what checks its value.
READERS: dict[str, Callable[[Any], Any]] = {
    "default_fp": _one_of(_scalar.f16, _scalar.f32, _scalar.f64),
    "default_ip": _one_of(_scalar.i32, _scalar.i64),
    "debug": _flag,
    "check_out_of_bound": _flag,
    "random_seed": _integer,
    "cpu_max_num_threads": _count,
    "kernel_profiler": _flag,
    "offline_cache": _flag,
    "offline_cache_file_path": os.fspath,
    "offline_cache_max_size_of_files": _count,
    "enable_fallback": _flag,
    "log_level": _logging.check_level,
    "require_version": _version,
    "require_tactic": _one_of(*_TACTICS),
}


def variable(option: str) -> str | None:
    """The environment's value for an option, as in `TI_DEBUG=1` or `QD_DEBUG=1`."""
    name = option.upper()
    return os.environ.get(f"TI_{name}") or os.environ.get(f"QD_{name}") or None


class Config:
    """What `init` was told. An option that Adjoin ignores reads as None unless it was given."""

    arch: Arch
    device: str  # as the library names it: "cpu", "vulkan:1"
    default_fp: ScalarType = _scalar.f32
    default_ip: ScalarType = _scalar.i32
    debug = False
    check_out_of_bound = False
    random_seed = 0
    cpu_max_num_threads = 0
    kernel_profiler = False
    offline_cache = True
    offline_cache_file_path: str | None = None
    offline_cache_max_size_of_files: int | None = None
    enable_fallback = True
    log_level: str | None = None
    require_version: str | None = None
    require_tactic: str | None = None

    def __init__(self, options: Mapping[str, Any]) -> None:
        if "default_up" in options:
            raise KeyError("'default_up' is always the unsigned type of 'default_ip'; set that")
        if unknown := options.keys() - READERS.keys() - _IGNORED:
            raise KeyError(
                f"Unrecognized keyword argument(s) for init: {', '.join(sorted(unknown))}"
            )
        vars(self).update({name: options.get(name) for name in _IGNORED})
        for name, read in READERS.items():
            value = variable(name) if options.get(name) is None else options[name]
            try:
                if value is not None:
                    vars(self)[name] = read(value)
            except (TypeError, ValueError) as error:
                raise AdjoinRuntimeError(f"{name} cannot be {value!r}: {error}") from None

    @property
    def default_up(self) -> ScalarType:
        return _scalar.u64 if self.default_ip is _scalar.i64 else _scalar.u32

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _IGNORED:
            raise AttributeError(f"'{name}' cannot be changed here; pass it to init()")
        vars(self)[name] = value
