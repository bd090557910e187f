#include "server/serve.h"

#include <glog/logging.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <set>

#include "api/json_string.h"
#include "api/lodrt.h"
#include "framework/text.h"
#include "platform/error.h"
#include "server/batching/scheduler.h"
#include "server/batching/streams.h"
#include "server/protocol/infer_response.h"
#include "server/protocol/route.h"

namespace lodrt::server {
namespace {

constexpr size_t kReaderThreads = 2;  // For the JSON of large requests.

std::string NameOf(const std::string& path) {
  std::filesystem::path normal = std::filesystem::absolute(path).lexically_normal();
  if (!normal.has_filename()) normal = normal.parent_path();
  // What follows a dot in a folder's name, as in lac-2.1, is no extension.
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(normal, ignored);
  return Printable((is_folder ? normal.filename() : normal.stem()).string());
}

void RequireVersion(const ServedModel& served, const std::string& asked) {
  if (asked.empty() || asked == served.version) return;
  throw Refusal(Status::kNotFound,
                "The model {} is at version {}, and not {}. Leave the version out.",
                Quote(served.name), served.version, Quote(asked));
}

// Answers the routes. A request for inference becomes a job, which passes through its stream, if it
// has one, and then the scheduler.
class Service final : public Handler {
 public:
  Service(const Options& options, EventLoop& loop, Metrics& metrics)
      : options_(options),
        loop_(loop),
        metrics_(metrics),
        streams_(
            options, [this](const JobPtr& job) { Schedule(job); },
            [this](const JobPtr& job, const std::exception& error) {
              Respond(*job, ErrorResponse(error));
            }),
        scheduler_(loop,
                   [this](const JobPtr& job, Answer answer) { Finish(job, std::move(answer)); }) {
    for (const std::string& path : options.models) {
      const std::string name = NameOf(path);
      LODRT_REQUIRE(!models_.contains(name),
                    "Two models would have the name {}. Rename one of the files.", Quote(name));
      try {
        models_.emplace(name, Slot{path, Load(name, 1, path), &metrics.models[name]});
      } catch (const Error& error) {
        Fail(error.kind(), "The model {} did not load. {}", Quote(name), error.what());
      }
      metrics.models[name].version = 1;
    }
    for (const auto& [name, slot] : models_)
      LOG(INFO) << "Serving " << loop.url() << "/v2/models/" << name;
  }

  ~Service() override {
    LOG_IF(WARNING, streams_.size() > 0)
        << streams_.size() << " streams had not ended. Their states are lost.";
  }

  void Handle(const std::shared_ptr<Exchange>& exchange) override {
    const Route route = ParseRoute(exchange->request.target);
    const Slot* const slot = route.model.empty() ? nullptr : &FindModel(route.model);
    const std::string& method = exchange->request.method;
    if (route.takes_post() ? method != "POST" : method != "GET" && method != "HEAD") {
      const char* const allowed = route.takes_post() ? "POST" : "GET, HEAD";
      Response response =
          ErrorResponse(Refusal(Status::kMethodNotAllowed, "This route takes only {}.", allowed));
      response.allowed_methods = allowed;
      return exchange->Respond(std::move(response));
    }
    switch (route.kind) {
      case Route::Kind::kLive:
        return exchange->Respond({Status::kOk, "{\"live\":true}\n"});
      case Route::Kind::kReady:
        return exchange->Respond({Status::kOk, "{\"live\":true,\"ready\":true}\n"});
      case Route::Kind::kServerMetadata:
        return exchange->Respond(
            {Status::kOk,
             fmt::format(R"({{"name":"lodrt","version":"{}","extensions":["binary_tensor_data",)"
                         R"json("sequence","sequence(string_id)"]}})json"
                         "\n",
                         lodrt_version())});
      case Route::Kind::kMetrics:
        return exchange->Respond(
            {Status::kOk, metrics_.Format(), "text/plain; version=0.0.4; charset=utf-8"});
      case Route::Kind::kModelMetadata:
        RequireVersion(*slot->served, route.version);
        return exchange->Respond(FormatModelMetadata(*slot->served));
      case Route::Kind::kModelReady:
        RequireVersion(*slot->served, route.version);
        return exchange->Respond({Status::kOk, fmt::format("{{\"name\":{},\"ready\":true}}\n",
                                                           JsonString(route.model))});
      case Route::Kind::kInfer:
      case Route::Kind::kLines:
        return Accept(exchange, route, *slot);
    }
  }

  void Tick(Clock::time_point now) override {
    streams_.Expire(now);
    scheduler_.Tick(now);
  }

  void Reload() override {
    for (auto& [name, slot] : models_) Reload(slot);
  }

 private:
  struct Slot {
    std::string path;
    std::shared_ptr<const ServedModel> served;  // The newest version.
    ModelMetrics* metrics;
    bool is_loading = false;
    bool loads_again = false;  // A signal came during the load, and the file may be newer.
  };

  std::shared_ptr<const ServedModel> Load(const std::string& name, int64_t version,
                                          const std::string& path) const {
    return std::make_shared<ServedModel>(name, version, path, options_.device, options_.precision);
  }

  const Slot& FindModel(const std::string& name) const {
    if (const auto found = models_.find(name); found != models_.end()) return found->second;
    std::string names;
    for (const auto& [other, slot] : models_) names += (names.empty() ? "" : ", ") + Quote(other);
    throw Refusal(Status::kNotFound, "There is no model {}. This server has {}.", Quote(name),
                  names);
  }

  static bool IsChunk(const Job& job) {
    return job.work.infer && !job.work.infer->sequence_id.empty();
  }

  void Accept(const std::shared_ptr<Exchange>& exchange, const Route& route, const Slot& slot) {
    exchange->metrics = slot.metrics;
    if (metrics_.queued_requests >= options_.max_queue) {
      throw Refusal(Status::kUnavailable,
                    "The server has {} requests that wait or run, which is its limit. Try again, "
                    "or raise --max_queue.",
                    options_.max_queue);
    }
    const Request& request = exchange->request;
    const auto job = std::make_shared<Job>(
        Job{exchange, slot.served, route.version, {&request, {}, {}}, options_.batch_size});
    const bool is_infer = route.kind == Route::Kind::kInfer;
    const bool is_long_to_read = is_infer && JsonPart(request).size() > kLargeBodyBytes;
    if (is_infer && !is_long_to_read) job->work.infer = ParseInferRequest(request);
    ++metrics_.queued_requests;
    exchange->on_abandoned = [this, weak = std::weak_ptr(job)] { Abandon(weak.lock()); };
    is_long_to_read ? ParseAside(job) : Admit(job);
  }

  // The tasks do not own the job, so that the bodies of abandoned ones cannot pile up.
  void ParseAside(const JobPtr& job) {
    unparsed_.insert(job);
    const auto result = std::make_shared<std::variant<InferRequest, Response>>();
    const auto parse = [weak = std::weak_ptr(job), result] {
      try {
        if (const JobPtr job = weak.lock()) *result = ParseInferRequest(*job->work.request);
      } catch (const std::exception& error) {
        *result = ErrorResponse(error);
      }
    };
    const auto admit = [this, weak = std::weak_ptr(job), result] {
      const JobPtr job = weak.lock();
      if (unparsed_.erase(job) == 0) return;
      if (auto* failure = std::get_if<Response>(result.get()))
        return Respond(*job, std::move(*failure));
      job->work.infer = std::move(std::get<InferRequest>(*result));
      Admit(job);
    };
    readers_.Start(parse, [this, admit] { loop_.Post(admit); });
  }

  void Admit(const JobPtr& job) {
    try {
      IsChunk(*job) ? streams_.Add(job) : Schedule(job);
    } catch (const Refusal& refusal) {
      Respond(*job, ErrorResponse(refusal));
    }
  }

  void Schedule(const JobPtr& job) {
    RequireVersion(*job->served, job->asked_version);
    scheduler_.Add(job);
  }

  // A stream moves on here and nowhere else, so only if its client is sent a success.
  void Finish(const JobPtr& job, Answer answer) {
    if (IsChunk(*job)) {
      if (answer.response.status == Status::kOk) streams_.Commit(*job, std::move(answer.states));
      streams_.Remove(job);
    }
    Respond(*job, std::move(answer.response));
  }

  void Respond(const Job& job, Response response) {
    --metrics_.queued_requests;
    job.exchange->Respond(std::move(response));
  }

  void Abandon(const JobPtr& job) {
    --metrics_.queued_requests;
    if (!job || unparsed_.erase(job) > 0) return;
    scheduler_.Remove(job);
    if (IsChunk(*job)) streams_.Remove(job);
  }

  void Reload(Slot& slot) {
    slot.loads_again = std::exchange(slot.is_loading, true);
    if (slot.loads_again) return;
    const auto loaded = std::make_shared<std::shared_ptr<const ServedModel>>();
    const auto load = [this, loaded, name = slot.served->name, path = slot.path,
                       version = slot.metrics->version + 1] {
      try {
        *loaded = Load(name, version, path);
      } catch (const std::exception& error) {
        LOG(ERROR) << "The model " << name << " stays at version " << version - 1 << ". "
                   << error.what();
      }
    };
    const auto replace = [this, loaded, &slot] {
      if (*loaded) {
        slot.served = std::move(*loaded);
        ++slot.metrics->version;
        LOG(INFO) << "The model " << slot.served->name << " is now at version "
                  << slot.served->version << ".";
      } else {
        ++slot.metrics->failed_reloads;
      }
      slot.is_loading = false;
      if (slot.loads_again) Reload(slot);
    };
    loader_.Start(load, [this, replace] { loop_.Post(replace); });
  }

  const Options& options_;
  EventLoop& loop_;
  Metrics& metrics_;
  std::map<std::string, Slot> models_;
  std::set<JobPtr> unparsed_;
  Streams streams_;
  Scheduler scheduler_;
  Workers readers_{kReaderThreads, Priority::kLow};
  Workers loader_{1, Priority::kLow};
};

}  // namespace

int Serve(std::span<const char* const> arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  FLAGS_logtostderr = true;
  google::InitGoogleLogging("lodrt-serve");
  try {
    const Options options = ParseOptions(arguments);
    if (options.help) {
      std::fputs(HelpText().c_str(), stdout);
      return 0;
    }
    // It listens before it loads, so a client that starts at the same time waits, and does not
    // fail.
    Metrics metrics;
    EventLoop loop(options, metrics);
    Service service(options, loop, metrics);
    loop.Run(service);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lodrt-serve: %s\n", error.what());
    return 1;
  }
}

}  // namespace lodrt::server
