tare_module(tare_device SOURCES fault_record.cpp plugin_steps.cpp DEPENDS tare_format tare_plugin)
