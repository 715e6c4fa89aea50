tare_module(tare_passes DEPENDS tare_ir)
