// Makes the test double of the driver run kernels. A fault is printed, and fails every later wait.
#include <cstdio>
#include <cstdlib>

#include "emulator/kernel.h"
#include "emulator/tensor_map.h"
#include "runtime/fake_cuda/state.h"

namespace emulator {
namespace {

// Shared memory that one block may have.
std::size_t shared_limit(int architecture) {
  const bool is_large = architecture == 90 || architecture / 10 == 10 || architecture / 10 == 11;
  return (is_large                                   ? 227
          : architecture == 80 || architecture == 87 ? 163
          : architecture > 80                        ? 99
                                                     : 64)
         << 10;
}

// A page counts alone, since one mapping may hold all the blocks of a pool.
Range find_allocation(std::uint64_t address) {
  const fake_cuda::State& state = fake_cuda::state();
  for (const auto* blocks : {&state.mapped_pages, &state.usable_memory, &state.pinned_memory}) {
    auto block = blocks->upper_bound(address);
    if (block == blocks->begin()) continue;
    --block;
    if (const Range range{block->first, block->second}; range.holds(address, 1)) return range;
  }
  return {};
}

// The driver's own rules.
bool is_valid(const fake_cuda::TensorMap& map, std::size_t element_bytes, std::size_t swizzle_bytes) {
  bool valid = reinterpret_cast<std::uintptr_t>(map.address) % 16 == 0 &&
               map.box[0] * element_bytes % 16 == 0 &&
               (swizzle_bytes == 0 || map.box[0] * element_bytes <= swizzle_bytes);
  for (const std::uint64_t extent : map.extents) valid = valid && extent > 0 && extent <= 1ULL << 32;
  for (const std::uint64_t stride : map.strides) valid = valid && stride % 16 == 0 && stride < 1ULL << 40;
  for (const std::uint32_t step : map.element_strides) valid = valid && step > 0 && step <= 8;
  for (std::size_t axis = 0; axis < map.box.size(); ++axis)
    valid =
        valid && map.box[axis] > 0 && map.box[axis] <= (axis == 1 && !map.lower_corner.empty() ? 1024 : 256);
  return valid;
}

class Emulator final : public fake_cuda::Hardware {
 public:
  Emulator() {
    fake_cuda::state().hardware = this;
    fake_cuda::controls().memory = std::size_t{16} << 30;
    if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"))
      fake_cuda::controls().gpus = *visible != 0 ? 1 : 0;
    if (const char* chosen = std::getenv("TARE_EMULATED_SM"))
      fake_cuda::controls().architecture = std::stoi(chosen);
  }

  Work bind(const std::string& image, std::shared_ptr<void>& prepared, void** arguments) override {
    try {
      if (!prepared) prepared = std::make_shared<Prepared>(image);
    } catch (const std::exception& error) {
      return [what = std::string(error.what())](const fake_cuda::Launch& launch) { report(launch, what); };
    }
    const auto code = std::static_pointer_cast<Prepared>(prepared);
    std::vector<std::byte> parameters(code->kernel.module().parameter_bytes);
    for (const Variable& parameter : code->kernel.module().parameters)
      std::memcpy(&parameters[parameter.address ^ kParameterTag], *arguments++, parameter.bytes);
    return [this, code, parameters](const fake_cuda::Launch& launch) { run(*code, parameters, launch); };
  }

  bool encode(CUtensorMap& target, const fake_cuda::TensorMap& map) override {
    TensorMap record{.address = reinterpret_cast<std::uintptr_t>(map.address),
                     .rank = static_cast<std::uint8_t>(map.extents.size()),
                     .swizzle_bytes = static_cast<std::uint8_t>(map.swizzle == 0 ? 0 : 16 << map.swizzle),
                     .is_im2col = !map.lower_corner.empty(),
                     .rounds_to_tf32 = map.type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
    record.strides[0] = record.rounds_to_tf32 || map.type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32 ? 4
                        : map.type == CU_TENSOR_MAP_DATA_TYPE_UINT8                          ? 1
                                                                                             : 2;
    std::ranges::copy(map.strides, record.strides.begin() + 1);
    std::ranges::copy(map.extents, record.extents.begin());
    std::ranges::copy(map.box, record.box.begin());
    std::ranges::copy(map.element_strides, record.steps.begin());
    std::ranges::copy(map.lower_corner, record.lower_corner.begin());
    std::ranges::copy(map.upper_corner, record.upper_corner.begin());
    std::memcpy(&target, &record, sizeof record);
    return is_valid(map, record.strides[0], record.swizzle_bytes);
  }

 private:
  struct Prepared {
    explicit Prepared(const std::string& image) : kernel(image) {}
    Kernel kernel;
    unsigned launches = 0;
  };

  static void report(const fake_cuda::Launch& launch, const std::string& what) {
    std::fprintf(stderr, "emulator: %s: %s\n", launch.entry.c_str(), what.c_str());
    fake_cuda::controls().fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  }

  void run(Prepared& code, const std::vector<std::byte>& parameters, const fake_cuda::Launch& launch) {
    if (fake_cuda::controls().fault != CUDA_SUCCESS) return;
    const std::size_t shared_bytes = code.kernel.module().static_shared_bytes + launch.shared_bytes;
    if (shared_bytes > shared_limit(fake_cuda::controls().architecture))
      return report(launch, "more shared memory than this GPU has");
    // Every other launch runs in the opposite order, so that a race changes the result.
    Grid grid{.parameters = parameters,
              .blocks = launch.blocks,
              .threads = launch.threads,
              .shared_bytes = launch.shared_bytes,
              .starts_early = launch.starts_early,
              .runs_backwards = code.launches++ % 2 == 1,
              .find_allocation = find_allocation,
              .written_before = std::move(written_),
              .level = std::move(level_),
              .cluster = std::vector<Block>(launch.cluster)};
    try {
      code.kernel.run(grid);
    } catch (const Fault& fault) {
      report(launch, fault.what());
    }
    written_ = std::move(grid.written);
    // A follower that was launched on its own has waited, but those after it have not.
    level_ = grid.leads || !launch.starts_early ? Footprint()
             : grid.follows                     ? std::move(grid.level)
                                                : std::nullopt;
    if (!level_) return;
    for (const auto& [place, mask] : grid.touched.read) level_->read[place] |= mask;
    for (const auto& [place, mask] : grid.touched.written) level_->written[place] |= mask;
  }

  std::set<std::uint64_t> written_;
  std::optional<Footprint> level_;
};

// Never destroyed, since the program may use the driver while it exits.
[[maybe_unused]] const Emulator* const kEmulator = new Emulator;

}  // namespace
}  // namespace emulator
