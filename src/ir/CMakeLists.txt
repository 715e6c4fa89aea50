tare_module(tare_ir DEPENDS tare_base tare_plugin)
