#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "server/http/message.h"
#include "server/metrics.h"
#include "server/options.h"

namespace lodrt::server {

using Clock = std::chrono::steady_clock;

// A request that has wholly arrived, and the way back to its client. Any thread may read
// `request`. The rest is for the loop's thread.
struct Exchange {
  // Whether a client still waits for the answer.
  bool is_open() const { return static_cast<bool>(send); }

  // Does nothing once it is closed.
  void Respond(Response response) {
    if (is_open()) std::exchange(send, nullptr)(std::move(response));
  }

  Request request;
  Clock::time_point arrived;
  std::function<void(Response)> send;

  // The handler may set these two. It is abandoned if its client goes, or its time runs out.
  ModelMetrics* metrics = nullptr;
  std::function<void()> on_abandoned;
};

// What the loop calls, always on its own thread.
class Handler {
 public:
  virtual ~Handler() = default;

  // Responds, now or later. An exception becomes the response.
  virtual void Handle(const std::shared_ptr<Exchange>& exchange) = 0;

  // Comes every few milliseconds.
  virtual void Tick(Clock::time_point now) = 0;

  // For SIGHUP.
  virtual void Reload() = 0;
};

// One thread that serves all connections, and never waits for any. It enforces the limits on
// connections, bodies and time. A connection has one request under way at a time.
class EventLoop {
 public:
  // Starts to listen, or throws. Both arguments must outlive it.
  EventLoop(const Options& options, Metrics& metrics);
  ~EventLoop();

  // Such as "http://127.0.0.1:8000".
  std::string url() const;

  // Returns after SIGTERM or SIGINT, once the requests that had arrived are answered.
  void Run(Handler& handler);

  // Has the loop call `task` after the events that are ready now. Any thread may call it.
  void Post(std::function<void()> task);

 private:
  class Connection;
  struct Listener;

  std::unique_ptr<Listener> listener_;
};

}  // namespace lodrt::server
