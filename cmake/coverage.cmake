# The program behind the figures in docs/patching.md; the target `coverage` builds it.
add_executable(coverage EXCLUDE_FROM_ALL bench/coverage.c)
target_link_libraries(coverage PRIVATE core)
