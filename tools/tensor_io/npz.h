#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tare/tensor.h"

struct zip;

namespace tare::cli {

// A zip archive of .npy files, as numpy.savez and numpy.savez_compressed write it. The file outlives this.
class Npz {
 public:
  explicit Npz(std::span<const std::byte> file);

  // At least one, in the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  // The other arrays are not looked at, so they may hold what Tare cannot read.
  Tensor read(std::size_t index) const;

 private:
  std::shared_ptr<zip> archive_;
  std::vector<std::uint64_t> members_;
  std::vector<std::string> names_;
};

}  // namespace tare::cli
