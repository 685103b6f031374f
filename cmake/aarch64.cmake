# Cross-compiles for Linux on 64-bit Arm, with Debian's gcc-aarch64-linux-gnu:
#
#     cmake -B build/aarch64 --toolchain cmake/aarch64.cmake
#
# The Python package is left out, since it needs the target's own Python.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
set(CMAKE_DISABLE_FIND_PACKAGE_Python ON)
