# The extension, on the stable ABI, and an importable package in the build folder.
set(package ${CMAKE_CURRENT_BINARY_DIR}/adjoin)

# The extension and the package's command share one copy of the library. It has the fuzzer in it,
# and a name that no installed libadjoin can answer to.
add_library(adjoin_private SHARED $<TARGET_OBJECTS:adjoin_objects> $<TARGET_OBJECTS:fuzz_objects>)
target_include_directories(adjoin_private INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(adjoin_private PUBLIC ${system_libraries})
target_link_options(adjoin_private PRIVATE LINKER:-z,nodelete,-Bsymbolic)
set_target_properties(adjoin_private PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
add_library(adjoin_python MODULE ${sources})
target_include_directories(adjoin_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(adjoin_python PRIVATE adjoin_private)
set_target_properties(adjoin_python PROPERTIES
  OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

add_executable(python_command $<TARGET_OBJECTS:adjoin_command>)
add_dependencies(python_command adjoin_command)
target_link_libraries(python_command PRIVATE adjoin_private)
set_target_properties(python_command PROPERTIES
  OUTPUT_NAME adjoin RUNTIME_OUTPUT_DIRECTORY ${package}/bin
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/..)

add_custom_target(python_package DEPENDS adjoin_python python_command)

# Links, so that an edit needs no build.
file(GLOB modules CONFIGURE_DEPENDS adjoin/*)
list(FILTER modules EXCLUDE REGEX "/__pycache__$")
file(MAKE_DIRECTORY ${package})
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

# Python runs these files of the prelude too.
file(MAKE_DIRECTORY ${package}/prelude)
foreach(name math.py matrix.py)
  set(file ${PROJECT_SOURCE_DIR}/src/front/prelude/${name})
  file(CREATE_LINK ${file} ${package}/prelude/${name} SYMBOLIC)
  list(APPEND python_prelude ${file})
endforeach()

if(SKBUILD)
  install(TARGETS adjoin_private adjoin_python python_command
    LIBRARY DESTINATION adjoin RUNTIME DESTINATION adjoin/bin)
  install(FILES _adjoin_command.py DESTINATION .)
  install(FILES ${python_prelude} DESTINATION adjoin/prelude)
  install(FILES ${man_page} DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1)
endif()
