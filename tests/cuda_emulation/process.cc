// The emulated GPU's process, its memory and its queue.

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tests/cuda_emulation/gpu.h"

EmulationCounters lodrt_emulation_counters;

namespace lodrt::emulation {
namespace {

constexpr size_t kCapacity = size_t{2} << 30;
constexpr size_t kGranule = 256;  // The alignment that cudaMalloc promises.

class Arena {
 public:
  Arena(int protection, int sharing)
      : base_(static_cast<char*>(
            mmap(nullptr, kCapacity, protection, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    Require(base_ != MAP_FAILED, "no address space");
  }

  char* base() const { return base_; }

  void* Allocate(size_t bytes) {
    char* next = base_;
    for (const auto& [start, size] : blocks_) {
      if (static_cast<size_t>(start - next) >= bytes) break;
      next = start + (size + kGranule - 1) / kGranule * kGranule;
    }
    if (bytes > kCapacity - (next - base_)) return nullptr;
    blocks_[next] = bytes;
    return next;
  }

  bool Free(void* block) { return blocks_.erase(static_cast<char*>(block)) == 1; }

  bool Holds(const char* first, size_t bytes) const {
    auto block = blocks_.upper_bound(first);
    if (block == blocks_.begin()) return false;
    --block;
    return first + bytes <= block->first + block->second;
  }

 private:
  char* base_;
  std::map<char*, size_t, std::less<>> blocks_;
};

// Followed by its closure. Both are padded to whole commands, which keeps the closure aligned.
struct alignas(16) Command {
  void (*run)(const void*);
  size_t closure_size;
};

bool Receive(int socket, void* out, size_t bytes) {
  for (auto* next = static_cast<char*>(out); bytes > 0;) {
    const ssize_t count = recv(socket, next, bytes, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    next += std::max<ssize_t>(count, 0);
    bytes -= std::max<ssize_t>(count, 0);
  }
  return true;
}

bool Send(int socket, const void* in, size_t bytes) {
  for (const auto* next = static_cast<const char*>(in); bytes > 0;) {
    const ssize_t count = send(socket, next, bytes, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    next += std::max<ssize_t>(count, 0);
    bytes -= std::max<ssize_t>(count, 0);
  }
  return true;
}

// Runs batches of commands until the host closes its end.
[[noreturn]] void Serve(int socket) {
  std::vector<Command> commands;
  for (size_t size = 0; Receive(socket, &size, sizeof(size));) {
    commands.resize(size);
    if (!Receive(socket, commands.data(), size * sizeof(Command))) break;
    for (size_t i = 0; i < size; i += 1 + commands[i].closure_size)
      commands[i].run(commands.data() + i + 1);
    Send(socket, &size, sizeof(size));
  }
  _exit(0);
}

struct Gpu {
  Gpu() {
    int ends[2];
    Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "no socket pair");
    const pid_t child = fork();
    Require(child >= 0, "no process");
    close(ends[child == 0 ? 0 : 1]);
    socket = ends[0];
    if (child != 0) return;
    std::signal(SIGSEGV, SIG_DFL);  // The host's handlers would report this crash as its own.
    std::signal(SIGBUS, SIG_DFL);
    mprotect(device.base(), kCapacity, PROT_READ | PROT_WRITE);
    Serve(ends[1]);
  }

  Arena& Of(Memory memory) { return memory == Memory::kDevice ? device : pinned; }

  std::mutex mutex;
  Arena device{PROT_NONE, MAP_PRIVATE};
  Arena pinned{PROT_READ | PROT_WRITE, MAP_SHARED};
  std::vector<Command> queue;
  int socket = -1;
};

Gpu& GetGpu() {
  static auto* const gpu = new Gpu;
  return *gpu;
}

}  // namespace

void Require(bool condition, const char* message) {
  if (condition) return;
  std::fprintf(stderr, "Emulated GPU: %s\n", message);
  _exit(1);
}

void* Allocate(Memory memory, size_t bytes) {
  const std::lock_guard lock(GetGpu().mutex);
  return GetGpu().Of(memory).Allocate(bytes);
}

bool Free(Memory memory, void* block) {
  const std::lock_guard lock(GetGpu().mutex);
  return GetGpu().Of(memory).Free(block);
}

bool Holds(Memory memory, const void* first, size_t bytes) {
  const std::lock_guard lock(GetGpu().mutex);
  return GetGpu().Of(memory).Holds(static_cast<const char*>(first), bytes);
}

void SendBytes(void (*run)(const void*), const void* closure, size_t bytes) {
  Gpu& gpu = GetGpu();
  const std::lock_guard lock(gpu.mutex);
  const size_t size = (bytes + sizeof(Command) - 1) / sizeof(Command);
  gpu.queue.push_back({run, size});
  gpu.queue.resize(gpu.queue.size() + size);
  std::memcpy(gpu.queue.data() + gpu.queue.size() - size, closure, bytes);
}

bool Synchronize() {
  Gpu& gpu = GetGpu();
  const std::lock_guard lock(gpu.mutex);
  size_t size = gpu.queue.size();
  const bool alive = Send(gpu.socket, &size, sizeof(size)) &&
                     Send(gpu.socket, gpu.queue.data(), size * sizeof(Command)) &&
                     Receive(gpu.socket, &size, sizeof(size));
  gpu.queue.clear();
  return alive;
}

}  // namespace lodrt::emulation
