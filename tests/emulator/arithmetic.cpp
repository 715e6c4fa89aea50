// Instructions that compute one value from others of the same lane.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

#include "base/float16.h"
#include "emulator/machine.h"

namespace emulator {
namespace {

using U32 = std::uint32_t;
using U64 = std::uint64_t;
__extension__ using Int128 = __int128;
__extension__ using U128 = unsigned __int128;

template <class... Operands, class Function>
Action compute(const Statement& s, Function function) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return for_each_lane([function, to = s.at(0), from = std::array{s.at(kIndex + 1)...}](Warp& w, int lane) {
      w.set(to, lane, function(w.get<Operands>(from[kIndex], lane)...));
    });
  }
  (std::index_sequence_for<Operands...>());
}

// Which of less, equal, greater and unordered make the comparison true, as bits.
int outcomes_of(const std::string& comparison) {
  static const std::map<std::string, int> kOutcomes{
      {"lt", 1},  {"lo", 1},   {"eq", 2},   {"le", 3},   {"ls", 3},   {"gt", 4},
      {"hi", 4},  {"ne", 5},   {"ge", 6},   {"hs", 6},   {"num", 7},  {"nan", 8},
      {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}};
  return kOutcomes.at(comparison);
}

template <class T>
Action compare(const Statement& s) {
  if (s.operands.size() != 3 || s.operands[0].registers.size() != 1) return nullptr;
  return compute<T, T>(s, [outcomes = outcomes_of(s.modifiers[0])](T a, T b) {
    return (outcomes & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0;
  });
}

template <class T>
Action float_action(const Statement& s) {
  const std::string& name = s.name;
  if (name == "setp") return compare<T>(s);
  if (name == "add") return compute<T, T>(s, std::plus<T>());
  if (name == "sub") return compute<T, T>(s, std::minus<T>());
  if (name == "mul") return compute<T, T>(s, std::multiplies<T>());
  if (name == "div") return compute<T, T>(s, std::divides<T>());
  if (name == "fma") return compute<T, T, T>(s, [](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return compute<T>(s, std::negate<T>());
  if (name == "abs") return compute<T>(s, [](T a) { return std::abs(a); });
  if (name == "copysign") return compute<T, T>(s, [](T a, T b) { return std::copysign(b, a); });
  if (name == "min" || name == "max") {
    return compute<T, T>(s, [is_min = name == "min", keeps_nan = s.has("NaN")](T a, T b) {
      if (keeps_nan && std::isunordered(a, b)) return std::numeric_limits<T>::quiet_NaN();
      return std::isnan(a) ? b : std::isnan(b) ? a : (a < b || (a == b && std::signbit(a))) == is_min ? a : b;
    });
  }
  static const std::map<std::string, T (*)(T)> kFunctions{
      {"rcp", [](T a) { return 1 / a; }},        {"sqrt", [](T a) { return std::sqrt(a); }},
      {"ex2", [](T a) { return std::exp2(a); }}, {"rsqrt", [](T a) { return 1 / std::sqrt(a); }},
      {"lg2", [](T a) { return std::log2(a); }}, {"tanh", [](T a) { return std::tanh(a); }},
      {"sin", [](T a) { return std::sin(a); }},  {"cos", [](T a) { return std::cos(a); }}};
  return kFunctions.contains(name) ? compute<T>(s, kFunctions.at(name)) : nullptr;
}

Action with_rounding(const Statement& s, Action action) {
  const int mode = s.has("rz") ? FE_TOWARDZERO : s.has("rm") ? FE_DOWNWARD : s.has("rp") ? FE_UPWARD : -1;
  if (mode < 0 || !action) return action;
  return [mode, action = std::move(action)](Warp& warp, Mask mask) {
    std::fesetround(mode);
    action(warp, mask);
    return std::fesetround(FE_TONEAREST) == 0;
  };
}

// The steps of a wide sum or product.
Action with_carry(const Statement& s) {
  const int bits = 8 * bytes_of(s.modifiers.back());
  if (s.name.starts_with("mad") && s.has("hi") && s.modifiers.back().starts_with('s')) return nullptr;
  return for_each_lane([&s, bits](Warp& w, int lane) {
    const U128 mask = (U128{1} << bits) - 1;
    const auto operand = [&](std::size_t i) { return w.get<U64>(s.at(i), lane) & mask; };
    const U128 left =
        s.name.starts_with("mad") ? operand(1) * operand(2) >> (s.has("hi") ? bits : 0) & mask : operand(1);
    const U128 right =
        operand(s.operands.size() - 1) + (s.name.ends_with('c') && w.threads[lane].carry ? 1 : 0);
    const U128 result = s.name.starts_with("sub") ? left - right : left + right;
    w.set(s.at(0), lane, static_cast<U64>(result));
    if (s.has("cc")) w.threads[lane].carry = result >> bits != 0;
  });
}

// What does not depend on the sign works on whole registers, whose upper bits no reader sees.
Action bits_action(const Statement& s) {
  const std::string& name = s.name;
  if (s.has("sat")) return nullptr;
  if (name == "add") return compute<U64, U64>(s, std::plus<>());
  if (name == "sub") return compute<U64, U64>(s, std::minus<>());
  if (name == "and") return compute<U64, U64>(s, std::bit_and<>());
  if (name == "or") return compute<U64, U64>(s, std::bit_or<>());
  if (name == "xor") return compute<U64, U64>(s, std::bit_xor<>());
  if (name == "not") return compute<U64>(s, std::bit_not<>());
  if (name == "neg") return compute<U64>(s, std::negate<>());
  if (name == "mul" && s.has("lo")) return compute<U64, U64>(s, std::multiplies<>());
  if (name == "mad" && s.has("lo"))
    return compute<U64, U64, U64>(s, [](U64 a, U64 b, U64 c) { return a * b + c; });
  if (name == "shl") return compute<U64, U32>(s, [](U64 a, U32 by) { return by < 64 ? a << by : 0; });
  if (name == "bfi") {
    return compute<U64, U64, std::uint8_t, std::uint8_t>(s, [](U64 field, U64 base, int at, int length) {
      const U64 mask = at < 64 ? (length < 64 ? (U64{1} << length) - 1 : ~U64{0}) << at : 0;
      return (base & ~mask) | (field << at % 64 & mask);
    });
  }
  if (name == "shf") {
    return compute<U32, U32, U32>(s,
                                  [is_left = s.has("l"), wraps = s.has("wrap")](U64 low, U64 high, U32 by) {
                                    by = wraps ? by % 32 : std::min(by, 32U);
                                    return (high << 32 | low) >> (is_left ? 32 - by : by);
                                  });
  }
  if (name == "dp2a" && !s.has("s32")) {
    return compute<U32, U32, U32>(s, [shift = s.has("hi") ? 16 : 0](U32 halves, U32 bytes, U32 sum) {
      return sum + (halves & 0xFFFF) * (bytes >> shift & 0xFF) +
             (halves >> 16) * (bytes >> shift >> 8 & 0xFF);
    });
  }
  if (name == "lop3") {
    return compute<U32, U32, U32, U32>(s, [](U32 a, U32 b, U32 c, U32 table) {
      U32 result = 0;
      for (int row = 0; row < 8; ++row) {
        if ((table >> row & 1) != 0)
          result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      }
      return result;
    });
  }
  if (name == "prmt" && s.modifiers.size() == 1) {
    return compute<U32, U32, U32>(s, [](U64 low, U64 high, U32 choices) {
      U32 result = 0;
      for (int i = 0; i < 4; ++i, choices >>= 4) {
        const U32 byte = (high << 32 | low) >> 8 * (choices & 7) & 0xFF;
        result |= ((choices & 8) != 0 ? byte / 128 * 0xFF : byte) << 8 * i;
      }
      return result;
    });
  }
  return nullptr;
}

template <class T>
Action integer_action(const Statement& s) {
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr U32 kBits = 8 * sizeof(T);
  const std::string& name = s.name;
  const auto product = [shift = s.has("hi") ? kBits : 0](Int128 a, Int128 b) {
    return static_cast<U64>(static_cast<U128>(a) * static_cast<U128>(b) >> shift);
  };
  if (name == "setp") return compare<T>(s);
  if (name == "mul") return compute<T, T>(s, product);
  if (name == "mad") return compute<T, T, U64>(s, [=](T a, T b, U64 c) { return product(a, b) + c; });
  if (name == "div") return compute<T, T>(s, [](Int128 a, Int128 b) { return b == 0 ? -1 : a / b; });
  if (name == "rem") return compute<T, T>(s, [](Int128 a, Int128 b) { return b == 0 ? -1 : a % b; });
  if (name == "min") return compute<T, T>(s, [](T a, T b) { return std::min(a, b); });
  if (name == "max") return compute<T, T>(s, [](T a, T b) { return std::max(a, b); });
  if (name == "abs") return compute<T>(s, [](Int128 a) { return a < 0 ? -a : a; });
  if (name == "shr") return compute<T, U32>(s, [](Int128 a, U32 by) { return a >> std::min(by, kBits); });
  if (name == "popc") return compute<Unsigned>(s, [](Unsigned a) { return std::popcount(a); });
  if (name == "clz") return compute<Unsigned>(s, [](Unsigned a) { return std::countl_zero(a); });
  if (name == "bfind" && std::is_unsigned_v<T>) {
    return compute<Unsigned>(s, [gives_shift = s.has("shiftamt")](Unsigned a) {
      return a == 0 ? -1 : gives_shift ? std::countl_zero(a) : static_cast<int>(std::bit_width(a)) - 1;
    });
  }
  if (name == "brev") {
    return compute<Unsigned>(s, [](U64 a) {
      U64 reversed = 0;
      for (U32 i = 0; i < kBits; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  }
  if (name == "bfe") {
    return compute<T, std::uint8_t, std::uint8_t>(s, [](Int128 a, U32 at, U32 length) {
      const U32 unused = 64 - std::min(length, 64U);
      const U64 field = length == 0 ? 0 : static_cast<U64>(a >> std::min(at, kBits)) << unused;
      return std::is_signed_v<T> ? static_cast<std::int64_t>(field) >> unused % 64 : field >> unused % 64;
    });
  }
  return nullptr;
}

}  // namespace

Action arithmetic_action(const Statement& s) {
  if (s.modifiers.empty()) return nullptr;
  if (s.name == "selp")
    return compute<U64, U64, U64>(s, [](U64 yes, U64 no, U64 which) { return (which & 1) != 0 ? yes : no; });
  const std::string& type = s.modifiers.back();
  if (type == "f32") return s.has("sat") ? nullptr : with_rounding(s, float_action<float>(s));
  if (type == "f64") return with_rounding(s, float_action<double>(s));
  if (type == "f16x2" && (s.name == "sub" || (s.name == "max" && s.has("NaN")))) {
    return compute<U32, U32>(s, [subtracts = s.name == "sub"](U32 a, U32 b) {
      const auto half = [&](int shift) -> U32 {
        const float x = tare::half_to_float(a >> shift), y = tare::half_to_float(b >> shift);
        return tare::float_to_half(subtracts || std::isunordered(x, y) ? x - y : std::max(x, y));
      };
      return half(16) << 16 | half(0);
    });
  }
  if (type.starts_with('f') || type.starts_with("bf")) return nullptr;
  if (s.has("cc") || s.name == "addc" || s.name == "subc" || s.name == "madc") return with_carry(s);
  if (Action action = bits_action(s)) return action;
  const bool is_signed = type.starts_with('s');
  switch (bytes_of(type)) {
    case 2: return is_signed ? integer_action<std::int16_t>(s) : integer_action<std::uint16_t>(s);
    case 4: return is_signed ? integer_action<std::int32_t>(s) : integer_action<U32>(s);
    case 8: return is_signed ? integer_action<std::int64_t>(s) : integer_action<U64>(s);
    default: return nullptr;
  }
}

}  // namespace emulator
