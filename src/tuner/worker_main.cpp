// The program that a Worker starts.
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <limits>
#include <thread>

#include "tuner/channel.h"
#include "tuner/trial_runner.h"

namespace tare::tuner {
namespace {

std::vector<std::byte> answer(RecordReader read, std::optional<TrialRunner>& runner) {
  Request request{};
  read(request);
  switch (request) {
    case Request::Version: return to_record(Status(), std::string(TARE_VERSION));
    case Request::Compile: {
      CompileJob job;
      read(job);
      return to_record(Status(), targets::cuda::compile_kernel(
                                     job.source, {job.architecture, job.is_portable, job.driver}));
    }
    case Request::OpenGpu: return to_record(Status(), runner.emplace().facts());
    case Request::Run: {
      Trial trial;
      read(trial);
      return to_record(Status(), runner.value().run(trial));
    }
  }
  fail_invariant("the worker knows every request");
}

// A kernel that hangs must not outlive a build that is killed.
void leave_with_the_parent() {
  pollfd watched{kWorkerSocket, POLLRDHUP, 0};
  while (poll(&watched, 1, -1) <= 0) {
  }
  _exit(0);
}

[[noreturn]] void serve() {
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // Each trial needs tensors as large as the last one's, and fresh pages would take half its time.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  std::thread(leave_with_the_parent).detach();
  std::optional<TrialRunner> runner;
  Seconds forever(std::numeric_limits<double>::infinity());
  for (std::vector<std::byte> message; receive_message(kWorkerSocket, message, forever) == Transfer::Done;) {
    try {
      message = at_api_boundary([&] { return answer(RecordReader(message), runner); });
    } catch (const Error& error) {
      message = to_record(Status{static_cast<int>(error.code()), error.what()});
    }
    send_message(kWorkerSocket, message, forever);
  }
  _exit(0);
}

}  // namespace
}  // namespace tare::tuner

int main() try {
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(tare::tuner::kWorkerSocket, SOL_SOCKET, SO_TYPE, &type, &size) == 0) tare::tuner::serve();
  std::fputs("Tare's tuner starts this program itself. Use: tare build --tune\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tare-tuner-worker: %s\n", error.what());
  return 1;
}
