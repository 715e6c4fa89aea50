// What the launches of a Sort hand to each other: sorted runs of entries.
#pragma once

#include "arch/common.cuh"

namespace tare {

// Unsigned numbers in the order that ir::Sort gives the keys.
TARE_INLINE unsigned ordered(float key) {
  const unsigned bits = key == 0 ? 0 : __float_as_uint(key);
  return key != key ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}
TARE_INLINE UInt64 ordered(double key) {
  const UInt64 bits = key == 0 ? 0 : __double_as_longlong(key);
  return key != key ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}
TARE_INLINE UInt64 ordered(Int64 key) { return static_cast<UInt64>(key) ^ 1ull << 63; }
TARE_INLINE UInt64 ordered(UInt64 key) { return key; }

// No two of a row are equal, so any way of sorting them is stable.
template <class Bits>
struct alignas(2 * sizeof(Bits)) Entry {
  Bits key, place;

  TARE_INLINE bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }
};

// The last launch of a Sort writes only the places.
template <class Bits>
TARE_INLINE void put(Entry<Bits>* to, Entry<Bits> entry) {
  *to = entry;
}
template <class Bits>
TARE_INLINE void put(Int64* to, Entry<Bits> entry) {
  *to = entry.place;
}

// How many of the sorted entries come before `bound`.
template <class Bits, class Index>
TARE_INLINE Index count_below(const Entry<Bits>* entries, Index count, Entry<Bits> bound) {
  Index low = 0, high = count;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    const Entry<Bits> entry = entries[middle];
    if (entry < bound) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// A row as runs, each of which stands for `span` keys and holds no more than the `kept` first of them.
template <class Index>
struct Runs {
  Index length, kept, span;

  TARE_INLINE Index count() const { return (length + span - 1) / span; }
  TARE_INLINE Index stride() const { return least(kept, span); }
  TARE_INLINE Index size_of(Index run) const { return least(stride(), length - run * span); }
  // From one row to the next.
  TARE_INLINE Index pitch() const { return least(length, count() * stride()); }
};

}  // namespace tare
