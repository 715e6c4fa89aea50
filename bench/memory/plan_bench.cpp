// Plans the buffers of a CSV file whose rows are id,lower,upper,size, each alive over [lower, upper). Prints
// id,offset rows, and a summary on standard error.

#include <chrono>
#include <cstdio>
#include <sstream>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "plan/checker.h"

namespace {

using namespace tare;

struct Buffers {
  std::vector<std::string> ids;
  std::vector<plan::Lifetime> lifetimes;
};

bool read_row(const std::string& line, Buffers& buffers) {
  std::istringstream row(line);
  std::string id;
  std::int64_t lower = 0, upper = 0, size = 0;
  char first_comma = 0, second_comma = 0;
  if (!(std::getline(row, id, ',') >> lower >> first_comma >> upper >> second_comma >> size)) return false;
  if (first_comma != ',' || second_comma != ',' || lower >= upper || size < 0 || row >> first_comma)
    return false;
  buffers.ids.push_back(id);
  buffers.lifetimes.push_back({lower, upper - 1, size});
  return true;
}

Buffers read_buffers(const char* path) {
  const Bytes file = read_file(path);
  if (file.empty()) fail(ErrorCode::EmptyFile, "{} is empty", path);
  std::istringstream lines(std::string(reinterpret_cast<const char*>(file.data()), file.size()));
  Buffers buffers;
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty() || (number == 1 && line.ends_with("id,lower,upper,size")) || read_row(line, buffers))
      continue;
    fail(ErrorCode::InvalidArgument, "{}:{}: expected id,lower,upper,size, with lower < upper", path, number);
  }
  return buffers;
}

void plan_file(const char* path) {
  const Buffers buffers = read_buffers(path);
  const auto start = std::chrono::steady_clock::now();
  const plan::Plan plan = plan::plan_memory(buffers.lifetimes, 1);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  plan::check_plan(buffers.lifetimes, 1, plan);

  fmt::print("id,offset\n");
  for (std::size_t i = 0; i < plan.offsets.size(); ++i)
    fmt::print("{},{}\n", buffers.ids[i], plan.offsets[i]);
  const double ratio = plan.bytes > 0 ? static_cast<double>(plan.bytes) / plan.lower_bound : 1;
  fmt::print(stderr, "{} buffers in {} bytes, {:.3f} times the lower bound, in {:.2f} s\n",
             plan.offsets.size(), plan.bytes, ratio, taken.count());
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2 || arguments[1][0] == '-') {
    std::fputs("usage: tare-plan-bench FILE.csv, with the columns id,lower,upper,size\n", stderr);
    return 2;
  }
  try {
    plan_file(arguments[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tare-plan-bench: %s\n", error.what());
    return 1;
  }
}
