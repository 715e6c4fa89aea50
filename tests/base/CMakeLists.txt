tare_test(base_test SOURCES dim_test.cpp file_test.cpp text_test.cpp DEPENDS tare_ir)
