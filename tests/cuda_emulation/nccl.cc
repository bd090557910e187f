// NCCL between the emulated GPUs of several processes, through files in a folder that the unique id
// names. A GPU posts its data at once, since the others would not make it catch up. It collects
// theirs as late as it may, as it does all other work.
//
// With LODRT_EMULATE_NETWORK_FAULT, the communicator reports a failure of the network.

#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

using lodrt::emulation::Holds;
using lodrt::emulation::Memory;
using lodrt::emulation::Queue;
using lodrt::emulation::Require;

struct ncclComm {
  ncclUniqueId folder;
  int size;
  int rank;
  int64_t calls = 0;
  bool aborted = false;
};

namespace {

constexpr int kNoRoot = -1;

struct Call {
  ncclComm communicator;
  const void* in;
  void* out;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;

  size_t bytes() const { return count * std::array<size_t, 5>{1, 4, 8, 4, 8}[type]; }

  // A rank that made another call posts under another name, and is never heard from.
  std::string File(int rank) const {
    std::string name = std::string(communicator.folder.internal) + "/call";
    for (const int64_t part : std::array<int64_t, 6>{communicator.calls, rank, root, type, op,
                                                     static_cast<int64_t>(count)}) {
      name += "_" + std::to_string(part);
    }
    return name;
  }

  void Post() const {
    const std::string file = File(communicator.rank);
    std::ofstream(file + ".part", std::ios::binary)
        .write(static_cast<const char*>(in), static_cast<std::streamsize>(bytes()));
    std::filesystem::rename(file + ".part", file);
  }

  std::string Await(int rank) const {
    for (int naps = 0; !std::filesystem::exists(File(rank)); ++naps) {
      Require(naps < 60'000, "a rank has not made the same call to NCCL");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::ifstream file(File(rank), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  // Here a NaN wins a minimum or a maximum only if the last rank has it.
  template <typename T>
  void Fold(const std::string& posted) const {
    for (size_t i = 0; i < count; ++i) {
      T& total = static_cast<T*>(out)[i];
      T term{};
      std::memcpy(&term, posted.data() + i * sizeof(T), sizeof(T));
      total = op == ncclSum   ? total + term
              : op == ncclMax ? std::max(total, term)
                              : std::min(total, term);
    }
  }

  void Collect() const {
    const int first = root != kNoRoot ? root : communicator.size - 1;
    std::memcpy(out, Await(first).data(), bytes());
    constexpr std::array kFolds = {&Call::Fold<uint8_t>, &Call::Fold<int32_t>, &Call::Fold<int64_t>,
                                   &Call::Fold<float>, &Call::Fold<double>};
    for (int rank = first - 1; root == kNoRoot && rank >= 0; --rank)
      (this->*kFolds[type])(Await(rank));
  }
};

int open_groups = 0;
std::vector<Call> grouped;

void Submit() {
  for (const Call& call : grouped) Queue([call] { call.Post(); });
  lodrt::emulation::Synchronize();
  for (const Call& call : grouped) Queue([call] { call.Collect(); });
  grouped.clear();
}

ncclResult_t Add(const Call& call, ncclComm_t communicator, cudaStream_t stream) {
  if (communicator->aborted || !IsUsable(stream)) return ncclInvalidUsage;
  if (!Holds(Memory::kDevice, call.in, call.bytes()) ||
      !Holds(Memory::kDevice, call.out, call.bytes()) || call.root >= communicator->size) {
    return ncclInvalidArgument;
  }
  ++communicator->calls;
  grouped.push_back(call);
  if (open_groups == 0) Submit();
  return ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t status) {
  constexpr std::array kTexts = {"no error", "invalid argument", "invalid usage",
                                 "remote process exited or there was a network error"};
  return kTexts.at(status);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {"nccl-XXXXXX"};
  return mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= size || !std::filesystem::is_directory(id.internal))
    return ncclInvalidArgument;
  if (open_groups > 0) return ncclInvalidUsage;
  *communicator = new ncclComm{id, size, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  *status = std::getenv("LODRT_EMULATE_NETWORK_FAULT") != nullptr ? ncclRemoteError : ncclSuccess;
  return communicator->aborted ? ncclInvalidUsage : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->aborted = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++open_groups;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (open_groups == 0) return ncclInvalidUsage;
  if (--open_groups == 0) Submit();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return Add({*communicator, in, out, count, type, op, kNoRoot}, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (root < 0) return ncclInvalidArgument;
  return Add({*communicator, in, out, count, type, ncclSum, root}, communicator, stream);
}
