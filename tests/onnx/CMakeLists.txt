tare_test(onnx_test SOURCES docs_test.cpp import_test.cpp reader_test.cpp DEPENDS tare_onnx)
target_compile_definitions(onnx_test PRIVATE TARE_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
