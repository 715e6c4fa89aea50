tare_module(tare_plugin DEPENDS tare_base)
