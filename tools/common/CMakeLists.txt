# Static where it can be, so that the commands run on a machine that lacks it.
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

# The commands reach the builder and the runtime through include/tare alone, as any application does.
tare_module(tare_command_helpers
  DEPENDS tare_builder tare_runtime tare_tensor_files nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})
target_include_directories(tare_command_helpers SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_compile_options(tare_command_helpers PRIVATE -O0) # slow to optimise, and it does no real work
