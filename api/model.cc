#include "api/model.h"

#include <fmt/format.h>

#include <filesystem>

#include "api/model_weights.h"
#include "engine/explain.h"
#include "fluid/inference_model.h"
#include "framework/files/model_file.h"
#include "framework/files/servable.h"
#include "framework/files/stream_rewrite.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// For less than this, a second copy of the weights is cheaper than a file that stays open.
constexpr int64_t kLargeModelBytes = int64_t{16} << 20;

}  // namespace

// A plan, with the constants that its first run has made.
struct Model::Prepared {
  Prepared(const Model& model, const Settings& settings)
      : plan(*model.program_, model.fetches_, /*training=*/false, model.device_, settings,
             /*rewrite=*/nullptr, model.narrow_) {}

  const ModelWeights::Constants& Constants(const PlanRun& run, ModelWeights& weights) {
    const std::lock_guard lock(mutex);
    if (!constants) constants = weights.Provide(run);
    return *constants;
  }

  const Plan plan;
  std::mutex mutex;
  std::optional<ModelWeights::Constants> constants;
};

Model::Model(const std::string& path, std::string_view device, const std::string& parameters,
             const PrecisionRequest& request)
    : device_(FindDevice(device)), files_{path} {
  const bool is_fluid = fluid::IsInferenceModel(path) || !parameters.empty();
  const NamedOutputs named = is_fluid ? ReadFluidFiles(path, parameters) : ReadOwnFile(path);
  std::unordered_map<std::string_view, VocabularyPtr> symbols_of_key;
  for (size_t i = 0; i < inputs().size(); ++i) {
    input_positions_.emplace(inputs()[i].name, i);
    symbols_of_key.emplace(inputs()[i].source, inputs()[i].symbols);
  }
  for (const auto& [name, var, is_state, timing] : named) {
    // A state has its input's symbols, so that whatever comes back can be fed again.
    const VocabularyPtr& symbols = is_state ? symbols_of_key.at(name) : program_->vars[var].symbols;
    outputs_.push_back({name, program_->Type(var), symbols, is_state, timing});
    fetches_.push_back(var);
    if (is_state) state_keys_.push_back(name);
  }
  optional_keys_ = state_keys_;
  if (!outputs_.empty() && outputs_.front().timing) optional_keys_.emplace_back(kStreamEndKey);
  ChoosePrecision(request);
  Guarded(device_, [&] { BringInWeights(); });
}

Model::~Model() = default;

NamedOutputs Model::ReadOwnFile(const std::string& path) {
  StoredModel file = OpenModel(path);
  program_ = std::make_shared<const Program>(std::move(file.program));
  weights_ = std::make_unique<ModelWeights>(device_, StateDict(), std::move(file.weights));
  narrow_ = std::move(file.narrow);
  stored_precision_ = narrow_.precision;
  return std::move(file.outputs);
}

NamedOutputs Model::ReadFluidFiles(const std::string& path, const std::string& parameters) {
  fluid::InferenceModel translated = fluid::ReadInferenceModel(path, parameters);
  ModelFile& file = translated.content;
  files_ = std::move(translated.files);
  if (const auto problem = FindServingProblem(file.program, file.outputs))
    batch_dependence_ = problem->reason;
  program_ = std::make_shared<const Program>(std::move(file.program));

  // A store checks the weights against the program, and makes the random state if it needs that.
  StateStore store(device_, /*seed=*/0);
  store.Declare(program_->states);
  store.Load(std::move(file.weights), /*strict=*/true);
  StateDict held;
  for (const StateStore::Entry* entry : store.Bind(program_->states))
    held[entry->spec->name] = std::get<LoDTensor>(entry->value);
  weights_ = std::make_unique<ModelWeights>(device_, std::move(held), TensorStreams());
  return std::move(file.outputs);
}

// In the file's own precision, the file says which weights are narrow.
void Model::ChoosePrecision(const PrecisionRequest& request) {
  const Precision precision = request.precision.value_or(stored_precision_);
  LODRT_REQUIRE(precision == Precision::kFloat32 || device_.kind() == DeviceKind::kCpu,
                "Products in {} run only on the CPU. Load the model there, or with the precision "
                "float32.",
                PrecisionName(precision));
  if (precision != stored_precision_) narrow_ = ChooseNarrowWeights(*program_, precision);
  KeepInFloat32(narrow_, *program_, request.keep_float32);
  if (precision != stored_precision_) weights_->Round(narrow_);
}

// Only a plan knows which weights are needed in their own form. So a large model is planned now,
// and so is one that should never hold its narrow weights as float32.
void Model::BringInWeights() {
  const bool is_small = weights_->StoredBytes() < kLargeModelBytes && narrow_.axes.empty();
  if (is_small || !PlanningSettings().optimize) return weights_->HoldAll();
  Prepared& prepared = Prepare();
  prepared.Constants(PlanRun(prepared.plan, CurrentSettings()), *weights_);
}

Model::Prepared& Model::Prepare() const {
  const Settings settings = PlanningSettings();
  const std::lock_guard lock(plans_mutex_);
  std::unique_ptr<Prepared>& prepared = plans_[VariantOf(settings)];
  if (!prepared) prepared = std::make_unique<Prepared>(*this, settings);
  return *prepared;
}

std::vector<Value> Model::Run(std::vector<LoDTensor> feeds) const {
  LODRT_REQUIRE(feeds.size() == inputs().size(), "The model has {} inputs, but got {} feeds.",
                inputs().size(), feeds.size());
  Prepared& prepared = Prepare();
  const Program& program = prepared.plan.program();
  std::vector<LoDTensor> needed;
  needed.reserve(program.inputs.size());
  for (const InputSpec& input : program.inputs) {
    needed.push_back(std::move(feeds[input_positions_.at(input.name)]));
  }
  return Guarded(device_, [&] {
    CheckFeeds(program.inputs, needed);
    const PlanRun run(prepared.plan, CurrentSettings());
    Frame frame(program.vars.size());
    for (const auto& [var, value] : prepared.Constants(run, *weights_)) frame.Refer(var, value);
    for (size_t i = 0; i < needed.size(); ++i)
      frame.Set(program.inputs[i].var, device_.FromHost(std::move(needed[i])));
    if (prepared.plan.settings().check_nan_inf) CheckGivenValues(device_, program, frame);
    std::vector<Value> results = run.RunMain(frame);
    run.Finish();
    return results;
  });
}

void Model::LogWarnings(const Feeds& feeds) const {
  for (const auto& [message, example] : feeds.warnings()) {
    const std::lock_guard lock(warnings_mutex_);
    if (warnings_.insert(message).second)
      fmt::print(stderr, "lodrt: warning: {} {}\n", message, example);
  }
}

void Model::Save(const std::string& path, bool stream) const {
  for (const std::string& file : files_) {
    std::error_code absent;
    LODRT_REQUIRE(!std::filesystem::equivalent(path, file, absent),
                  "Cannot write \"{}\": it is also the model. Choose another file.",
                  Printable(path));
  }
  LODRT_REQUIRE(batch_dependence_.empty(),
                "Cannot convert the model, as a lodrt file promises each sample a result of its "
                "own. {}. Run it as it is.",
                batch_dependence_);
  NamedOutputs named;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    named.push_back({outputs_[i].name, fetches_[i], outputs_[i].is_state, outputs_[i].timing});
  }
  if (!stream) return SaveModel(path, *program_, named, weights_->Streams(), narrow_);
  const ParsedProgram chunked = RewriteAsStream(*program_, named);
  SaveModel(path, chunked.program, chunked.outputs, weights_->Streams(), narrow_);
}

std::string Model::Explain() const { return lodrt::Explain(Prepare().plan); }

}  // namespace lodrt
