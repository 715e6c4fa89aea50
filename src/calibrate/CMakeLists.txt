# It runs engines, through the public API.
tare_own_files(sources ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
target_sources(tare_builder PRIVATE ${sources})
tare_use_headers(tare_builder PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
