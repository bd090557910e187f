#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "framework/ir/builder.h"
#include "framework/ir/time_dependence.h"

namespace lodrt {

// Emits the parts of a program that carry something from one chunk to the next. Each adds states:
// inputs that start as zeros or empty sequences, and whose next values the caller feeds back.
class StreamBuilder {
 public:
  struct State {
    Var input;
    Var next = kNoVar;
  };

  // What a window needs: the entries that it may still read, and which of its outputs are new.
  struct Buffered {
    Vars entries;
    Var start, stop;
  };

  // Adds the input `stream_end`. `chunks` are the inputs that have sequences.
  StreamBuilder(Builder& builder, const Vars& chunks);

  const std::vector<State>& states() const { return states_; }

  // A value that has one row for each sample.
  Var samples() const { return phase_; }

  // Joins each of `chunks`, which are equally long, to what a window still needs of earlier ones.
  Buffered Buffer(const Vars& chunks, const Reach& reach);

  // Gives equally many entries of each of `chunks`, a multiple of `unit`, and holds the rest back.
  // At the end, it gives all. None of them is ever behind `pace`, if that is given.
  Vars HoldBack(const Vars& chunks, Var pace = kNoVar, int64_t unit = 1);

  // What a memory of this type starts a chunk from. Pass its final value to Carry, with `state`.
  Var Resume(const VarType& type, Var initial, size_t& state);
  void Carry(size_t state, Var next) { states_[state].next = next; }

  // Each gives what its operator would for all chunks so far.
  Var Length(Var chunk) { return Count(chunk).next; }
  Var Positions(Var chunk);
  Var Pool(const Vars& inputs, const Attrs& attrs);

  Var Slice(Var x, Var start, Var stop);  // kNoVar is the start, or the end.

 private:
  size_t AddState(std::string_view role, VarType type);
  State Count(Var chunk);
  Var Sum(Var chunk, std::string_view kind);

  Builder& builder_;
  std::vector<State> states_;
  std::map<Var, State> counts_;
  Var phase_ = kNoVar;  // Before this chunk, as operators/stream/chunks.cc describes it.
  Var next_phase_ = kNoVar;
};

}  // namespace lodrt
