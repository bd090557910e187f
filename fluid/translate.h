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

// Adds what `fetches` need to `target`. A parameter becomes the state of its name, which may exist
// already. With `feeds`, those are the inputs, dropout is off, and integers lose a trailing dim of
// 1 on their way in and out. Without, an input is whatever is read before it is written.
Translation Translate(const ProgramDesc& source, const std::optional<Names>& feeds,
                      const Names& fetches, Program& target);

// Gives the types of a program's variables while a script is still adding to it. It takes the
// operators of all blocks in the order in which they are made, as one pass through every loop.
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
