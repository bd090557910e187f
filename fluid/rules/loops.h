#pragma once

#include "fluid/layout.h"

// What the rules for arrays, for blocks and for RNNs share.
namespace lodrt::fluid {

// The array of the steps of x.
Tensor Steps(const Tensor& x, const Tensor& table);

// x with one entry for each sequence of the table, under the table's coarser levels.
Tensor PerSequence(Translator& t, const Tensor& x, const Tensor& table);

// The rowless tensor of one element that a counter or a condition is.
Expr Scalar(Translator& t, const Tensor& x);

// x, which is about to be held in the variable `name`, with as many LoD levels as that will ever
// have. The levels that it gains are hidden, and each of their sequences has one entry.
Tensor AsCarried(Translator& t, const std::string& name, Tensor x);

// The same for an x that replaces `before`. Starts again if x is the deeper one.
Tensor AsReplacing(Translator& t, const std::string& name, const Tensor& x, const Tensor& before);

// An empty array, or a tensor that nothing will read, of the type of `model`.
Tensor Placeholder(Translator& t, const Tensor& model);

// Starts again, and keeps the loop of that block off the recurrent engine.
[[noreturn]] inline void GiveUp(Translator& t, int64_t block) {
  t.assumptions().plain_loops.insert(block);
  throw Restart();
}

// Translates the current `while` into a dynamic_rnn, and returns true, if DynamicRNN wrote it.
bool TranslateDynamicRnn(Translator& t);

}  // namespace lodrt::fluid
