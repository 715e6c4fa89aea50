#pragma once

#include <omp.h>

#include <cstdint>

namespace tare::device::cpu {

// Sets the size of the calling thread's OpenMP team, which oneDNN reads too, and puts the caller's back.
class TeamSize {
 public:
  explicit TeamSize(int threads) : previous_(current()) { omp_set_num_threads(threads); }
  TeamSize(const TeamSize&) = delete;
  TeamSize& operator=(const TeamSize&) = delete;
  ~TeamSize() { omp_set_num_threads(previous_); }

  static int current() { return omp_get_max_threads(); }

 private:
  int previous_;
};

// Calls work(thread, threads) on the whole team, or on this thread alone if waking the others would cost more
// than they save on so few elements.
template <class Work>
void share(std::int64_t elements, const Work& work) {
  constexpr std::int64_t kLeastSharedElements = 16384;
  if (elements < kLeastSharedElements || omp_get_max_threads() == 1) return work(0, 1);
#pragma omp parallel
  work(omp_get_thread_num(), omp_get_num_threads());
}

}  // namespace tare::device::cpu
