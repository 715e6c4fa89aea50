tare_module(tare_device DEPENDS tare_format tare_plugin)
