#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "distributed/transport.h"
#include "framework/runtime/device.h"

namespace lodrt {

// The processes of one MPI job, as one of them sees it. One thread at a time may use it.
//
// Ranks that make different collective calls hang, or read each other's bytes as their own. So
// every call comes right after a roll call, in which each rank says what it is about to do, that it
// has failed, or that it is ending. Unless all agree, all throw, and they are still in step.
class Ranks {
 public:
  // The first call loads MPI, and waits for the other ranks.
  static Ranks& Get();

  int rank() const { return host_->rank(); }
  int size() const { return host_->size(); }
  bool allows_threads() const { return host_->allows_threads(); }

  // Returns every rank's `number`. `purpose` completes "is about to ...", and must be the same on
  // all. Nothing may throw between a roll call and the use of a transport that it announced.
  std::vector<int64_t> RollCall(std::string_view purpose, int64_t number = 0);

  // Between these two, the others expect this rank at a roll call. One that throws settles too.
  void BeginWork() { is_settled_ = false; }
  void Settle() { is_settled_ = true; }

  // For a rank that an error keeps from its next roll call: makes that one throw on the others.
  // Once the work is settled it does nothing, or it would fail their next.
  void Withdraw(std::string_view reason);

  // For a rank that can no longer keep in step. Its roll calls throw, and its exit ends the job.
  void LoseContact() { lost_ = true; }

  HostTransport& host() const { return *host_; }

  // The first use of a GPU's has a roll call of its own.
  Transport& TransportOf(const Device& device);

 private:
  enum class Status : int64_t { kReady, kFailed, kEnds };
  struct Answer;
  struct Round;

  Ranks();

  Round Exchange(Status status, std::string_view text, int64_t number);
  void RequireContact() const;
  void RequireAgreement(const Round& round);
  void Exit(int status);
  void Leave();

  HostTransport* host_;
  Transport* gpu_ = nullptr;
  bool is_settled_ = true;
  bool lost_ = false;
};

}  // namespace lodrt
