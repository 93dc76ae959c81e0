add_custom_command(OUTPUT dowse.1
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-manual $<TARGET_FILE:dowse> dowse.1
  DEPENDS dowse scripts/build-manual packaging/dowse.1.in
  VERBATIM)
add_custom_target(manual ALL DEPENDS dowse.1)

# The program holds its instruments, its D library, its page and what `dowse cc` needs, so it reads no installed file.
install(TARGETS dowse RUNTIME DESTINATION bin)
install(FILES README.md CONTRIBUTING.md LICENSE DESTINATION share/doc/dowse)
install(DIRECTORY docs examples DESTINATION share/doc/dowse USE_SOURCE_PERMISSIONS PATTERN .gitignore EXCLUDE)
install(FILES ${CMAKE_BINARY_DIR}/dowse.1 DESTINATION share/man/man1)
install(FILES packaging/dowse.bash DESTINATION share/bash-completion/completions RENAME dowse)
install(FILES packaging/_dowse DESTINATION share/zsh/site-functions)
