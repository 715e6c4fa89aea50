tare_module(tare_plan DEPENDS tare_base)

# Unoptimised and sanitised, the planner's search takes minutes.
target_compile_options(tare_plan PRIVATE -O2)
