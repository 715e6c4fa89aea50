tare_module(tare_simulate SOURCES simulate.cpp DEPENDS tare_passes)

# The rest runs engines, through the public API.
target_sources(tare_builder PRIVATE check.cpp diagnosis.cpp detections.cpp difference.cpp trial.cpp)
target_link_libraries(tare_builder PRIVATE tare_runtime tare_simulate)
