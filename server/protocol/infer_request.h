#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/message.h"
#include "server/protocol/served_model.h"

namespace lodrt::server {

// An inference request of the Open Inference Protocol, with Triton's extensions for binary tensors
// and for sequences. Its data has not been read yet, and is still in the request's body.
struct InferRequest {
  struct Input {
    std::string name;
    std::string datatype;
    Shape shape;
    std::string_view data;  // JSON, or bytes.
    bool is_binary = false;
  };

  struct Output {
    std::string name;
    bool is_binary = false;
  };

  // Whether the states come from the stream.
  bool continues_stream() const { return !sequence_id.empty() && !sequence_start; }

  std::optional<std::string> id;
  std::string sequence_id;  // Empty if it is no part of a stream. A number is its digits.
  bool sequence_start = false;
  bool sequence_end = false;
  bool binary_outputs = false;  // For when it lists no outputs.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

// The start of the body, up to any binary data.
std::string_view JsonPart(const Request& request);

// The checks that need no model. `request` must outlive the result.
InferRequest ParseInferRequest(const Request& request);

// Gives `feeds` the request's values for one sample, which it does not end. They meet the same
// rules as any other feed.
void ReadInputs(const InferRequest& request, const ServedModel& served, Feeds& feeds);

// The protocol's name for it, such as "FP32".
std::string_view DatatypeName(DType dtype);

}  // namespace lodrt::server
