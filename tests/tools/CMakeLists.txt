# What tests/vulkan_tools.py puts between the product and a driver. They land in build/tests/tools.

add_library(watching_loader SHARED loader.c loader_features.c)
set_target_properties(watching_loader PROPERTIES OUTPUT_NAME vulkan SOVERSION 1)
target_link_libraries(watching_loader PRIVATE ${system_libraries})

add_executable(command_server server.c)
set_target_properties(command_server PROPERTIES ENABLE_EXPORTS ON)
target_link_options(command_server PRIVATE LINKER:--no-as-needed)
target_link_libraries(command_server PRIVATE adjoin_shared)

get_target_property(sources adjoin_command SOURCES)
list(FILTER sources INCLUDE REGEX "\\.c$")
join_objects(fuzz.o --keep-global-symbol=adjoin_fuzz adjoin_objects fuzz_objects)
add_library(command_module MODULE ${sources} fuzz.o)
target_include_directories(command_module PRIVATE ${PROJECT_SOURCE_DIR}/fuzz)
set_target_properties(command_module PROPERTIES C_VISIBILITY_PRESET default EXPORT_COMPILE_COMMANDS OFF)
target_link_options(command_module PRIVATE LINKER:--wrap=exit,-Bsymbolic)
target_link_libraries(command_module PRIVATE adjoin_shared)

# What tests/cuda_tools.py gives the product for a CUDA driver. The last only lends its name.
add_library(cuda_stand_in MODULE cuda/arithmetic.c cuda/copies.c cuda/driver.c cuda/parse.c
  cuda/products.c cuda/run.c cuda/sharing.c)
add_library(cuda_keeper MODULE cuda/keeper.c)
add_library(cuda_name SHARED cuda/keeper.c)
set_target_properties(cuda_name PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY name EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(cuda_keeper PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(cuda_keeper PRIVATE LINKER:--no-as-needed)
target_link_libraries(cuda_keeper PRIVATE cuda_name)
target_link_libraries(cuda_stand_in PRIVATE ${system_libraries})
target_compile_options(cuda_stand_in PRIVATE -O2) # under the sanitizers too
foreach(tool cuda_stand_in cuda_keeper cuda_name)
  target_include_directories(${tool} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()

# What tests/manifest_devices.py runs a built module on.
add_library(vulkan_host MODULE vulkan_host.c)

# What tests/hip_tools.py gives it for HIP. It borrows the library's way to libLLVM. Its threads
# change stacks behind a sanitizer's back.
add_library(library_parts STATIC $<TARGET_OBJECTS:adjoin_objects>)
add_library(hip_stand_in MODULE hip/runtime.c hip/texels.c hip/translate.c hip/waves.c)
target_include_directories(hip_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(hip_stand_in PRIVATE -fno-sanitize=all)
target_link_libraries(hip_stand_in PRIVATE library_parts ${system_libraries})

foreach(tool cuda_stand_in cuda_keeper hip_stand_in vulkan_host watching_loader command_server
    command_module)
  target_compile_definitions(${tool} PRIVATE _DEFAULT_SOURCE)
  add_dependencies(adjoin_command ${tool}) # so that tests never meet a stale one
endforeach()

# Puts scarcity.c between a target's code and each function that it wraps.
function(link_scarcity target pattern)
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/scarcity.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} names REGEX "^(FALLIBLE|RELEASING)\\([^,]*, ${pattern}")
  list(TRANSFORM names REPLACE "^[^,]*, ([A-Za-z0-9_]+),.*" "LINKER:--wrap=\\1")
  target_sources(${target} PRIVATE ${source})
  target_compile_definitions(${target} PRIVATE _DEFAULT_SOURCE)
  target_link_options(${target} PRIVATE ${names} LINKER:--wrap=free)
endfunction()

# The command and Python's extension again, for tests/test_scarcity.py.
add_executable(scarce_command $<TARGET_OBJECTS:adjoin_command>)
link_scarcity(scarce_command "[a-z]")
target_link_libraries(scarce_command PRIVATE adjoin_and_fuzz)
add_dependencies(scarce_command adjoin_command)
set_target_properties(scarce_command PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
if(TARGET adjoin_python)
  add_library(scarce_python MODULE $<TARGET_OBJECTS:adjoin_python>)
  link_scarcity(scarce_python "")
  target_compile_definitions(scarce_python PRIVATE FOR_PYTHON)
  target_link_libraries(scarce_python PRIVATE adjoin_static)
  add_dependencies(scarce_python adjoin_python)
  set_target_properties(scarce_python PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
