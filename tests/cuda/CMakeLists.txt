tare_test(gpu_kernels
  SOURCES ampere_test.cpp attention_test.cpp chain_test.cpp check.cpp expand_depthwise_test.cpp families_test.cpp few_rows_test.cpp
          levels_test.cpp long_rows_test.cpp loops_test.cpp narrow_test.cpp norms_test.cpp per_sample_test.cpp pooled_conv_test.cpp
          products_test.cpp routines_test.cpp tf32_test.cpp transposed_test.cpp
  DEPENDS tare_compile tare_runtime_core tare_target_cuda tare_test_graphs)

# A slice of them runs everywhere, on the emulator.
if(TARGET emulated_cuda)
  add_test(NAME gpu_kernels_on_emulator COMMAND gpu_kernels --gtest_brief=1 --gtest_filter=*Awkward*:*AnyDepth*:*EveryCard:*FewQueriesSplit*:*GroupOfNodes)
  set_tests_properties(gpu_kernels_on_emulator PROPERTIES
    ENVIRONMENT TARE_NVRTC_DIR=$<TARGET_FILE_DIR:emulated_nvrtc>
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:emulated_cuda>
    FAIL_REGULAR_EXPRESSION SKIPPED)
endif()
