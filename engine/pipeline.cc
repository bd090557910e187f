// Every pass from a user's program to the graph that runs, in order, and when each applies.

#include "engine/pipeline.h"

#include <glog/logging.h>

#include <algorithm>
#include <atomic>
#include <span>

#include "engine/passes/passes.h"
#include "framework/ir/prune.h"
#include "framework/ir/rewriter.h"
#include "framework/ir/verifier.h"
#include "platform/error.h"

namespace lodrt {
namespace {

enum class When { kAlways, kOnCpu, kOnGpu, kAtInference, kWithFp8, kWithFp8Units, kUnlessInt8 };

struct Pass {
  std::string_view name;
  When when;
  void (*run)(Graph&);
};

// Rewrites say the same in a cheaper way. Each builds a new program, in which equal operators are
// one, and whatever is the same at every step has left its loop.
constexpr Pass kRewrites[] = {
    {"keep_masks", When::kAlways, KeepMasks},
    // On a GPU it would be one more launch, for a saving that has not been measured.
    {"recompute_saved", When::kOnCpu, RecomputeSaved},
    {"skip_broadcasts", When::kAlways, SkipBroadcasts},
    {"order_axes", When::kOnCpu, OrderAxes},
    {"duplicate_loops", When::kAlways, DuplicateLoops},  // Once it is known what must be saved.

    // These three come before any pass that joins operands, whose FP8 scales may differ. For that
    // reason the last is here, although it lowers.
    {"split_fp8_casts", When::kWithFp8, SplitFp8Casts},
    {"split_fp8_products", When::kWithFp8Units, SplitProducts},
    {"multiply_fp8_codes", When::kWithFp8Units, MultiplyFp8Codes},

    // However a cell's gates were written, these leave its step with one product. But in int8, a
    // joined operand would have one scale, and its larger part would swallow the smaller.
    {"merge_sums", When::kUnlessInt8, MergeSums},
    {"split_products", When::kAlways, SplitProducts},
    {"merge_split_sums", When::kUnlessInt8, MergeSums},  // Splitting leaves new sums of products.
    {"regroup_sums_into_addends", When::kOnCpu, RegroupSumsIntoAddends},
    // cuBLAS would need a launch to copy an addend in. The next row program adds it for free.
    {"regroup_sums", When::kOnGpu, RegroupSums},
    {"merge_siblings", When::kAlways, MergeSiblings},

    // In training the weights change at every run, and so would the table.
    {"tabulate_products", When::kAtInference, TabulateProducts},
    {"fold_scales", When::kAtInference, FoldScales},
};

// Lowering chooses the operators of one device. The rewrites above no longer recognise them.
constexpr Pass kLowering[] = {
    {"pack_products", When::kOnCpu, PackProducts},
    {"share_products_by_id", When::kOnCpu, ShareProductsById},  // It takes packed products.
    {"pack_convolutions", When::kOnCpu, PackConvolutions},
};

// Scheduling decides what runs when, and what runs as one. These edit the program in place, and
// no rewrite may follow, as its copy would lose their decisions.
constexpr Pass kScheduling[] = {
    {"hoist_and_sink", When::kAlways, HoistAndSink},  // First, as no fusion may span two stages.
    {"replay", When::kAlways, Replay},  // Before row programs hide which values are large.
    {"fuse_sequences", When::kOnCpu, FuseSequences},  // Before row programs hide its operators.
    {"fuse_rows_for_cpu", When::kOnCpu, FuseRowsForCpu},
    {"fuse_rows_for_gpu", When::kOnGpu, FuseRowsForGpu},
    {"fuse_epilogues", When::kOnCpu, FuseEpilogues},  // It takes row programs.
    // Last, as it counts the operators left in a step. On a GPU, reading a tape would add a launch
    // to each step at which sequences join.
    {"tape", When::kOnCpu, Tape},
};

bool HasFp8Casts(const Graph& graph) {
  bool found = false;
  ForEachOp(graph.program.ops, [&](const Op& op) { found = found || op.Is("fp8_cast"); });
  return found;
}

bool Applies(When when, const Graph& graph, const PipelineOptions& options) {
  switch (when) {
    case When::kOnCpu:
      return options.device == DeviceKind::kCpu;
    case When::kOnGpu:
      return options.device != DeviceKind::kCpu;
    case When::kAtInference:
      return !NeedsTraining(graph.program, graph.results);
    case When::kWithFp8:
      return HasFp8Casts(graph);
    case When::kWithFp8Units:
      return options.has_fp8_units && HasFp8Casts(graph);
    case When::kUnlessInt8:
      return options.narrow.precision != Precision::kInt8;
    case When::kAlways:
      break;
  }
  return true;
}

std::atomic<bool> verifies = false;
std::atomic<uint64_t> disabled = 0;  // A bit for each of PassNames().
static_assert(std::size(kRewrites) + std::size(kLowering) + std::size(kScheduling) <= 64);

uint64_t BitOf(std::string_view name) {
  const std::vector<std::string> names = PassNames();
  const auto found = std::ranges::find(names, name);
  LODRT_REQUIRE(found != names.end(), "There is no pass \"{}\".", name);
  return uint64_t{1} << (found - names.begin());
}

class PassRunner {
 public:
  PassRunner(Graph& graph, const PipelineOptions& options) : graph_(graph), options_(options) {}

  // For a step that cannot be turned off.
  void Run(std::string_view name, const std::function<void(Graph&)>& pass) {
    pass(graph_);
    if (VLOG_IS_ON(3)) Log(name);
    try {
      if (verifies) Verify(graph_);
    } catch (const Error& error) {
      Fail(ErrorKind::kRuntime, "The pass {} left an invalid graph. {}", name, error.what());
    }
  }

  void Run(std::span<const Pass> passes) {
    for (const Pass& pass : passes) {
      const bool is_off = disabled != 0 && (disabled & BitOf(pass.name)) != 0;
      if (!is_off && Applies(pass.when, graph_, options_)) Run(pass.name, pass.run);
    }
  }

 private:
  void Log(std::string_view name) {
    std::string text = graph_.program.ToString();
    LOG(INFO) << "After " << name << (text == logged_ ? ": no change" : ":\n" + text);
    logged_ = std::move(text);
  }

  Graph& graph_;
  const PipelineOptions& options_;
  std::string logged_;
};

}  // namespace

Graph RunPipeline(const Program& source, const Vars& fetches, const PipelineOptions& options) {
  Graph result;
  PassRunner runner(result, options);
  runner.Run("prune", [&](Graph& graph) { graph = Prune(source, fetches, options.training); });
  runner.Run("expand", [&](Graph& graph) { Expand(graph, options.optimize); });
  if (options.rewrite) runner.Run("callers_rewrite", options.rewrite);
  if (!options.optimize) return result;

  runner.Run(kRewrites);
  runner.Run(kLowering);
  if (!options.narrow.axes.empty())
    runner.Run("narrow_operands", [&](Graph& graph) { NarrowOperands(graph, options.narrow); });
  // Each copy drops what the one before it left unused. Scheduling makes no copy, so it needs this.
  runner.Run("drop_dead_code", [](Graph& graph) { graph = Rewriter(graph).Run(); });
  runner.Run(kScheduling);
  return result;
}

void VerifyPasses(bool verify) { verifies = verify; }

void DisablePasses(const std::vector<std::string>& names) {
  uint64_t bits = 0;
  for (const std::string& name : names) bits |= BitOf(name);
  disabled = bits;
}

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const auto passes : {std::span<const Pass>(kRewrites), std::span<const Pass>(kLowering),
                            std::span<const Pass>(kScheduling)}) {
    for (const Pass& pass : passes) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace lodrt
