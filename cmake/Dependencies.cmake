# Leaves alone a package that a parent project has already brought in.
macro(tare_find_package package target)
  if(NOT TARGET ${target})
    find_package(${package} REQUIRED)
  endif()
endmacro()

# What the runtime needs. It takes only headers from these, so a cross build can use the host's packages.
find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
