#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>

#include "base/bytes.h"

namespace tare::format {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::uint32_t kFormatVersion = 2;
// The last three bytes show a transfer in text mode.
constexpr std::array<char, 8> kMagic{'\x89', 'T', 'A', 'R', 'E', '\r', '\n', '\x1a'};
constexpr std::int64_t kSectionAlignment = 256;

enum SectionNumber { kDescription, kCode, kWeights, kSectionCount };

struct Section {
  std::uint64_t offset = 0, bytes = 0;
  std::uint64_t checksum = 0;  // of the padding before the section, and the section
};

// The first bytes of an engine file. Every version starts with the magic and the version.
struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kFormatVersion;
  std::uint32_t section_count = kSectionCount;
  std::array<Section, kSectionCount> sections;
  std::uint64_t checksum = 0;  // of the fields above
};
static_assert(sizeof(Header) == 96);

using Sink = std::function<void(std::span<const std::byte>)>;

// Passes `bytes` on a chunk at a time, so that little of a mapped file is ever resident.
void stream(const Bytes& bytes, const Sink& sink);

// The XXH3 hash of all that `source` passes to its sink.
std::uint64_t checksum(const std::function<void(const Sink&)>& source);
std::uint64_t header_checksum(const Header& header);

}  // namespace tare::format
