#include "server/protocol/infer_request.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "api/json_input.h"
#include "api/json_outline.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt::server {
namespace {

static_assert(std::endian::native == std::endian::little, "Binary tensors are little-endian.");

using Kind = JsonOutline::Kind;
using Input = InferRequest::Input;

constexpr size_t kMaxSequenceIdBytes = 256;
constexpr size_t kUsualOutlineBytes = 4096;

// A shape such as [1000000000, 0] has no data, but still takes a step for each of its lists.
constexpr int64_t kMaxEmptyLists = 1 << 16;

constexpr std::array<std::string_view, 14> kDatatypes = {
    "BOOL",  "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
    "INT32", "INT64", "FP16",   "BF16",   "FP32",   "FP64", "BYTES"};

template <typename T>
std::optional<T> ParseWhole(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || text.starts_with('-')) return std::nullopt;
  return value;
}

[[noreturn]] void FailOnValue(std::string_view what, const char* expected,
                              const JsonOutline& found) {
  constexpr size_t kShown = 40;
  Fail(ErrorKind::kValue, "{} must be {}, but is `{}`.", what, expected,
       Printable(found.text.substr(0, kShown)));
}

void RequireKind(const JsonOutline& value, Kind kind, std::string_view what) {
  constexpr std::array kNames = {"null",     "true or false", "a number",
                                 "a string", "a list",        "an object"};
  if (value.kind != kind) FailOnValue(what, kNames.at(static_cast<size_t>(kind)), value);
}

// Null if the object is, or if the member is absent or null.
const JsonOutline* Optional(const JsonOutline* object, std::string_view key) {
  const JsonOutline* const member = object != nullptr ? object->Find(key) : nullptr;
  if (member == nullptr) return nullptr;
  const std::span later(member + 1, std::to_address(object->items.end()));
  LODRT_REQUIRE(std::ranges::count(later, key, &JsonOutline::key) == 0,
                "The key \"{}\" is given more than once. Give it once.", key);
  return member->kind == Kind::kNull ? nullptr : member;
}

const JsonOutline* Optional(const JsonOutline* object, std::string_view key, Kind kind) {
  const JsonOutline* const member = Optional(object, key);
  if (member != nullptr && member->kind != kind) RequireKind(*member, kind, Quote(key));
  return member;
}

const JsonOutline& Required(const JsonOutline& object, std::string_view key, Kind kind,
                            const char* owner) {
  RequireKind(object, Kind::kObject, owner);
  const JsonOutline* const member = Optional(&object, key, kind);
  LODRT_REQUIRE(
      member != nullptr,
      R"({} has no "{}". Write {{"inputs": [{{"name": ..., "datatype": ..., "shape": ..., )"
      R"("data": ...}}]}}, or post a plain sample to /lines in place of /infer.)",
      owner, key);
  return *member;
}

bool Switch(const JsonOutline* parameters, std::string_view key, bool otherwise = false) {
  const JsonOutline* const member = Optional(parameters, key, Kind::kBool);
  return member != nullptr ? member->text == "true" : otherwise;
}

int64_t Size(const JsonOutline& value, const char* what) {
  const auto size = ParseWhole<int64_t>(value.text);
  if (!size) FailOnValue(what, "a whole number from 0", value);
  return *size;
}

// The parameters of a tensor. Ignoring these two would give other results than the client asked
// for.
const JsonOutline* TensorParameters(const JsonOutline& tensor) {
  const JsonOutline* const parameters = Optional(&tensor, "parameters", Kind::kObject);
  for (const char* key : {"shared_memory_region", "classification"}) {
    LODRT_REQUIRE(
        Optional(parameters, key) == nullptr,
        "The parameter \"{}\" belongs to an extension that this server lacks. Leave it out.", key);
  }
  return parameters;
}

// Takes its binary data, if it has any, from the start of `binary`.
Input ParseInput(const JsonOutline& json, std::string_view& binary) {
  Input input;
  input.name = Required(json, "name", Kind::kString, "An input").string;
  input.datatype = Required(json, "datatype", Kind::kString, "An input").string;
  LODRT_REQUIRE(std::ranges::find(kDatatypes, input.datatype) != kDatatypes.end(),
                "The input {} has the datatype {}, which is none of the protocol's, such as FP32, "
                "INT64, BOOL and BYTES.",
                Quote(input.name), Quote(input.datatype));
  const std::span sizes = Required(json, "shape", Kind::kList, "An input").items;
  input.shape.reserve(sizes.size());
  for (const JsonOutline& size : sizes) input.shape.push_back(Size(size, "A size in a shape"));
  LODRT_REQUIRE(input.shape.size() <= kMaxRank + kMaxLoDDepth,
                "The shape of the input {} has too many axes.", Quote(input.name));

  const JsonOutline* const data = Optional(&json, "data");
  const JsonOutline* const size = Optional(TensorParameters(json), "binary_data_size");
  LODRT_REQUIRE((data == nullptr) != (size == nullptr),
                R"(The input {} needs either "data" or the parameter "binary_data_size".)",
                Quote(input.name));
  input.is_binary = data == nullptr;
  if (data != nullptr) {
    input.data = data->text;
    return input;
  }
  const int64_t bytes = Size(*size, "\"binary_data_size\"");
  LODRT_REQUIRE(
      bytes <= std::ssize(binary),
      "The input {} has a binary_data_size of {}, but {} bytes are left of the body. Check "
      "the header Inference-Header-Content-Length.",
      Quote(input.name), bytes, binary.size());
  input.data = binary.substr(0, bytes);
  binary.remove_prefix(bytes);
  return input;
}

void ParseSequence(const JsonOutline* parameters, InferRequest& request) {
  if (const JsonOutline* id = Optional(parameters, "sequence_id")) {
    const bool is_string = id->kind == Kind::kString;
    if (is_string ? id->string.size() > kMaxSequenceIdBytes : !ParseWhole<uint64_t>(id->text))
      FailOnValue("\"sequence_id\"", "a uint64, or a string of at most 256 bytes", *id);
    if (id->text != "0") request.sequence_id = is_string ? id->string : id->text;
  }
  request.sequence_start = Switch(parameters, "sequence_start");
  request.sequence_end = Switch(parameters, "sequence_end");
  LODRT_REQUIRE(!request.sequence_id.empty() || !(request.sequence_start || request.sequence_end),
                R"(sequence_start and sequence_end need a sequence_id other than 0 and "".)");
}

// Throws at once for a shape that its data could not fill, so the work is bounded by the body.
int64_t CountElements(const Input& input) {
  const int64_t limit = std::max(std::ssize(input.data), kMaxEmptyLists);
  int64_t count = 1;
  for (const int64_t size : input.shape) {
    LODRT_REQUIRE(size <= limit && count * size <= limit,
                  "The input {} has the shape {}, which is more than its data.", Quote(input.name),
                  FormatShape(input.shape));
    count *= size;
  }
  return count;
}

// Opens and closes a feed's lists around elements that come one at a time, in row-major order.
class Nester {
 public:
  Nester(const Input& input, Feed& feed)
      : input_(input), feed_(feed), count_(CountElements(input)) {}

  void BeforeElement() {
    LODRT_REQUIRE(seen_ < count_, "The input {} has the shape {}, but more than {} elements.",
                  Quote(input_.name), FormatShape(input_.shape), count_);
    size_t lists = 0;  // That start with this element.
    int64_t elements = 1;
    for (size_t axis = input_.shape.size(); axis-- > 0; ++lists) {
      elements *= input_.shape[axis];
      if (seen_ % elements != 0) break;
    }
    for (size_t i = 0; i < lists && seen_ > 0; ++i) feed_.EndList();
    for (size_t i = 0; i < lists; ++i) feed_.BeginList();
    ++seen_;
  }

  void Finish() {
    LODRT_REQUIRE(seen_ == count_, "The input {} has the shape {}, but {} elements in place of {}.",
                  Quote(input_.name), FormatShape(input_.shape), seen_, count_);
    if (count_ == 0) return EmptyLists(0);
    for (size_t i = 0; i < input_.shape.size(); ++i) feed_.EndList();
  }

 private:
  void EmptyLists(size_t axis) {
    feed_.BeginList();
    for (int64_t i = 0; i < input_.shape[axis]; ++i) EmptyLists(axis + 1);
    feed_.EndList();
  }

  const Input& input_;
  Feed& feed_;
  const int64_t count_;
  int64_t seen_ = 0;
};

void ReadJson(const Input& input, Feed& feed) {
  Nester nester(input, feed);
  ReadElements(input.data, feed, [&] { nester.BeforeElement(); });
  nester.Finish();
}

// Each is its length in four bytes, and then its characters.
void ReadBinaryStrings(const Input& input, Feed& feed) {
  Nester nester(input, feed);
  for (std::string_view rest = input.data; !rest.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), std::min(sizeof(length), rest.size()));
    LODRT_REQUIRE(sizeof(length) + length <= rest.size(),
                  "A string of the input {} runs past its binary_data_size.", Quote(input.name));
    nester.BeforeElement();
    feed.String(rest.substr(sizeof(length), length));
    rest.remove_prefix(sizeof(length) + length);
  }
  nester.Finish();
}

void ReadBinaryNumbers(const Input& input, Feed& feed) {
  const DType* const dtype = std::ranges::find(kAllDTypes, input.datatype, DatatypeName);
  LODRT_REQUIRE(dtype != std::end(kAllDTypes), "The input {} is binary {}. Send it as {}.",
                Quote(input.name), input.datatype, DatatypeName(feed.inputs().front()->type.dtype));
  const int64_t count = CountElements(input);
  LODRT_REQUIRE(
      count * SizeOf(*dtype) == std::ssize(input.data),
      "The input {} is {} of the shape {}, which takes {} bytes, but its binary_data_size is {}.",
      Quote(input.name), input.datatype, FormatShape(input.shape), count * SizeOf(*dtype),
      input.data.size());
  // The data follows the JSON with no padding, so it need not be aligned.
  const Buffer aligned = HostPool().Allocate(std::ssize(input.data));
  std::copy(input.data.begin(), input.data.end(), reinterpret_cast<char*>(aligned.get()));
  feed.Array(*dtype, input.shape, aligned);
}

[[noreturn]] void FailOnInput(const Input& input, const ServedModel& served) {
  std::string keys;
  for (const InputSpec& spec : served.model.inputs()) {
    if (keys.find(Quote(spec.source)) == keys.npos)
      keys += (keys.empty() ? "" : ", ") + Quote(spec.source);
  }
  Fail(ErrorKind::kKey, "The model has no input {}. Its inputs are {}.", Quote(input.name), keys);
}

}  // namespace

std::string_view DatatypeName(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "FP32";
    case DType::kFloat64:
      return "FP64";
    case DType::kInt32:
      return "INT32";
    case DType::kInt64:
      return "INT64";
    case DType::kBool:
      break;
  }
  return "BOOL";
}

std::string_view JsonPart(const Request& request) {
  if (!request.json_length) return request.body;
  const auto length = ParseWhole<size_t>(*request.json_length);
  LODRT_REQUIRE(length && *length <= request.body.size(),
                "The header Inference-Header-Content-Length is {}, but the body has {} bytes. Give "
                "the length of the JSON at its start.",
                Quote(*request.json_length), request.body.size());
  return std::string_view(request.body).substr(0, *length);
}

InferRequest ParseInferRequest(const Request& request) {
  const std::string_view text = JsonPart(request);
  std::string_view binary = std::string_view(request.body).substr(text.size());
  std::array<std::byte, kUsualOutlineBytes> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  // The levels are the request, its inputs, one input, and that input's shape or parameters.
  const JsonOutline json =
      OutlineJson(text, arena, "The request", /*levels=*/4, /*skipped=*/"data");

  InferRequest parsed;
  for (const JsonOutline& input : Required(json, "inputs", Kind::kList, "The request").items)
    parsed.inputs.push_back(ParseInput(input, binary));
  LODRT_REQUIRE(binary.empty(),
                "The body ends with {} bytes that no input's binary_data_size covers.",
                binary.size());
  if (const JsonOutline* id = Optional(&json, "id", Kind::kString)) parsed.id = id->string;
  const JsonOutline* const parameters = Optional(&json, "parameters", Kind::kObject);
  ParseSequence(parameters, parsed);
  parsed.binary_outputs = Switch(parameters, "binary_data_output");
  if (const JsonOutline* outputs = Optional(&json, "outputs", Kind::kList)) {
    for (const JsonOutline& output : outputs->items) {
      RequireKind(output, Kind::kObject, "An output");
      const JsonOutline* const name = Optional(&output, "name", Kind::kString);
      LODRT_REQUIRE(name != nullptr, "An output has no \"name\".");
      parsed.outputs.push_back(
          {std::string(name->string),
           Switch(TensorParameters(output), "binary_data", parsed.binary_outputs)});
    }
  }
  return parsed;
}

void ReadInputs(const InferRequest& request, const ServedModel& served, Feeds& feeds) {
  const bool sets_stream_end = served.takes_stream_end && !request.sequence_id.empty();
  for (const Input& input : request.inputs) {
    Feed* const feed = feeds.Find(input.name);
    if (feed == nullptr) FailOnInput(input, served);
    // `feeds` would notice only at the end, and each repeat may bring kMaxEmptyLists for nothing.
    LODRT_REQUIRE(&*std::ranges::find(request.inputs, input.name, &Input::name) == &input,
                  "The input {} is given more than once. Give it once.", Quote(input.name));
    LODRT_REQUIRE(
        !request.continues_stream() ||
            std::ranges::count(served.model.state_keys(), input.name) == 0,
        "The input {} is a state, which the server keeps for a stream. Only the chunk with "
        "sequence_start may give it.",
        Quote(input.name));
    LODRT_REQUIRE(
        !sets_stream_end || input.name != kStreamEndKey,
        "In a stream, the parameter sequence_end sets the input \"{}\". Leave the input out.",
        kStreamEndKey);
    if (!input.is_binary) {
      ReadJson(input, *feed);
    } else if (input.datatype == "BYTES") {
      ReadBinaryStrings(input, *feed);
    } else {
      ReadBinaryNumbers(input, *feed);
    }
  }
  if (sets_stream_end) feeds.Find(kStreamEndKey)->Bool(request.sequence_end);
}

}  // namespace lodrt::server
