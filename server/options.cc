#include "server/options.h"

#include <gflags/gflags.h>

#include "api/command_line.h"
#include "framework/text.h"
#include "platform/error.h"
#include "platform/flags.h"

DEFINE_string(
    host, "127.0.0.1",
    "The IP address to listen on. 0.0.0.0 lets in every machine that can reach this one.");
DEFINE_int32(port, 8000, "The port to listen on, up to 65535. 0 takes a free one, and logs it.");
DEFINE_string(device, "cpu", "The device to run on.");
DEFINE_string(
    precision, "",
    "float32, bf16 or int8, for the products of every model. By default, each file's own.");
DEFINE_string(keep_float32, "",
              "Weights or layers that are exempt from the precision, with commas between them.");
DEFINE_int32(batch_size, 128,
             "The most requests to run together, from 1. It never waits for a batch to fill.");
DEFINE_int32(max_body_mb, 64, "The largest body of a request, in MiB from 1.");
DEFINE_int32(max_buffered_mb, 1024,
             "How much of bodies and unsent answers may be held, in MiB from 1, before large "
             "requests are refused.");
DEFINE_int32(max_connections, 4096, "The most open connections, from 1.");
DEFINE_int32(max_queue, 2048, "The most requests that wait or run, from 1.");
DEFINE_int32(max_streams, 10000, "The most open streams, from 1.");
DEFINE_double(request_seconds, 30,
              "The time from a request's first byte to its answer, above 0. The client then has as "
              "long again to read it.");
DEFINE_double(stream_idle_seconds, 60, "How long a stream stays open with no chunk, above 0.");
DEFINE_double(connection_idle_seconds, 75,
              "How long a connection stays open with no request, above 0.");

namespace lodrt::server {
namespace {

constexpr auto kIsPositive = [](const char* /*name*/, auto value) { return value > 0; };

DEFINE_validator(port, [](const char*, int32_t port) { return port >= 0 && port <= 65535; });
DEFINE_validator(batch_size, kIsPositive);
DEFINE_validator(max_body_mb, kIsPositive);
DEFINE_validator(max_buffered_mb, kIsPositive);
DEFINE_validator(max_connections, kIsPositive);
DEFINE_validator(max_queue, kIsPositive);
DEFINE_validator(max_streams, kIsPositive);
DEFINE_validator(request_seconds, kIsPositive);
DEFINE_validator(stream_idle_seconds, kIsPositive);
DEFINE_validator(connection_idle_seconds, kIsPositive);

std::vector<gflags::CommandLineFlagInfo> OwnFlags() {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::erase_if(flags, [](const auto& flag) { return flag.filename != __FILE__; });
  return flags;
}

}  // namespace

Options ParseOptions(std::span<const char* const> arguments) {
  std::map<std::string, bool> known;
  for (const auto& flag : OwnFlags()) known[flag.name] = true;
  CommandLine line = ParseCommandLine("lodrt-serve", arguments, std::move(known));
  for (const auto& flag : OwnFlags()) {
    const auto given = line.values.extract(flag.name);
    LODRT_REQUIRE(
        !given || !gflags::SetCommandLineOption(flag.name.c_str(), given.mapped().c_str()).empty(),
        "--{} cannot be {}. {}", flag.name, Quote(given.mapped()), flag.description);
  }
  SetFlagsFromEnvironment();
  SetFlags(line.values);
  PrecisionRequest precision{.keep_float32 = ParseList("keep_float32", FLAGS_keep_float32)};
  if (!FLAGS_precision.empty()) precision.precision = ParsePrecision(FLAGS_precision);
  return {.help = line.help,
          .models = std::move(line.models),
          .device = FLAGS_device,
          .precision = std::move(precision),
          .host = FLAGS_host,
          .port = FLAGS_port,
          .batch_size = FLAGS_batch_size,
          .max_body_mb = FLAGS_max_body_mb,
          .max_buffered_mb = FLAGS_max_buffered_mb,
          .max_connections = FLAGS_max_connections,
          .max_queue = FLAGS_max_queue,
          .max_streams = FLAGS_max_streams,
          .request_seconds = Seconds(FLAGS_request_seconds),
          .stream_idle_seconds = Seconds(FLAGS_stream_idle_seconds),
          .connection_idle_seconds = Seconds(FLAGS_connection_idle_seconds)};
}

std::string HelpText() {
  std::string text =
      "Usage: lodrt-serve MODEL... [flags]\n\n"
      "Serves saved models over HTTP, by the Open Inference Protocol. Each is named by\n"
      "its file's stem. SIGHUP loads the files again. SIGTERM finishes the requests\n"
      "that have arrived, and exits. There is no TLS, and there are no accounts.\n\n"
      "  lodrt-serve tagger.lodrt &\n"
      "  curl localhost:8000/v2/models/tagger/lines -d '{\"words\": [\"a\", \"cat\"]}'\n\n"
      "Flags, with their defaults:\n";
  for (const auto& flag : OwnFlags())
    text += HelpEntry(fmt::format("--{}={}", flag.name, flag.default_value), flag.description);
  return text + HelpForCoreFlags();
}

}  // namespace lodrt::server
