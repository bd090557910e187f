// liblodrt_mpi.so. No status is checked, as any failure of MPI ends the whole job with its message.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "distributed/transport.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// MPI counts in ints, so a long array goes in pieces of this many elements.
constexpr int64_t kPiece = int64_t{1} << 24;

// A rank that has waited this long starts to sleep between its looks.
constexpr std::chrono::milliseconds kPatience(20);
constexpr std::chrono::microseconds kNap(200);

void InPieces(int64_t count, const auto& visit) {
  for (int64_t first = 0; first < count; first += kPiece)
    visit(first, static_cast<int>(std::min(kPiece, count - first)));
}

MPI_Datatype TypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return MPI_FLOAT;
    case DType::kFloat64:
      return MPI_DOUBLE;
    case DType::kInt32:
      return MPI_INT32_T;
    case DType::kInt64:
      return MPI_INT64_T;
    case DType::kBool:
      break;
  }
  FailOnDType(dtype, "numbers");
}

MPI_Op OpOf(Reduction reduction) {
  if (reduction == Reduction::kPlus) return MPI_SUM;
  return reduction == Reduction::kMinimum ? MPI_MIN : MPI_MAX;
}

// The parts between some offsets, as MPI takes them.
struct Parts {
  explicit Parts(std::span<const int64_t> offsets) {
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      starts.push_back(static_cast<int>(offsets[i]));
      counts.push_back(static_cast<int>(offsets[i + 1] - offsets[i]));
    }
  }

  std::vector<int> starts;
  std::vector<int> counts;
};

bool Ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

class MpiTransport final : public HostTransport {
 public:
  explicit MpiTransport(void (*leave)()) : leave_(leave), started_mpi_(!Ask(MPI_Initialized)) {
    if (Ask(MPI_Finalized))
      Fail(ErrorKind::kRuntime, "MPI has been finalized, so this process can join no others.");
    started_mpi_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_)
                 : MPI_Query_thread(&thread_level_);

    // A communicator of our own keeps apart the messages of other libraries, such as mpi4py.
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);

    // Whoever calls MPI_Finalize, it first deletes the attributes of MPI_COMM_SELF.
    const auto on_delete = [](MPI_Comm, int, void* self, void*) {
      static_cast<MpiTransport*>(self)->leave_();
      return MPI_SUCCESS;
    };
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool allows_threads() const override { return thread_level_ >= MPI_THREAD_SERIALIZED; }

  void AllReduce(std::byte* data, DType dtype, int64_t count, Reduction reduction) override {
    InPieces(count, [&](int64_t first, int size) {
      MPI_Allreduce(MPI_IN_PLACE, data + first * SizeOf(dtype), size, TypeOf(dtype),
                    OpOf(reduction), ranks_);
    });
  }

  void AllGather(std::byte* data, std::span<const int64_t> offsets) override {
    GatherParts(data, Parts(offsets), MPI_BYTE);
  }

  void AddInRankOrder(std::byte* data, DType dtype, int64_t count) override {
    VisitFloat(dtype, [&]<typename T>() {
      InPieces(count, [&](int64_t first, int size) {
        AddSlices(reinterpret_cast<T*>(data) + first, size, TypeOf(dtype));
      });
    });
  }

  void Broadcast(std::span<std::byte> bytes, int root) override {
    InPieces(std::ssize(bytes), [&](int64_t first, int size) {
      MPI_Bcast(bytes.data() + first, size, MPI_BYTE, root, ranks_);
    });
  }

  void Meet(std::span<const std::byte> mine, std::byte* all) override {
    const auto size = static_cast<int>(mine.size());
    const auto start = std::chrono::steady_clock::now();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(mine.data(), size, MPI_BYTE, all, size, MPI_BYTE, ranks_, &request);
    for (int done = 0;;) {
      MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
      if (done != 0) break;
      const bool is_late = std::chrono::steady_clock::now() - start > kPatience;
      is_late ? std::this_thread::sleep_for(kNap) : std::this_thread::yield();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }

  void Exit(int status) override {
    if (Ask(MPI_Finalized)) return;
    if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
    if (started_mpi_) MPI_Finalize();
  }

 private:
  void GatherParts(void* data, const Parts& parts, MPI_Datatype type) const {
    MPI_Allgatherv(MPI_IN_PLACE, 0, type, data, parts.counts.data(), parts.starts.data(), type,
                   ranks_);
  }

  // Each rank adds up one slice of the array, so the traffic is that of a ring.
  template <typename T>
  void AddSlices(T* data, int64_t count, MPI_Datatype type) const {
    std::vector<int64_t> offsets(size_ + 1);
    for (int rank = 0; rank <= size_; ++rank) offsets[rank] = count * rank / size_;
    const Parts slices(offsets);
    const int64_t width = slices.counts[rank_];
    for (int rank = 0; rank <= size_; ++rank) offsets[rank] = width * rank;
    const Parts terms(offsets);

    std::vector<T> received(width * size_);
    MPI_Alltoallv(data, slices.counts.data(), slices.starts.data(), type, received.data(),
                  terms.counts.data(), terms.starts.data(), type, ranks_);
    T* sum = data + slices.starts[rank_];
    std::copy_n(received.begin(), width, sum);
    for (int rank = 1; rank < size_; ++rank) {
      for (int64_t i = 0; i < width; ++i) sum[i] += received[rank * width + i];
    }
    GatherParts(data, slices, type);
  }

  void (*const leave_)();
  const bool started_mpi_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int thread_level_ = MPI_THREAD_SINGLE;
};

}  // namespace
}  // namespace lodrt

lodrt::HostTransport* LodrtOpenMpi(void (*leave)()) { return new lodrt::MpiTransport(leave); }
