cmake_minimum_required(VERSION 3.20)
file(STRINGS include/adjoin.h version REGEX "^#define AJ_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(adjoin VERSION ${version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/adjoin.h)

option(ADJOIN_TESTS "Build the C tests, which need cmocka" OFF)
option(ADJOIN_WERROR "Treat warnings as errors" OFF)
option(ADJOIN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ADJOIN_LIBFUZZER "Build tests/parsers with libFuzzer and both sanitizers; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The interpreter and the constant folder must round each op as written.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -ffp-contract=off)
# join_objects needs machine code, whatever CFLAGS says.
add_compile_options(-fno-lto)
if(ADJOIN_WERROR)
  add_compile_options(-Werror)
endif()
if(ADJOIN_SANITIZE)
  add_compile_options(-O0 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(ADJOIN_LIBFUZZER)
  # Unlike gcc, clang takes the end of an empty vector, NULL + 0, for an overflow; and it lacks the
  # macro by which arenas know to poison their gaps.
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
    -fno-sanitize=pointer-overflow -fno-sanitize-recover=all -D__SANITIZE_ADDRESS__)
  add_link_options(-fsanitize=address,undefined)
endif()
# Releases of CMake differ in where they would put this, and ccache could not share their objects.
add_compile_options(-std=c11)

find_package(Threads REQUIRED)
set(system_libraries m Threads::Threads ${CMAKE_DL_LIBS})

include(cmake/vulkan.cmake)
file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
set(stand_in src/runtime/without_vulkan.c)
if(has_vulkan)
  list(REMOVE_ITEM sources ${stand_in})
else()
  list(FILTER sources EXCLUDE REGEX "vulkan|spirv")
  list(APPEND sources ${stand_in})
endif()
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
function(embed header pattern)
  file(GLOB inputs CONFIGURE_DEPENDS ${pattern})
  set(output ${PROJECT_BINARY_DIR}/generated/${header})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DINPUTS=${inputs}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${inputs} cmake/embed.cmake
    VERBATIM)
  set(embedded ${embedded} ${output} PARENT_SCOPE)
endfunction()
embed(front/prelude_files.h src/front/prelude/*.py)
embed(runtime/aot/driver_files.h src/runtime/aot/driver/*.h)
if(ADJOIN_SANITIZE)
  # Optimising doubles the time to compile, which only the code that tests spend their time in repays.
  file(GLOB busy src/base/*.c src/ir/*.c src/front/lex*.c src/front/pars*.c src/device/interp/*.c)
  set_source_files_properties(${busy} PROPERTIES COMPILE_OPTIONS -O1)
endif()
# The disk cache tells one build from another by this.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS include/*.h src/*.[ch] src/*.py)
set(source_hash ${PROJECT_BINARY_DIR}/generated/device/source_hash.h)
add_custom_command(
  OUTPUT ${source_hash}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${source_hash} "-DINPUTS=${hashed}" -P ${PROJECT_SOURCE_DIR}/cmake/hash_sources.cmake
  DEPENDS ${hashed} cmake/hash_sources.cmake
  VERBATIM)
add_custom_target(generated_headers DEPENDS ${embedded} ${source_hash}) # for clang-tidy
add_library(adjoin_objects OBJECT ${sources} ${embedded} ${source_hash})
target_include_directories(adjoin_objects PUBLIC include PRIVATE src ${PROJECT_BINARY_DIR}/generated)

# A static library ignores visibility, so names such as `fail` would clash with a program's own.
# Joining the objects into one lets those names be made local.
function(join_objects output keeping)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_LINKER} -r -o ${output} ${objects}
    COMMAND ${CMAKE_OBJCOPY} ${keeping} ${output}
    DEPENDS ${ARGN} ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

join_objects(adjoin.o --localize-hidden adjoin_objects)
add_library(adjoin_static STATIC adjoin.o)
add_library(adjoin_shared SHARED $<TARGET_OBJECTS:adjoin_objects>)
foreach(library adjoin_static adjoin_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME adjoin LINKER_LANGUAGE C)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PUBLIC ${system_libraries})
endforeach()

# The soname would change only if a program linked with an earlier release could no longer run.
set_target_properties(adjoin_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# A fork may register an exit handler, which must not outlive its code.
target_link_options(adjoin_shared PRIVATE LINKER:-z,nodelete)

# The fuzzer sees the library's insides, so the command gets the two as one object.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_objects OBJECT ${sources})
target_include_directories(fuzz_objects PRIVATE include src fuzz)
target_compile_definitions(fuzz_objects PRIVATE _DEFAULT_SOURCE)
join_objects(adjoin_and_fuzz.o --localize-hidden adjoin_objects fuzz_objects)
add_library(adjoin_and_fuzz STATIC adjoin_and_fuzz.o)
set_target_properties(adjoin_and_fuzz PROPERTIES LINKER_LANGUAGE C)
target_include_directories(adjoin_and_fuzz PUBLIC include fuzz)
target_link_libraries(adjoin_and_fuzz PUBLIC ${system_libraries})

# These see adjoin.h and nothing else of the library.
function(add_client name folder library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_executable(${name} ${sources} ${ARGN})
  target_compile_definitions(${name} PRIVATE _DEFAULT_SOURCE)
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

add_client(adjoin_command cli adjoin_and_fuzz)
set_target_properties(adjoin_command PROPERTIES OUTPUT_NAME adjoin)
set(man_page ${PROJECT_BINARY_DIR}/generated/adjoin.1)
configure_file(cli/adjoin.1.in ${man_page} @ONLY)

if(EXISTS ${PROJECT_SOURCE_DIR}/examples) # the sdist has neither these nor the benchmarks
  add_client(lynx_hare examples/lynx_hare adjoin_static)
  add_client(tour examples/tour adjoin_static)
  if(has_vulkan)
    add_client(engine examples/engine adjoin_static)
  endif()
  add_client(bench bench adjoin_static examples/lynx_hare/records.c)
  target_include_directories(bench PRIVATE examples)
endif()

# What `make install` and `make` build.
add_custom_target(installable DEPENDS adjoin_command adjoin_shared adjoin_static)
add_custom_target(products DEPENDS installable)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  add_subdirectory(python)
  add_dependencies(products python_package)
elseif(SKBUILD)
  message(FATAL_ERROR "Python's headers are missing; on Debian, install python3-dev")
endif()

if(ADJOIN_TESTS)
  if(NOT has_vulkan)
    message(FATAL_ERROR "The tests need a build that has Vulkan")
  endif()
  add_library(without_vulkan OBJECT ${stand_in}) # for the compiler's warnings and clang-tidy
  target_include_directories(without_vulkan PRIVATE include src)
  enable_testing()
  add_subdirectory(tests/tools)
  add_subdirectory(tests/unit)
endif()
if(ADJOIN_TESTS OR ADJOIN_LIBFUZZER)
  add_subdirectory(tests/parsers)
endif()
