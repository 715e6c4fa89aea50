set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Each target is one translation unit, since its files would otherwise spend most of their time on the same
# templates. So a name in an unnamed namespace must be unique within its target.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# GCC 12 reports false overlaps inside std::string at -O2 (GCC bug 105651), hence -Wno-restrict.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-sign-compare -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<BOOL:${TARE_WERROR}>:-Werror>
                    -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # Ubuntu 24.04's GCC 13 reports false overruns inside fmt 9, and references that do not dangle.
  add_compile_options(-Wno-array-bounds -Wno-stringop-overflow -Wno-dangling-reference)
endif()
add_link_options(LINKER:--gc-sections)

# A parent project's settings reach this folder too. These would break the build, change answers, or rename the
# library that the runtime opens.
if(NOT PROJECT_IS_TOP_LEVEL)
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  string(TOUPPER "${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" configurations)
  foreach(configuration ${configurations})
    set(CMAKE_${configuration}_POSTFIX "")
  endforeach()
  add_compile_options(-fno-fast-math -fexceptions -frtti $<$<NOT:$<BOOL:${TARE_WERROR}>>:-w>)
  add_link_options(-fno-fast-math)
endif()

# The files of a folder that match a pattern, less those of any folder within it that has its own CMakeLists.txt.
function(tare_own_files result folder pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/${pattern})
  file(GLOB others ${folder}/*/CMakeLists.txt)
  foreach(other ${others})
    cmake_path(GET other PARENT_PATH other)
    file(GLOB_RECURSE theirs ${other}/${pattern})
    list(REMOVE_ITEM files "" ${theirs})
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Neither src/ nor tools/ is on any include path. A target sees a folder's headers through links in the build folder,
# so it can include only its own and those of what it depends on.
function(tare_use_headers target scope folder)
  tare_own_files(headers ${folder} *.h)
  set(links ${PROJECT_BINARY_DIR}/modules/${target})
  foreach(header ${headers})
    cmake_path(RELATIVE_PATH header BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    if(name MATCHES "^(src|tools)/(.*)/([^/]*)$")
      file(MAKE_DIRECTORY ${links}/${CMAKE_MATCH_2})
      file(CREATE_LINK ${header} ${links}/${CMAKE_MATCH_2}/${CMAKE_MATCH_3} SYMBOLIC)
    endif()
  endforeach()
  target_include_directories(${target} ${scope} ${links} ${PROJECT_SOURCE_DIR}/include)
endfunction()

# An internal static library of this folder's sources, or of SOURCES.
function(tare_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPENDS" ${ARGN})
  if(NOT ARG_SOURCES)
    tare_own_files(ARG_SOURCES ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  endif()
  add_library(${name} STATIC ${ARG_SOURCES})
  tare_use_headers(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_DEPENDS})
endfunction()
