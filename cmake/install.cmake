# What `cmake --install` gives a C programmer. No file names the prefix, so the tree may be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/adjoin)

set_target_properties(adjoin_shared PROPERTIES EXPORT_NAME adjoin)
set_target_properties(adjoin_static PROPERTIES EXPORT_NAME static)
set_target_properties(adjoin_command PROPERTIES EXPORT_NAME command)
install(TARGETS adjoin_shared adjoin_static adjoin_command EXPORT adjoin
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# A program that is written for one release works with every later one.
write_basic_package_version_file(${generated}/adjoin-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT adjoin NAMESPACE adjoin:: FILE adjoin-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/adjoin-config.cmake ${generated}/adjoin-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" up_to_prefix ${up_to_prefix})
foreach(kind LIBDIR INCLUDEDIR)
  set(pc_${kind} "\${prefix}")
  cmake_path(APPEND pc_${kind} ${CMAKE_INSTALL_${kind}}) # an absolute one replaces the prefix
endforeach()
configure_file(cmake/adjoin.pc.in ${generated}/adjoin.pc @ONLY)
install(FILES ${generated}/adjoin.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
