tare_module(tare_targets DEPENDS tare_format tare_ir)
target_include_directories(tare_targets SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
add_subdirectory(cpu)
add_subdirectory(cuda)
