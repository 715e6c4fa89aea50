// mov, cvt and cvta.
#include <algorithm>
#include <cmath>

#include "base/float16.h"
#include "base/float8.h"
#include "emulator/machine.h"

namespace emulator {
namespace {

using U64 = std::uint64_t;
using Exact = long double;  // holds every integer and float of the GPU

struct Type {
  enum Kind { Unsigned, Signed, Half, BFloat, Tf32, Float, Double } kind;
  int bits;

  bool is_integer() const { return kind <= Signed; }
  U64 extend(U64 value) const {
    value <<= 64 - bits;
    return kind == Signed ? static_cast<std::int64_t>(value) >> (64 - bits) : value >> (64 - bits);
  }
};

Type type_of(const std::string& name) {
  const Type::Kind kind = name.starts_with("f16")    ? Type::Half
                          : name.starts_with("bf16") ? Type::BFloat
                          : name == "tf32"           ? Type::Tf32
                          : name == "f32"            ? Type::Float
                          : name == "f64"            ? Type::Double
                          : name.starts_with('s')    ? Type::Signed
                                                     : Type::Unsigned;
  return {kind, static_cast<int>(8 * bytes_of(name))};
}

Exact value_of(U64 bits, Type type) {
  switch (type.kind) {
    case Type::Unsigned: return type.extend(bits);
    case Type::Signed: return static_cast<std::int64_t>(type.extend(bits));
    case Type::Half: return tare::half_to_float(bits);
    case Type::BFloat: return tare::bfloat_to_float(bits);
    case Type::Double: return std::bit_cast<double>(bits);
    default: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  }
}

U64 bits_of(Exact value, Type type) {
  const auto single = static_cast<float>(value);
  switch (type.kind) {
    case Type::Half: return tare::float_to_half(single);
    case Type::BFloat: return tare::float_to_bfloat(single);
    case Type::Tf32: return round_to_tf32(std::bit_cast<std::uint32_t>(single));
    case Type::Float: return std::bit_cast<std::uint32_t>(single);
    case Type::Double: return std::bit_cast<U64>(static_cast<double>(value));
    default: break;
  }
  if (std::isnan(value)) return type.bits == 64 ? U64{1} << 63 : 0;
  const Exact end = std::ldexp(Exact{1}, type.bits - (type.kind == Type::Signed ? 1 : 0));
  value = std::clamp(value, type.kind == Type::Signed ? -end : 0, end - 1);
  return value < 0 ? static_cast<std::int64_t>(value) : static_cast<U64>(value);
}

// Pairs of 8-bit numbers. Null for any other conversion.
Action convert_codes(const Statement& s) {
  constexpr auto kE4M3 = tare::DataType::Float8E4M3FN;
  if (s.has("pack")) {
    return for_each_lane([&s, low = s.has("s8") ? -128 : 0](Warp& w, int lane) {
      const auto byte = [&](int operand) {
        return std::clamp(w.get<int>(s.at(operand), lane), low, low + 255) & 0xFFU;
      };
      w.set(s.at(0), lane, w.get<std::uint32_t>(s.at(3), lane) << 16 | byte(1) << 8 | byte(2));
    });
  }
  if (!s.has("e4m3x2")) return nullptr;
  return for_each_lane([&s, widens = s.has("f16x2")](Warp& w, int lane) {
    const auto code = [&](int operand) -> U64 {
      return tare::float_to_float8(w.get<float>(s.at(operand), lane), kE4M3);
    };
    const auto half = [&](int shift) -> U64 {
      return tare::float_to_half(tare::float8_to_float(w.get<U64>(s.at(1), lane) >> shift, kE4M3));
    };
    w.set(s.at(0), lane, widens ? half(8) << 16 | half(0) : code(1) << 8 | code(2));
  });
}

Action convert(const Statement& s) {
  if (Action action = convert_codes(s)) return action;
  const Type from = type_of(s.modifiers.back()), to = type_of(s.modifiers[s.modifiers.size() - 2]);
  const int result = s.at(0), source = s.at(1);
  if (s.has("rz") || s.has("rm") || s.has("rp") || s.has("relu")) return nullptr;
  if (from.is_integer() && to.is_integer() && !s.has("sat")) {
    return for_each_lane(
        [=](Warp& w, int lane) { w.set(result, lane, to.extend(from.extend(w.get<U64>(source, lane)))); });
  }
  if (s.operands.size() == 3) {
    return for_each_lane([=, low = s.at(2)](Warp& w, int lane) {
      w.set(result, lane,
            bits_of(w.get<float>(source, lane), to) << 16 | bits_of(w.get<float>(low, lane), to));
    });
  }
  Exact (*round)(Exact) = nullptr;
  if (s.has("rni")) round = rintl;
  if (s.has("rzi")) round = truncl;
  if (s.has("rmi")) round = floorl;
  if (s.has("rpi")) round = ceill;
  return for_each_lane([=, to_unit_range = s.has("sat") && !to.is_integer()](Warp& w, int lane) {
    Exact value = value_of(w.get<U64>(source, lane), from);
    if (round != nullptr) value = round(value);
    if (to_unit_range) value = value > 0 ? std::min<Exact>(value, 1) : 0;
    w.set(result, lane, bits_of(value, to));
  });
}

// It also packs and unpacks vectors.
Action move(const Statement& s) {
  const Operand &to = s.operands[0], &from = s.operands[1];
  const std::size_t parts = std::max(to.registers.size(), from.registers.size());
  if (parts == 1) {
    return for_each_lane([result = s.at(0), source = s.at(1), offset = from.offset](Warp& w, int lane) {
      w.set(result, lane, w.get<U64>(source, lane) + offset);
    });
  }
  const Type part{Type::Unsigned, static_cast<int>(8 * bytes_of(s.modifiers.back()) / parts)};
  return for_each_lane([&to, &from, part](Warp& w, int lane) {
    U64 whole = from.registers.size() == 1 ? w.get<U64>(from.registers[0], lane) : 0;
    for (std::size_t i = 0; from.registers.size() > 1 && i < from.registers.size(); ++i)
      whole |= part.extend(w.get<U64>(from.registers[i], lane)) << i * part.bits;
    for (std::size_t i = 0; i < to.registers.size(); ++i)
      w.set(to.registers[i], lane, whole >> i * part.bits);
  });
}

}  // namespace

Action conversion_action(const Statement& s) {
  if (s.name == "mov") return move(s);
  if (s.name == "cvt") return convert(s);
  if (s.name != "cvta") return nullptr;
  // Only shared addresses lose their tag outside the generic space.
  return for_each_lane([result = s.at(0), source = s.at(1), tag = s.has("shared") ? kSharedTag : 0](
                           Warp& w, int lane) { w.set(result, lane, w.get<U64>(source, lane) ^ tag); });
}

}  // namespace emulator
