// An input is a Fluid program and its combined parameters, as TwoParts.

#include "tests/fuzz/message_mutator.h"

namespace lodrt::fuzz {

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  static MessageMutator mutator("lodrt.fluid_proto.Program");
  Random random(seed);
  auto [program, parameters] = TwoParts::Split(AsText(data, size));
  if (random.OneIn(16)) {
    parameters = MutateBytes(parameters);
  } else {
    program = random.OneIn(16) ? MutateBytes(program) : mutator.Mutate(program, random);
  }
  return Store(TwoParts{program, parameters}.Join(), data, size, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto [program, parameters] = TwoParts::Split(AsText(data, size));
  WriteFile(ScratchFolder() / "__model__", program);
  WriteFile(ScratchFolder() / "__params__", parameters);
  Random random(AsText(data, size));
  LoadAndRun(ScratchFolder(), random);
  return 0;
}

}  // namespace lodrt::fuzz
