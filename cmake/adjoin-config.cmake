# Gives adjoin::adjoin, the shared library; adjoin::static; and adjoin::command.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/adjoin-targets.cmake")
