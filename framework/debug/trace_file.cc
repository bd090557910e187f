#include "framework/debug/trace_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <system_error>

#include "framework/ir/op_names.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr std::string_view kEnd = "\n]}\n";

// The file as the last call left it.
struct Written {
  std::mutex mutex;
  std::string path;
  uintmax_t size = 0;
};

double Microseconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

nlohmann::json Describe(const Op* op) {
  nlohmann::json event = {
      {"ph", "X"}, {"pid", getpid()}, {"name", op == nullptr ? "run" : TypeWithParts(*op)}};
  if (op != nullptr) event["args"] = {{"source", SourceLines(*op)}};
  return event;
}

std::string Start() {
  const nlohmann::json process = {
      {"ph", "M"}, {"pid", getpid()}, {"name", "process_name"}, {"args", {{"name", "lodrt"}}}};
  return "{\"traceEvents\": [\n" + process.dump();
}

}  // namespace

void AppendToTrace(const std::string& path, std::span<const TraceEvent> events) {
  std::map<const Op*, nlohmann::json> described;
  std::string text;
  for (const TraceEvent& event : events) {
    nlohmann::json& json = described[event.op];
    if (json.is_null()) json = Describe(event.op);
    json["tid"] = event.thread;
    json["ts"] = Microseconds(event.start.time_since_epoch());
    json["dur"] = Microseconds(event.duration);
    text += ",\n" + json.dump();
  }

  static auto* const written = new Written;
  const std::lock_guard lock(written->mutex);
  std::error_code absent;
  const bool goes_on =
      path == written->path && std::filesystem::file_size(path, absent) == written->size;
  std::ofstream file(path, goes_on ? std::ios::in | std::ios::out : std::ios::out);
  goes_on ? file.seekp(-std::ssize(kEnd), std::ios::end) : file << Start();
  file << text << kEnd << std::flush;
  if (!file) {
    const std::string reason = std::generic_category().message(errno);
    Fail(ErrorKind::kFile, "Cannot write the trace \"{}\": {}. Change tracer_profile_fname.",
         Printable(path), reason);
  }
  written->path = path;
  written->size = static_cast<uintmax_t>(file.tellp());
}

}  // namespace lodrt
