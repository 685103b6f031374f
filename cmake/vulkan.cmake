# Decides whether the build has Vulkan, the one back end that needs headers from outside, and sets
# `has_vulkan`. A build that leaves it out says so.

set(ADJOIN_VULKAN AUTO CACHE STRING
  "Build the vulkan device and the spirv target: ON, OFF, or AUTO for if Khronos's headers are there")
set_property(CACHE ADJOIN_VULKAN PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${ADJOIN_VULKAN}" wanted)
if(NOT wanted MATCHES "^(AUTO|ON|OFF|YES|NO|TRUE|FALSE|1|0)$")
  message(FATAL_ERROR "ADJOIN_VULKAN must be AUTO, ON or OFF, not '${ADJOIN_VULKAN}'")
endif()

set(has_vulkan OFF)
if(NOT wanted)
  message(STATUS "Adjoin leaves out Vulkan, since ADJOIN_VULKAN is ${ADJOIN_VULKAN}")
  return()
endif()

# If these searches fail, CFLAGS may still lead to the headers, so the compiler has the last word.
find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
find_path(SPIRV_HEADERS spirv/unified1/spirv.h)
set(folders ${VULKAN_HEADERS} ${SPIRV_HEADERS})
list(FILTER folders EXCLUDE REGEX "NOTFOUND$")
list(REMOVE_ITEM folders "" ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})

# The answer is not kept, so that installing or removing the headers takes effect.
set(probe ${PROJECT_BINARY_DIR}/generated/khronos_probe.c)
file(WRITE ${probe} "#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>
#include <vulkan/vulkan_core.h>
int main(void) { return VK_VERSION_1_3; }
")
try_compile(khronos_compiles ${PROJECT_BINARY_DIR} ${probe} CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${folders}")
set(has_vulkan ${khronos_compiles})
unset(khronos_compiles CACHE)
if(has_vulkan)
  include_directories(SYSTEM ${folders})
  return()
endif()

set(lack "Khronos's headers for Vulkan 1.3 and SPIR-V were not found")
set(remedy "on Debian, install libvulkan-dev and spirv-headers")
if(NOT wanted STREQUAL AUTO)
  message(FATAL_ERROR "ADJOIN_VULKAN is ${ADJOIN_VULKAN}, but ${lack}; ${remedy}.")
endif()
set(notice "Adjoin leaves out the vulkan device and the spirv target: ${lack}.
To have them, ${remedy}, and build again.")
message(WARNING "${notice}")
if(SKBUILD)
  # pip shows a build's output only if it fails, so this goes to the terminal too, if there is one.
  execute_process(COMMAND sh -c "printf '\\nwarning: %s\\n' \"$0\" >/dev/tty" "${notice}" ERROR_QUIET)
endif()
