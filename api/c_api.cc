// Implements lodrt.h. It trusts nothing but that a pointer that is not null points where it says.

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <span>

#include "api/json_lines.h"
#include "api/lodrt.h"
#include "api/model.h"
#include "framework/feeds/feed.h"
#include "framework/text.h"
#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

// In the order of the public numbers.
constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                                DType::kBool};
constexpr std::array<int64_t, 1> kRankItemShape = {2};
constexpr const char* kNoMemory = "Out of memory: the system refused a request for more.";

thread_local std::string error_text;
thread_local const char* last_error = "";

lodrt_dtype PublicDType(DType dtype) {
  return static_cast<lodrt_dtype>(std::ranges::find(kDTypes, dtype) - kDTypes.begin());
}

lodrt_status PublicStatus(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue:
      return LODRT_ERROR_VALUE;
    case ErrorKind::kType:
      return LODRT_ERROR_TYPE;
    case ErrorKind::kKey:
      return LODRT_ERROR_KEY;
    case ErrorKind::kIndex:
      return LODRT_ERROR_INDEX;
    case ErrorKind::kFile:
      return LODRT_ERROR_FILE;
    case ErrorKind::kMemory:
      return LODRT_ERROR_MEMORY;
    case ErrorKind::kRuntime:
      break;
  }
  return LODRT_ERROR_RUNTIME;
}

lodrt_status Report(lodrt_status status, const char* message) noexcept {
  try {
    error_text = message;
    last_error = error_text.c_str();
    return status;
  } catch (const std::bad_alloc&) {
    last_error = kNoMemory;
    return LODRT_ERROR_MEMORY;
  }
}

template <typename Work>
lodrt_status Guard(const Work& work) noexcept {
  try {
    work();
    return LODRT_OK;
  } catch (const Error& error) {
    return Report(PublicStatus(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return Report(LODRT_ERROR_MEMORY, kNoMemory);
  } catch (const std::length_error&) {
    return Report(LODRT_ERROR_MEMORY, kNoMemory);
  } catch (const std::exception& error) {
    return Report(LODRT_ERROR_RUNTIME, error.what());
  } catch (...) {
    return Report(LODRT_ERROR_RUNTIME, "A library that lodrt uses failed without a message.");
  }
}

template <typename T>
T* Given(T* pointer, const char* name) {
  LODRT_REQUIRE(pointer != nullptr, "`{}` is null.", name);
  return pointer;
}

template <typename T>
std::span<const T> GivenArray(const T* pointer, size_t size, const char* name) {
  return {size == 0 ? pointer : Given(pointer, name), size};
}

// Sets `*out` to what `make` returns, or clears it.
template <typename T, typename Make>
lodrt_status Produce(T* out, const char* name, const Make& make) noexcept {
  return Guard([&] {
    *Given(out, name) = {};
    *out = make();
  });
}

LoDTensor Borrowed(const lodrt_tensor& tensor) {
  LODRT_REQUIRE(tensor.dtype >= 0 && tensor.dtype < std::ssize(kDTypes), "{} is not a dtype.",
                tensor.dtype);
  LODRT_REQUIRE(tensor.rows >= 0, "`rows` is {}.", tensor.rows);
  LODRT_REQUIRE(tensor.rank <= kMaxRank, "`rank` is {}, and the limit is {}.", tensor.rank,
                kMaxRank);
  LODRT_REQUIRE(tensor.lod_level <= kMaxLoDDepth, "`lod_level` is {}, and the limit is {}.",
                tensor.lod_level, kMaxLoDDepth);
  const DType dtype = kDTypes[tensor.dtype];
  const auto sizes = GivenArray(tensor.shape, tensor.rank, "shape");
  Shape shape(sizes.begin(), sizes.end());
  CheckShape(shape);

  std::vector<Offsets> levels;
  for (const lodrt_offsets& level : GivenArray(tensor.lod, tensor.lod_level, "lod")) {
    const auto offsets = GivenArray(level.data, level.size, "lod[].data");
    levels.emplace_back(offsets.begin(), offsets.end());
  }
  LoD lod = LoD::FromOffsets(std::move(levels), tensor.rows);
  if (LoDTensor::BytesFor(dtype, shape, tensor.rows) == 0) {
    return LoDTensor::OnHost(dtype, std::move(shape), tensor.rows, std::move(lod));
  }
  LODRT_REQUIRE(reinterpret_cast<uintptr_t>(Given(tensor.data, "data")) % SizeOf(dtype) == 0,
                "`data` is not aligned for {}. Copy it to an array of that type.",
                DTypeName(dtype));
  return {dtype, std::move(shape), tensor.rows, std::move(lod), Borrow(tensor.data)};
}

std::vector<LoDTensor> ReadFeeds(const Model& model, std::span<const lodrt_tensor> tensors) {
  Feeds feeds(model.inputs(), Feeds::Unit::kBatch, model.optional_keys());
  std::map<std::string_view, LoDTensor> given;
  for (const lodrt_tensor& tensor : tensors) {
    const std::string_view key = Given(tensor.key, "key");
    Feed* feed = feeds.Find(key);
    if (feed == nullptr) {
      std::string keys;
      for (const Feed& other : feeds.all()) keys += (keys.empty() ? "" : ", ") + Quote(other.key());
      Fail(ErrorKind::kKey, "No input reads the key {}. The keys are {}.", Quote(key), keys);
    }
    LODRT_REQUIRE(!given.contains(key), "The key {} is given more than once. Give it once.",
                  Quote(key));
    try {
      given[key] = Borrowed(tensor);
    } catch (const Error& error) {
      Fail(error.kind(), "{}: {}", key, error.what());
    }
    feed->Tensor(given[key]);
  }
  model.LogWarnings(feeds);
  return feeds.Finish();
}

LoDTensor AsRows(const RankTable& table) {
  LoDTensor rows = LoDTensor::OnHost(DType::kInt64, {2}, std::ssize(table.items()));
  auto* next = rows.data<int64_t>();
  for (const RankTable::Item& item : table.items()) {
    *next++ = item.index;
    *next++ = item.length;
  }
  return rows;
}

}  // namespace
}  // namespace lodrt

using namespace lodrt;  // NOLINT(google-build-using-namespace)

struct lodrt_model {
  lodrt_model(const char* path, const char* device, const char* parameters,
              const PrecisionRequest& request)
      : model(path, device, parameters, request),
        state_keys_(model.state_keys().begin(), model.state_keys().end()) {
    const std::set<std::string_view> optional(model.optional_keys().begin(),
                                              model.optional_keys().end());
    for (const InputSpec& input : model.inputs()) {
      inputs.push_back(Describe(input.source, input.name, input.type, input.symbols));
      inputs.back().is_optional = optional.contains(input.source) ? 1 : 0;
    }
    for (const OutputSpec& output : model.outputs()) {
      outputs.push_back(Describe(output.name, output.name, output.type, output.symbols));
      if (!output.timing) continue;
      outputs.back().stream_stride = output.timing->stride;
      outputs.back().stream_delay = output.timing->delay;
    }
  }

  const Model model;
  std::vector<lodrt_spec> inputs;
  std::vector<lodrt_spec> outputs;

 private:
  lodrt_spec Describe(const std::string& key, const std::string& name, const VarType& type,
                      const VocabularyPtr& vocabulary) {
    std::vector<lodrt_symbol>& symbols = symbols_[vocabulary.get()];
    if (vocabulary && symbols.empty()) {
      for (const std::string& text : vocabulary->symbols())
        symbols.push_back({text.c_str(), text.size()});
    }
    lodrt_spec spec = {.key = key.c_str(),
                       .name = name.c_str(),
                       .kind = type.has_rows() ? LODRT_KIND_BATCH : LODRT_KIND_ROWLESS,
                       .dtype = PublicDType(type.dtype),
                       .shape = type.shape.data(),
                       .rank = type.shape.size(),
                       .lod_level = static_cast<size_t>(std::max(type.depth, 0)),
                       .symbols = symbols.data(),
                       .symbol_count = symbols.size(),
                       .is_state = state_keys_.contains(key) ? 1 : 0,
                       .is_optional = 0,
                       .stream_stride = 0,
                       .stream_delay = 0};
    if (type.kind == VarKind::kArray) spec.kind = LODRT_KIND_TENSOR_ARRAY;
    if (type.kind == VarKind::kRankTable) {
      spec.kind = LODRT_KIND_RANK_TABLE;
      spec.dtype = LODRT_INT64;
      spec.shape = kRankItemShape.data();
      spec.rank = kRankItemShape.size();
      spec.lod_level = 0;
    }
    return spec;
  }

  const std::set<std::string_view> state_keys_;
  std::map<const Vocabulary*, std::vector<lodrt_symbol>> symbols_;
};

struct lodrt_result {
  struct Output {
    Value value;
    std::vector<lodrt_offsets> lod;
  };

  lodrt_result(const std::vector<OutputSpec>& specs, std::vector<Value> values) {
    for (size_t i = 0; i < specs.size(); ++i) {
      Output& output = outputs[specs[i].name];
      const auto* table = std::get_if<RankTablePtr>(&values[i]);
      output.value = table != nullptr ? AsRows(**table) : std::move(values[i]);
      const auto* tensor = std::get_if<LoDTensor>(&output.value);
      for (int level = 0; tensor != nullptr && level < tensor->lod().depth(); ++level) {
        output.lod.push_back({tensor->lod()[level].data(), tensor->lod()[level].size()});
      }
    }
  }

  lodrt_tensor Get(const char* key) const {
    const auto found = outputs.find(key);
    if (found == outputs.end()) {
      std::string keys;
      for (const auto& output : outputs) keys += (keys.empty() ? "" : ", ") + Quote(output.first);
      Fail(ErrorKind::kKey, "There is no output {}. The outputs are {}.", Quote(key), keys);
    }
    const auto* tensor = std::get_if<LoDTensor>(&found->second.value);
    if (tensor == nullptr) {
      Fail(ErrorKind::kType, "The output {} is a tensor array. Run the model from Python.",
           Quote(key));
    }
    return {.key = found->first.c_str(),
            .dtype = PublicDType(tensor->dtype()),
            .data = tensor->data(),
            .rows = tensor->rows(),
            .shape = tensor->shape().data(),
            .rank = tensor->shape().size(),
            .lod = found->second.lod.data(),
            .lod_level = found->second.lod.size()};
  }

  std::map<std::string, Output, std::less<>> outputs;
};

const char* lodrt_version() { return LODRT_VERSION; }

const char* lodrt_last_error() { return last_error; }

lodrt_status lodrt_set_flag(const char* name, const char* value) {
  return Guard([&] { SetFlags({{Given(name, "name"), Given(value, "value")}}); });
}

lodrt_status lodrt_set_flags_from_environment() { return Guard(SetFlagsFromEnvironment); }

lodrt_status lodrt_model_load(const char* path, const char* device, const char* parameters,
                              lodrt_model** model) {
  return lodrt_model_load_with_precision(path, device, parameters, nullptr, nullptr, 0, model);
}

lodrt_status lodrt_model_load_with_precision(const char* path, const char* device,
                                             const char* parameters, const char* precision,
                                             const char* const* keep_float32, size_t count,
                                             lodrt_model** model) {
  return Produce(model, "model", [&] {
    PrecisionRequest request;
    if (precision != nullptr) request.precision = ParsePrecision(precision);
    for (const char* name : GivenArray(keep_float32, count, "keep_float32"))
      request.keep_float32.emplace_back(Given(name, "a name in keep_float32"));
    return new lodrt_model(Given(path, "path"), Given(device, "device"),
                           parameters != nullptr ? parameters : "", request);
  });
}

void lodrt_model_free(lodrt_model* model) { delete model; }

const lodrt_spec* lodrt_model_input(const lodrt_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const lodrt_spec* lodrt_model_output(const lodrt_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

const char* lodrt_model_file(const lodrt_model* model, size_t index) {
  if (model == nullptr || index >= model->model.files().size()) return nullptr;
  return model->model.files()[index].c_str();
}

lodrt_status lodrt_model_save(const lodrt_model* model, const char* path) {
  return Guard([&] { Given(model, "model")->model.Save(Given(path, "path")); });
}

lodrt_status lodrt_model_run(const lodrt_model* model, const lodrt_tensor* inputs, size_t count,
                             lodrt_result** result) {
  return Produce(result, "result", [&] {
    const Model& loaded = Given(model, "model")->model;
    return new lodrt_result(loaded.outputs(),
                            loaded.Run(ReadFeeds(loaded, GivenArray(inputs, count, "inputs"))));
  });
}

lodrt_status lodrt_result_get(const lodrt_result* result, const char* key, lodrt_tensor* tensor) {
  return Produce(tensor, "tensor", [&] { return Given(result, "result")->Get(Given(key, "key")); });
}

void lodrt_result_free(lodrt_result* result) { delete result; }

lodrt_status lodrt_model_run_json(const lodrt_model* model, const char* lines, size_t size,
                                  char** results) {
  return Produce(results, "results", [&] {
    const std::string text =
        RunJsonLines(Given(model, "model")->model, {GivenArray(lines, size, "lines").data(), size});
    return static_cast<char*>(
        std::memcpy(new char[text.size() + 1], text.c_str(), text.size() + 1));
  });
}

void lodrt_text_free(char* text) { delete[] text; }
