tare_find_package(nlohmann_json nlohmann_json::nlohmann_json)

add_subdirectory(tensor_io)
add_subdirectory(common)
add_subdirectory(tare)
add_subdirectory(trtexec)
