#pragma once

#include <string>
#include <string_view>

namespace lodrt::server {

// What the target of a request asks for. A model's name is only ever looked up among those that
// are loaded, and never used as a path.
struct Route {
  enum class Kind {
    kLive,
    kReady,
    kServerMetadata,
    kMetrics,
    kModelMetadata,
    kModelReady,
    kInfer,
    kLines
  };

  bool takes_post() const { return kind == Kind::kInfer || kind == Kind::kLines; }

  Kind kind;
  std::string model = {};    // Empty for a route of the whole server.
  std::string version = {};  // Empty unless it names one.
};

// Throws a refusal if there is no such route. A query is ignored.
Route ParseRoute(std::string_view target);

}  // namespace lodrt::server
