// Preloaded to show that `tare soak` sees a leak: closing a file loses memory, and leaves the file open.

#include <cstddef>

extern "C" __attribute__((visibility("default"))) int close(int /*descriptor*/) {
  static char* volatile lost = nullptr;
  lost = new char[64 << 10]{1};
  for (std::size_t i = 0; i < 64 << 10; i += 4096) lost[i] = 1;
  return 0;
}
