#pragma once

#include <exception>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "framework/runtime/kernel.h"

// The checks of the flag check_nan_inf. An operator is blamed for the NaN or the infinity that it
// makes, and not for one that the program asks for, such as a mask's, or that it only hands on.
namespace lodrt {

// On its way out, each block that it leaves says where the block's samples came from. Only then
// does it become an Error.
class BadValue : public std::exception {
 public:
  // `path` leads from a sample down to the row, and is empty for a rowless value. The place goes
  // between the two texts.
  BadValue(std::string before, const std::vector<int64_t>& path, std::string after);

  // The samples of the step were these entries beneath the levels `lod`.
  void LeaveStep(const LoD& lod, std::span<const int64_t> entries);

  // The samples of the block were these among the samples around it.
  void LeaveBlock(std::span<const int64_t> samples);

  void LeaveWhile(int64_t iteration);

  [[noreturn]] void Raise() const;

 private:
  struct Index {
    int64_t value;
    bool is_step = false;
  };

  std::string before_;
  std::vector<Index> path_;
  std::string iterations_;
  std::string after_;
};

// These throw BadValue. Feeds and state may hold -inf, which is how a mask is given.
void CheckGivenValues(const Device& device, const Program& program, const Frame& frame);
void CheckMadeValues(const Device& device, const Program& program, const Op& op,
                     std::span<const Value> in, std::span<const Value> out);

// Runs the updates on copies of the state, so that a refusal changes nothing.
void RehearseUpdates(const Device& device, const Program& program,
                     std::span<const CompiledOp> updates, const std::set<Var>& updated_state,
                     const Frame& frame);

}  // namespace lodrt
