#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The part of PTX that NVRTC writes for Tare's kernels.
namespace emulator {

// What a GPU would punish, or the emulator cannot do.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Addresses that are not the device's own memory carry a tag.
constexpr std::uint64_t kSharedTag = 1ULL << 62, kLocalTag = 1ULL << 61, kParameterTag = 1ULL << 60,
                        kModuleTag = 1ULL << 59;
// Shared memory starts here, so that it is no better aligned than a kernel asks for.
constexpr std::uint32_t kSharedStart = 1024 + 16;

// Numbers, symbols and special registers are registers too.
struct Operand {
  std::vector<int> registers;
  std::int64_t offset = 0;  // of an address
  bool is_negated = false;
};

struct Statement {
  std::string name;                    // "ld"
  std::vector<std::string> modifiers;  // "global", "v2", "u32"
  std::vector<Operand> operands;
  int guard = -1;
  bool runs_if = true;
  int target = -1;  // of a branch or a call
  std::string text;

  bool has(std::string_view modifier) const;
  int at(std::size_t operand, std::size_t element = 0) const;
};

struct Variable {
  std::uint64_t address = 0;
  std::size_t bytes = 0;
};

// A call, as copies between the caller's and the callee's parameters. No function is recursive.
struct Call {
  std::vector<std::pair<Variable, Variable>> arguments, results;  // from, to
};

// One entry point, and the functions that it calls.
struct Module {
  std::vector<Statement> statements;
  int start = 0;
  std::map<int, Call> calls;  // by statement
  int registers = 0;
  std::map<int, std::uint64_t> constants;
  std::map<std::string, int> special_registers;
  std::vector<Variable> parameters;
  std::vector<std::byte> data;
  std::size_t parameter_bytes = 0, local_bytes = 0;
  std::size_t shared_end = kSharedStart;  // dynamic shared memory follows
  std::size_t static_shared_bytes = 0;
  unsigned most_threads = 1024;
};

Module parse_ptx(std::string_view text);

// "u32" gives 4. 0 for a word that is no type.
std::size_t bytes_of(std::string_view type);

}  // namespace emulator
