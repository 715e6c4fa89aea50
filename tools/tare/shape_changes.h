#pragma once

#include <random>
#include <vector>

#include "tare/runtime.h"

namespace tare::cli {

// Runs one context on ever other shapes and addresses, with whatever its buffers hold.
class ShapeChanges {
 public:
  // Runs each profile at its largest, so that all the memory has been touched.
  explicit ShapeChanges(Engine engine);

  void run_next();

 private:
  InputShapes draw_shapes(const ProfileInfo& profile);
  bool takes(const InputShapes& shapes);
  void run(const InputShapes& shapes, std::size_t offset);

  Engine engine_;
  std::vector<std::pair<std::string, DeviceMemory>> buffers_;
  Context context_;
  std::mt19937_64 random_;
};

}  // namespace tare::cli
