#include "format/validate_cuda.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/architecture.h"
#include "base/checked.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/validate.h"
#include "tare/types.h"

// The limits in this file are the CUDA driver's.

namespace tare::format {
namespace {

constexpr std::int64_t kTensorMapAlignment = 16;

template <class T>
void require_all(const flatbuffers::Vector<T>* values, std::uint32_t count, std::int64_t least,
                 std::int64_t most, std::string_view what) {
  require(items(values).size() == count, "a tensor map has {} values of {}, not {}", items(values).size(),
          what, count);
  for (const T value : items(values)) {
    require(least <= value && value <= most, "a tensor map's {} is {}, outside {} to {}", what, value, least,
            most);
  }
}

void validate_map(const TensorMap& map, const Profile& profile) {
  const std::size_t element = size_of(DataType{map.type()});
  require(element != 0, "a tensor map has the unknown type {}", map.type());
  require(!map.rounds_to_tf32() || DataType{map.type()} == DataType::Float32,
          "a tensor map rounds what is not FP32");
  const std::uint32_t rank = items(map.extents()).size();
  const bool is_im2col = items(map.lower_corner()).size() + items(map.upper_corner()).size() > 0;
  require(rank >= (is_im2col ? 3 : 1) && rank <= kMaxTensorMapRank, "a tensor map has rank {}", rank);
  require(items(map.strides()).size() == rank - 1, "a tensor map of rank {} has {} strides", rank,
          items(map.strides()).size());
  require_exprs(map.extents(), profile);
  require_exprs(map.strides(), profile);
  require_all(map.element_strides(), rank, 1, 8, "element stride");
  if (is_im2col) {
    const std::int64_t reach = std::int64_t{1} << (16 / (rank - 2) - 1);  // the corners share 16 bits
    require_all(map.lower_corner(), rank - 2, -reach, reach - 1, "lower corner");
    require_all(map.upper_corner(), rank - 2, -reach, reach - 1, "upper corner");
    require_all(map.box(), 2, 1, 1024, "box");
  } else {
    require_all(map.box(), rank, 1, 256, "box");
  }
  const std::uint32_t row = map.box()->Get(0), swizzle = map.swizzle_bytes();
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "a tensor map swizzles {} bytes",
          swizzle);
  require(
      row <= 256 && row * element % kTensorMapAlignment == 0 && (swizzle == 0 || row * element <= swizzle),
      "a tensor map's box has rows of {} bytes, with a swizzle of {}", row * element, swizzle);
}

// The bytes from a tensor map's first element to the end of its last.
std::int64_t reach_of(const TensorMap& map, std::span<const std::int64_t> exprs) {
  const auto element = static_cast<std::int64_t>(size_of(DataType{map.type()}));
  std::int64_t reach = element;
  for (std::uint32_t i = 0; i < map.extents()->size(); ++i) {
    const std::int64_t extent = exprs[map.extents()->Get(i)];
    const std::int64_t stride = i == 0 ? element : exprs[map.strides()->Get(i - 1)];
    require(extent >= 1 && extent <= std::int64_t{1} << 32, "a tensor map has an extent of {}", extent);
    require(i == 0 || (stride >= 0 && stride < std::int64_t{1} << 40 && stride % kTensorMapAlignment == 0),
            "a tensor map has a stride of {} bytes", stride);
    reach = checked_add(reach, checked_mul(extent - 1, stride));
  }
  return reach;
}

void validate_argument_size(const Argument& argument, const Profile& profile,
                            std::span<const std::int64_t> exprs) {
  const std::int64_t value = exprs[argument.value()];
  if (argument.kind() == ArgumentKind::Int64) return;
  if (argument.kind() == ArgumentKind::Int32) {
    require(std::in_range<std::int32_t>(value), "the argument {} does not fit in 32 bits", value);
    return;
  }
  const bool is_map = argument.kind() == ArgumentKind::TensorMap;
  require(!is_map || value % kTensorMapAlignment == 0, "a tensor map starts at the misaligned offset {}",
          value);
  const std::int64_t reach = is_map ? reach_of(*argument.map(), exprs) : 0;
  const Buffer& buffer = *profile.buffers()->Get(argument.buffer());
  const std::uint64_t room = bytes_of(buffer, exprs);
  require(lies_within(value, reach, room), "an argument ({} bytes at {}) leaves '{}', which has {}", reach,
          value, text(buffer.name()), room);
}

}  // namespace

void validate_kernel(const Kernel& kernel, const Engine& engine) {
  require(!text(kernel.entry()).empty(), "a kernel has no name");
  require(kernel.cubin_bytes() > 0 &&
              lies_within(kernel.cubin_offset(), kernel.cubin_bytes(), engine.code_bytes()),
          "kernel {} lies outside the code", text(kernel.entry()));
  require(
      (kernel.ptx_bytes() > 0) == engine.is_portable() &&
          lies_within(kernel.cubin_offset() + kernel.cubin_bytes(), kernel.ptx_bytes(), engine.code_bytes()),
      "kernel {} has PTX that does not fit the engine", text(kernel.entry()));
}

void validate_launch(const Launch& launch, const Profile& profile, const Engine& engine) {
  const Architecture gpu = architecture_of(static_cast<int>(engine.architecture()));
  require(launch.kernel() < items(engine.kernels()).size(), "there is no kernel {}", launch.kernel());
  require(items(launch.grid()).size() == 3, "its grid does not have three sizes");
  require_exprs(launch.grid(), profile);
  require(launch.threads() >= 1 && launch.threads() <= 1024, "a block cannot have {} threads",
          launch.threads());
  require(launch.cluster() >= 1 && launch.cluster() <= gpu.cluster, "a cluster cannot have {} blocks",
          launch.cluster());
  require(launch.persistent_occupancy() <= 32, "a multiprocessor cannot hold {} blocks",
          launch.persistent_occupancy());
  require(launch.shared_bytes() < 1 << 20, "a block cannot have {} bytes of shared memory",
          launch.shared_bytes());
  require(items(launch.arguments()).size() <= 4096, "it has too many arguments");
  for (const Argument* argument : items(launch.arguments())) {
    const bool is_map = argument->kind() == ArgumentKind::TensorMap;
    require(argument->kind() <= ArgumentKind::MAX, "an argument is of an unknown kind");
    require(argument->value() < items(profile.exprs()).size(), "there is no expression {}",
            argument->value());
    if (is_map || argument->kind() == ArgumentKind::Pointer) {
      require(argument->buffer() < items(profile.buffers()).size(), "there is no buffer {}",
              argument->buffer());
    }
    if (is_map) {
      require(gpu.has_tma() && argument->map() != nullptr, "a tensor map is missing, or the GPU has none");
      validate_map(*argument->map(), profile);
    }
  }
}

void validate_launch_sizes(const Launch& launch, const Profile& profile,
                           std::span<const std::int64_t> exprs) {
  const std::int64_t x = exprs[launch.grid()->Get(0)], y = exprs[launch.grid()->Get(1)],
                     z = exprs[launch.grid()->Get(2)];
  require(std::min({x, y, z}) >= 0 && std::in_range<std::int32_t>(x) && std::max(y, z) <= 65535,
          "a grid cannot be {}x{}x{}", x, y, z);
  if (std::min({x, y, z}) == 0) return;
  require(x % launch.cluster() == 0, "{} blocks do not make clusters of {}", x, launch.cluster());
  for (const Argument* argument : items(launch.arguments()))
    validate_argument_size(*argument, profile, exprs);
}

}  // namespace tare::format
