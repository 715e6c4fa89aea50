// Tensor cores: ldmatrix, mma and wgmma. One multiply is 32 bytes deep, or on Turing 16.
#include <algorithm>
#include <map>
#include <span>

#include "base/float16.h"
#include "base/float8.h"
#include "emulator/machine.h"

namespace emulator {
namespace {

enum class Element { Half, BFloat, Tf32, E4M3, Int8, UInt8 };

// Of operand 0, A, or operand 1, B.
Element element_of(const Statement& s, int operand) {
  static const std::map<std::string, Element> kElements{{"f16", Element::Half},  {"bf16", Element::BFloat},
                                                        {"tf32", Element::Tf32}, {"e4m3", Element::E4M3},
                                                        {"s8", Element::Int8},   {"u8", Element::UInt8}};
  const auto first =
      std::ranges::find_if(s.modifiers, [](const std::string& name) { return kElements.contains(name); });
  return kElements.at(first[operand]);
}

// A row of A or a column of B, with a place for each byte. A wider element leaves its other places 0.
using Line = std::array<float, 32>;

void set_word(Line& line, int word, std::uint32_t bits, Element element) {
  float* places = &line[4 * word];
  for (int byte = 0; byte < 4; ++byte) {
    const std::uint32_t rest = bits >> 8 * byte;
    switch (element) {
      case Element::Half: places[byte] = byte % 2 == 0 ? tare::half_to_float(rest) : 0; break;
      case Element::BFloat: places[byte] = byte % 2 == 0 ? tare::bfloat_to_float(rest) : 0; break;
      case Element::Tf32: places[byte] = byte == 0 ? std::bit_cast<float>(bits & ~0x1FFFU) : 0; break;
      case Element::E4M3: places[byte] = tare::float8_to_float(rest, tare::DataType::Float8E4M3FN); break;
      case Element::Int8: places[byte] = static_cast<std::int8_t>(rest); break;
      case Element::UInt8: places[byte] = static_cast<std::uint8_t>(rest); break;
    }
  }
}

std::array<Line, 16> rows_in_registers(const Warp& w, const Operand& a, Element element) {
  std::array<Line, 16> rows{};
  for (int i = 0; i < a.registers.size(); ++i) {
    for (int lane = 0; lane < 32; ++lane)
      set_word(rows[lane / 4 + i % 2 * 8], lane % 4 + i / 2 * 4, w.get<Mask>(a.registers[i], lane), element);
  }
  return rows;
}

// A lane has four sums, or two where a multiply has only 8 rows. A float holds 32 products of bytes exactly.
void accumulate(Warp& w, std::span<const int> to, const int* from, const std::array<Line, 16>& rows,
                const std::array<Line, 8>& columns, bool is_integer) {
  for (int lane = 0; lane < 32; ++lane) {
    std::array<std::uint32_t, 4> sums{};
    for (std::size_t i = 0; i < to.size(); ++i) {
      const Line &row = rows[lane / 4 + i / 2 * 8], &column = columns[lane % 4 * 2 + i % 2];
      std::array<float, 4> parts{};
      for (int k = 0; k < 32; k += 4) {
        for (int part = 0; part < 4; ++part) parts[part] += row[k + part] * column[k + part];
      }
      const float sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
      sums[i] = is_integer ? w.get<std::uint32_t>(from[i], lane) + static_cast<int>(sum)
                           : std::bit_cast<std::uint32_t>(w.get<float>(from[i], lane) + sum);
    }
    for (std::size_t i = 0; i < to.size(); ++i) w.set(to[i], lane, sums[i]);
  }
}

Action load_matrices(const Statement& s) {
  return for_whole_warp([&s, transposes = s.has("trans")](Warp& w) {
    const std::vector<int>& results = s.operands[0].registers;
    std::array<std::array<std::uint16_t, 8>, 32> rows{};
    for (int row = 0; row < 8 * results.size(); ++row)
      std::memcpy(&rows[row], w.memory(Space::Shared, w.address(s.operands[1], row), 16, Access::Read, row),
                  16);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto at = [&](int a, int b) -> Mask {
        return transposes ? rows[8 * i + b][a] : rows[8 * i + a][b];
      };
      for (int lane = 0; lane < 32; ++lane)
        w.set(results[i], lane, at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16);
    }
  });
}

Action multiply_in_warp(const Statement& s) {
  if (!s.has("m16n8k8") && !s.has("m16n8k16") && !s.has("m16n8k32") && !s.has("m8n8k16")) return nullptr;
  return for_whole_warp(
      [&s, left = element_of(s, 0), element = element_of(s, 1), is_integer = s.has("s32")](Warp& w) {
        std::array<Line, 8> columns{};
        for (int i = 0; i < s.operands[2].registers.size(); ++i) {
          for (int lane = 0; lane < 32; ++lane)
            set_word(columns[lane / 4], lane % 4 + 4 * i, w.get<Mask>(s.at(2, i), lane), element);
        }
        accumulate(w, s.operands[0].registers, s.operands[3].registers.data(),
                   rows_in_registers(w, s.operands[1], left), columns, is_integer);
      });
}

// A line of a swizzled tile in shared memory. In a transposed tile, lines run across the rows.
Line line_in_tile(Warp& w, std::uint64_t descriptor, int number, bool is_transposed, Element element) {
  const std::uint32_t start = (descriptor & 0x3FFF) << 4, leading = (descriptor >> 16 & 0x3FFF) << 4,
                      eight_rows = (descriptor >> 32 & 0x3FFF) << 4, width = 256 >> (descriptor >> 62);
  if (width == 256) throw Fault("the emulator takes only swizzled tiles");
  const auto at = [&](int row, int byte, int bytes) {
    const std::uint32_t address = start + row / 8 * eight_rows + row % 8 * width + byte;
    return w.memory(Space::Shared, swizzled(address, width), bytes, Access::Read, 0);
  };
  std::array<std::byte, 32> bytes{};
  for (int k = 0; k < 16; k += is_transposed ? 1 : 8) {
    if (is_transposed)
      std::memcpy(&bytes[2 * k], at(k, 2 * number % width + 2 * number / width * leading, 2), 2);
    if (!is_transposed) std::memcpy(&bytes[2 * k], at(number, 2 * k, 16), 16);
  }
  const auto words = std::bit_cast<std::array<std::uint32_t, 8>>(bytes);
  Line line{};
  for (int word = 0; word < 8; ++word) set_word(line, word, words[word], element);
  return line;
}

// Each warp multiplies its 16 rows at once, so a missing wait for the result does not show.
Action multiply_in_warpgroup(const Statement& s) {
  return for_whole_warp(
      [&s, left = element_of(s, 0), element = element_of(s, 1), is_integer = s.has("s32")](Warp& w) {
        const bool a_is_held = s.operands[1].registers.size() == 4;
        const bool transposes_b = element < Element::Tf32 && w.get<int>(s.at(s.operands.size() - 1), 0) != 0;
        const bool transposes_a =
            element < Element::Tf32 && !a_is_held && w.get<int>(s.at(s.operands.size() - 2), 0) != 0;
        std::array<Line, 16> rows =
            a_is_held ? rows_in_registers(w, s.operands[1], left) : std::array<Line, 16>();
        for (int row = 0; row < 16 && !a_is_held; ++row)
          rows[row] = line_in_tile(w, w.registers[s.at(1)][0], w.number % 4 * 16 + row, transposes_a, left);
        const std::vector<int>& sums = s.operands[0].registers;
        if (w.get<int>(s.at(3), 0) == 0) {
          for (const int sum : sums) {
            for (int lane = 0; lane < 32; ++lane) w.set(sum, lane, 0.0F);
          }
        }
        for (std::size_t first = 0; first < sums.size(); first += 4) {
          std::array<Line, 8> columns{};
          for (int i = 0; i < 8; ++i)
            columns[i] = line_in_tile(w, w.registers[s.at(2)][0], 2 * first + i, transposes_b, element);
          accumulate(w, {&sums[first], 4}, &sums[first], rows, columns, is_integer);
        }
      });
}

}  // namespace

Action matrix_action(const Statement& s) {
  if (s.name == "ldmatrix") return load_matrices(s);
  if (s.name == "mma") return multiply_in_warp(s);
  if (s.name != "wgmma") return nullptr;
  return s.has("mma_async") ? multiply_in_warpgroup(s) : for_whole_warp([](Warp&) {});
}

}  // namespace emulator
