// liblodrt_nccl.so. A process has one GPU and one communicator, which lives until it ends.

#include <nccl.h>

#include <chrono>
#include <string>
#include <thread>

#include "distributed/ranks.h"
#include "platform/cuda/context.h"
#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

// All ranks have answered a roll call before any waits, so only a fault takes this long.
constexpr std::chrono::minutes kTimeout(10);

ncclDataType_t TypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return ncclFloat32;
    case DType::kFloat64:
      return ncclFloat64;
    case DType::kInt32:
      return ncclInt32;
    case DType::kInt64:
      return ncclInt64;
    case DType::kBool:
      break;
  }
  FailOnDType(dtype, "numbers");
}

ncclRedOp_t OpOf(Reduction reduction) {
  if (reduction == Reduction::kPlus) return ncclSum;
  return reduction == Reduction::kMinimum ? ncclMin : ncclMax;
}

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(Ranks& ranks) : ranks_(ranks) {
    const Context context;
    ncclUniqueId id{};
    if (ranks.rank() == 0) Check(ncclGetUniqueId(&id), "starting");
    ranks.RollCall("start NCCL");
    ranks.host().Broadcast(std::as_writable_bytes(std::span(&id, 1)), 0);
    ncclComm_t made = nullptr;
    Check(ncclCommInitRank(&made, ranks.size(), id, ranks.rank()),
          "starting, for which each rank needs a GPU of its own");
    communicator_ = made;
  }

  void AllReduce(std::byte* data, DType dtype, int64_t count, Reduction reduction) override {
    const Context context;
    Check(ncclAllReduce(data, data, count, TypeOf(dtype), OpOf(reduction), communicator_,
                        context.stream()),
          "reducing");
    if (SyncsNcclAllReduce()) Wait(context);
  }

  // NCCL's own gather takes only parts of one size.
  void AllGather(std::byte* data, std::span<const int64_t> offsets) override {
    const Context context;
    Check(ncclGroupStart(), "gathering");
    ncclResult_t status = ncclSuccess;
    for (int rank = 0; rank < ranks_.size() && status == ncclSuccess; ++rank) {
      std::byte* part = data + offsets[rank];
      const int64_t bytes = offsets[rank + 1] - offsets[rank];
      if (bytes == 0) continue;
      status = ncclBroadcast(part, part, bytes, ncclUint8, rank, communicator_, context.stream());
    }
    const ncclResult_t ended = ncclGroupEnd();  // Before anything throws.
    Check(status != ncclSuccess ? status : ended, "gathering");
    if (SyncsNcclAllReduce()) Wait(context);
  }

 private:
  // After a failure of the network, cudaStreamSynchronize could wait forever.
  void Wait(const Context& context) {
    const auto deadline = std::chrono::steady_clock::now() + kTimeout;
    for (;; std::this_thread::yield()) {
      const cudaError_t progress = cudaStreamQuery(context.stream());
      ncclResult_t status = ncclSuccess;
      Check(ncclCommGetAsyncError(communicator_, &status), "waiting");
      Check(status, "waiting");
      if (progress == cudaSuccess) return;
      if (progress != cudaErrorNotReady) GiveUp("waiting", cudaGetErrorString(progress));
      if (std::chrono::steady_clock::now() > deadline)
        GiveUp("waiting", fmt::format("no answer in {} minutes", kTimeout.count()));
    }
  }

  void Check(ncclResult_t status, const char* action) {
    if (status != ncclSuccess) GiveUp(action, ncclGetErrorString(status));
  }

  // The others may be inside NCCL, where they answer no roll call.
  [[noreturn]] void GiveUp(const char* action, const std::string& cause) {
    ranks_.LoseContact();
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
    Fail(
        ErrorKind::kRuntime,
        "NCCL failed on rank {} while {}: {}. Run the job again, with NCCL_DEBUG=WARN for details.",
        ranks_.rank(), action, cause);
  }

  Ranks& ranks_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace
}  // namespace lodrt::cuda

lodrt::Transport* LodrtOpenNccl(lodrt::Ranks& ranks) {
  return new lodrt::cuda::NcclTransport(ranks);
}
