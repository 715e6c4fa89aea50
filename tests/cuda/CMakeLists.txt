tare_test(gpu_kernels SOURCES ampere_test.cpp attention_test.cpp check.cpp families_test.cpp long_rows_test.cpp loops_test.cpp
          products_test.cpp routines_test.cpp tf32_test.cpp
  DEPENDS tare_compile tare_runtime_core tare_target_cuda tare_test_graphs)
