tare_module(tare_base
  SOURCES architecture.cpp atomic_file.cpp bytes.cpp dim.cpp dim_bounds.cpp dim_division.cpp error.cpp fault.cpp file_kind.cpp
          fmt.cpp input_file.cpp log.cpp parallel.cpp process_usage.cpp shared_library.cpp text.cpp
  DEPENDS Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(tare_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
target_compile_definitions(tare_base PUBLIC TARE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
