tare_find_package(CLI11 CLI11::CLI11)

file(GLOB page_parts CONFIGURE_DEPENDS report/*)
add_custom_command(
  OUTPUT report_page.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/report -DOUTPUT=report_page.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${page_parts} ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)

tare_own_files(sources ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_executable(tare ${sources} ${CMAKE_CURRENT_BINARY_DIR}/report_page.cpp)
target_link_libraries(tare PRIVATE tare_command_helpers CLI11::CLI11)
# The runtime opens this one by name, so nothing links it.
add_dependencies(tare tare_cpu)
target_compile_options(tare PRIVATE -O0) # slow to optimise, and it does no real work
target_include_directories(tare PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}) # for the page
