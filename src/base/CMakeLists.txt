tare_module(tare_base DEPENDS Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(tare_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
target_compile_definitions(tare_base PUBLIC TARE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
