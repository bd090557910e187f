#include "distributed/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "framework/files/checksums.h"
#include "platform/back_end.h"
#include "platform/error.h"

namespace lodrt {
namespace {

template <typename Function>
Function* Load(const char* file, const char* symbol, const char* engine, const char* install) {
  const std::string mend = fmt::format("{}, and build lodrt again.", install);
  return reinterpret_cast<Function*>(LoadBackEnd(engine, file, symbol, mend));
}

}  // namespace

struct Ranks::Answer {
  Status status;
  int64_t number;
  std::array<char, 8> checksum;  // Of the purpose, which may not fit.
  std::array<char, 104> purpose;

  std::string_view Purpose() const { return purpose.data(); }
};

struct Ranks::Round {
  std::vector<Answer> answers;
  std::string reason;  // That of the first rank to have failed.

  // Or the number of ranks.
  int First(Status status) const {
    return static_cast<int>(std::ranges::find(answers, status, &Answer::status) - answers.begin());
  }
};

Ranks& Ranks::Get() {
  static auto* const ranks = new Ranks;  // Never destroyed: the process needs it as it exits.
  return *ranks;
}

Ranks::Ranks()
    : host_(Load<decltype(LodrtOpenMpi)>(
          "liblodrt_mpi.so", "LodrtOpenMpi", "MPI",
          "Install MPI, as with \"sudo apt-get install libopenmpi-dev openmpi-bin\"")(
          [] { Get().Leave(); })) {
  // Unlike atexit, it tells the status. A rank that fails must not wait for the others to finish.
  static const pid_t process = getpid();
  const auto handler = [](int status, void*) {
    if (getpid() == process) Get().Exit(status);  // A forked child is no rank.
  };
  on_exit(handler, nullptr);
}

Transport& Ranks::TransportOf(const Device& device) {
  if (device.kind() == DeviceKind::kCpu) return *host_;
  if (gpu_ == nullptr) {
    gpu_ = Load<decltype(LodrtOpenNccl)>(
        "liblodrt_nccl.so", "LodrtOpenNccl", "NCCL",
        "Install NCCL from NVIDIA's repository, as with \"sudo apt-get install libnccl-dev\"")(
        *this);
  }
  return *gpu_;
}

Ranks::Round Ranks::Exchange(Status status, std::string_view text, int64_t number) {
  Answer mine{status, number, {}, {}};
  Checksum(text).copy(mine.checksum.data(), mine.checksum.size());
  text.copy(mine.purpose.data(), mine.purpose.size() - 1);

  Round round{std::vector<Answer>(size()), ""};
  host_->Meet(std::as_bytes(std::span(&mine, 1)),
              reinterpret_cast<std::byte*>(round.answers.data()));

  if (const int failed = round.First(Status::kFailed); failed < size()) {
    round.reason = text;
    round.reason.resize(round.answers[failed].number);
    host_->Broadcast(std::as_writable_bytes(std::span(round.reason)), failed);
  }
  return round;
}

void Ranks::RequireContact() const {
  if (lost_)
    Fail(ErrorKind::kRuntime, "Rank {} has lost contact with the others. Run the job again.",
         rank());
}

void Ranks::RequireAgreement(const Round& round) {
  const std::vector<Answer>& answers = round.answers;
  const int count = static_cast<int>(answers.size());
  is_settled_ = true;
  if (const int failed = round.First(Status::kFailed); failed < count)
    Fail(ErrorKind::kRuntime, "Rank {} failed with {}", failed, round.reason);
  if (const int ended = round.First(Status::kEnds); ended < count) {
    Fail(ErrorKind::kRuntime,
         "Rank {} has ended, but rank {} is about to {}. All ranks must take part in each step, "
         "with an empty shard if they have no samples.",
         ended, rank(), answers[rank()].Purpose());
  }
  for (int other = 1; other < count; ++other) {
    if (answers[other].checksum == answers[0].checksum) continue;
    Fail(ErrorKind::kRuntime,
         "Rank 0 is about to {}, but rank {} to {}. All ranks must take the same steps, with the "
         "same program, symbols, fetches, device and flags.",
         answers[0].Purpose(), other, answers[other].Purpose());
  }
  is_settled_ = false;
}

std::vector<int64_t> Ranks::RollCall(std::string_view purpose, int64_t number) {
  RequireContact();
  const Round round = Exchange(Status::kReady, purpose, number);
  RequireAgreement(round);
  std::vector<int64_t> numbers(size());
  std::ranges::transform(round.answers, numbers.begin(), &Answer::number);
  return numbers;
}

void Ranks::Withdraw(std::string_view reason) {
  if (!std::exchange(is_settled_, true) && !lost_)
    Exchange(Status::kFailed, reason, std::ssize(reason));
}

void Ranks::Exit(int status) {
  if (status == 0 && lost_) status = EXIT_FAILURE;
  if (status != 0)
    std::fprintf(stderr, "Rank %d is exiting with status %d, which ends the job.\n", rank(),
                 status);
  std::fflush(nullptr);
  host_->Exit(status);
}

// It goes on answering, so that a rank which still needs this one gets an error.
void Ranks::Leave() {
  const auto ends = [](const Answer& answer) { return answer.status == Status::kEnds; };
  while (!std::ranges::all_of(Exchange(Status::kEnds, "end", 0).answers, ends)) {
  }
}

}  // namespace lodrt
