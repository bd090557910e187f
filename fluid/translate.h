#pragma once

#include <memory>

#include "fluid/description.h"
#include "fluid/tensor.h"

// Turns Fluid programs into ours.
namespace lodrt::fluid {

struct Translation {
  std::vector<std::pair<std::string, Tensor>> inputs;
  std::vector<Tensor> outputs;  // One for each fetch.
};

// Both add what `fetches` need to `target`. A parameter becomes the state of its name, which may
// exist already.

// The inputs are `feeds`, dropout is off, and integers lose a trailing dim of 1 on their way in and
// out.
Translation TranslateModel(const ProgramDesc& source, const Names& feeds, const Names& fetches,
                           Program& target);

// An input is whatever is read before it is written. With `independent_feeds`, the feeds may differ
// in their numbers of samples and in their LoDs, and each comes as the one sequence of a new level.
Translation TranslateScript(const ProgramDesc& source, const Names& fetches, bool independent_feeds,
                            Program& target);

// Gives the types of a program's variables while a script is still adding to it. It takes the
// operators of all blocks in the order in which they are made, as one pass through every loop.
// Of those that hold a block it takes only `recurrent`, after its step, to stack the outputs.
class TypeInference {
 public:
  TypeInference();
  ~TypeInference();

  // If either throws, it has added nothing.
  void Declare(VarDesc var);
  void Append(OpDesc op);

  Tensor Describe(const std::string& name);

 private:
  struct State;

  void Add(std::variant<VarDesc, OpDesc> step);

  std::unique_ptr<State> state_;
};

Names SupportedOperators();

}  // namespace lodrt::fluid
