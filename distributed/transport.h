#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "framework/tensor/dtype.h"

// What the optional libraries for MPI and NCCL give the core. Every call is collective: all ranks
// make it, with equal arguments but for the content of their memory. Ranks::RollCall sees to that.
namespace lodrt {

class Ranks;

enum class Reduction { kPlus, kMinimum, kMaximum };

// Moves the memory of one device between ranks, in the order of that device's other work.
class Transport {
 public:
  virtual ~Transport() = default;

  // In place, on numbers. All ranks end with the same bits.
  virtual void AllReduce(std::byte* data, DType dtype, int64_t count, Reduction reduction) = 0;

  // In place. Rank r has filled the bytes from offsets[r] to offsets[r + 1], which are below 2 GiB.
  virtual void AllGather(std::byte* data, std::span<const int64_t> offsets) = 0;
};

// The one for host memory, which also starts and ends the job.
class HostTransport : public Transport {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Whether threads may take turns at calling it. MPI can grant less, or be started with less.
  virtual bool allows_threads() const = 0;

  // A sum that adds the ranks in the order 0, 1, 2 and so on.
  virtual void AddInRankOrder(std::byte* data, DType dtype, int64_t count) = 0;

  virtual void Broadcast(std::span<std::byte> bytes, int root) = 0;

  // Gathers equally many bytes of each rank into `all`. It is made for long waits, in which the
  // other calls would keep a core busy.
  virtual void Meet(std::span<const std::byte> mine, std::byte* all) = 0;

  // For the end of the process. Any status but 0 ends the other ranks too.
  virtual void Exit(int status) = 0;
};

}  // namespace lodrt

// What the two libraries export. `leave` is the last chance to use the transport.
extern "C" lodrt::HostTransport* LodrtOpenMpi(void (*leave)());
extern "C" lodrt::Transport* LodrtOpenNccl(lodrt::Ranks& ranks);
