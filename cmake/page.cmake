# The server's libraries, and the page: ui/ is bundled and embedded where there is Node.js, and left out elsewhere.
option(DOWSE_PAGE "Build the page of `dowse ui`; needs Node.js and npm" ON)

find_library(civetweb_path civetweb REQUIRED)
find_library(jansson_path NAMES libjansson.a jansson REQUIRED) # static if it can be: one library less at start-up
target_link_libraries(core PUBLIC ${civetweb_path} ${jansson_path})

set(page_folder ${CMAKE_BINARY_DIR}/page)
set(page_assets ${page_folder}/assets.inc)
file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS ui/src/* ui/public/*)
add_custom_command(OUTPUT ${page_assets}
  COMMAND ${CMAKE_SOURCE_DIR}/scripts/build-page ${page_folder} ${DOWSE_PAGE}
  DEPENDS ${page_sources} ui/index.html ui/vite.config.ts ui/package-lock.json scripts/build-page
  COMMENT "Bundling the page"
  VERBATIM)
set_source_files_properties(src/serve/assets.c PROPERTIES
  OBJECT_DEPENDS ${page_assets} COMPILE_DEFINITIONS PAGE_ASSETS="${page_assets}")
