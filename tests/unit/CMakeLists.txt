# Each test_*.c is one cmocka program. The other files here are helpers that all may use.
find_library(CMOCKA cmocka REQUIRED)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM helpers ${tests})

# No test calls into this one, so the linker would not take it from a library.
add_library(driver_leaks OBJECT driver_leaks.c)
list(FILTER helpers EXCLUDE REGEX "/driver_leaks.c$")

add_library(test_helpers STATIC ${helpers})
target_include_directories(test_helpers PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_helpers PUBLIC adjoin_objects ${system_libraries} ${CMOCKA})

foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE driver_leaks test_helpers)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
link_scarcity(test_scarcity "[a-z]")
link_scarcity(test_engine_commands "[a-z]")
foreach(name test_engine_buffers test_engine_commands test_loading) # the example's own side is their engine
  target_sources(${name} PRIVATE "$<FILTER:$<TARGET_OBJECTS:engine>,INCLUDE,/engine\\.c>")
  add_dependencies(${name} engine)
endforeach()

target_include_directories(test_reference_slopes PRIVATE ${PROJECT_SOURCE_DIR}/fuzz)
target_sources(test_reference_slopes PRIVATE
  "$<FILTER:$<TARGET_OBJECTS:fuzz_objects>,INCLUDE,/reference/(trace|number)\\.c>")
add_dependencies(test_reference_slopes fuzz_objects)

# test_loading.c counts the calls of each function that it names.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_loading.c)
file(STRINGS test_loading.c counted REGEX "^COUNTED")
list(TRANSFORM counted REPLACE "^[^,]*, ([a-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(test_loading PRIVATE ${counted})

# test_contexts.c under ThreadSanitizer. The quick one instruments only the folders that have
# threads, drivers or variables of the process; tests/test_library.py shows that no other has any.
get_target_property(plain adjoin_objects SOURCES)
list(FILTER plain INCLUDE REGEX "\\.c$")
set(sharing ${plain})
set(folders "/src/(base|toolchain|device|runtime/context|runtime/devices)[/.]")
list(FILTER sharing INCLUDE REGEX ${folders})
list(FILTER plain EXCLUDE REGEX ${folders})
add_library(tsan_sharing OBJECT EXCLUDE_FROM_ALL ${sharing} test_contexts.c workload.c)
add_library(tsan_plain OBJECT EXCLUDE_FROM_ALL ${plain})
foreach(part tsan_sharing tsan_plain)
  target_include_directories(${part} PRIVATE $<TARGET_PROPERTY:adjoin_objects,INCLUDE_DIRECTORIES>)
  target_compile_options(${part} PRIVATE -O0 -g1 -fsanitize=thread)
  set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(${part} adjoin_objects)
endforeach()
add_executable(tsan_quick EXCLUDE_FROM_ALL
  "$<FILTER:$<TARGET_OBJECTS:adjoin_objects>,EXCLUDE,${folders}>")
add_executable(tsan_whole EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tsan_plain>)
foreach(program tsan_quick tsan_whole)
  target_link_libraries(${program} PRIVATE tsan_sharing $<TARGET_FILE:test_helpers>
    ${system_libraries} ${CMOCKA})
  target_link_options(${program} PRIVATE -fsanitize=thread)
  add_dependencies(${program} test_helpers adjoin_command)
  add_test(NAME ${program} COMMAND ${program} CONFIGURATIONS Threads)
endforeach()

if(ADJOIN_SANITIZE)
  foreach(program adjoin_command command_server)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:driver_leaks>)
    add_dependencies(${program} driver_leaks)
  endforeach()
endif()
