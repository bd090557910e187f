#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "framework/files/model_file.h"
#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

// Besides the internal operators, the updates and those for training only.
const std::set<std::string> kNeverSaved = {
    // They make or take the gradient on a weight.
    "add_held_rows", "clip_gradient", "clip_scale", "outer_sum", "sparse_rows", "sparse_to_dense",
    "squared_norm", "conv_weights_grad", "sequence_conv_weights_grad",
    // Only the update of a scale reads it.
    "fp8_amax",
    // A Fluid model that is converted has no gradients, and does not depend on its batch.
    "fluid_pad_grad", "fluid_rows", "fluid_whole",
    // Only the planner emits it, for an operator that it expands.
    "where_true"};

TEST(FileFormat, EveryOperatorThatCanBeSavedIsInAnOldFile) {
  std::set<std::string> pinned;
  for (const auto& folder :
       std::filesystem::directory_iterator(LODRT_SOURCE_DIR "/tests/formats")) {
    if (!folder.path().filename().string().starts_with("format_")) continue;
    ForEachOp(ReadModel(folder.path() / "model.lodrt").program.ops,
              [&](const Op& op) { pinned.insert(op.type()); });
  }
  for (const auto& [type, def] : AllOps()) {
    if (def.internal || def.training_only || def.op_class == OpClass::kUpdate) continue;
    EXPECT_NE(pinned.contains(type), kNeverSaved.contains(type))
        << "Save " << type
        << " in a new fixture, as tests/formats/format_1/make_model.py describes.";
  }
}

}  // namespace
}  // namespace lodrt
