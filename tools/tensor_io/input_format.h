#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace tare::cli {

enum class InputFormat { Npy, Npz, TensorProto, Raw };

// From the file's first bytes, and else its extension. Throws, by name, for a file that holds no tensor,
// since any bytes would pass for raw ones.
InputFormat format_of(const std::filesystem::path& path, std::span<const std::byte> file);

}  // namespace tare::cli
