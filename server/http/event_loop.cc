// The only file that uses Boost.Asio, which waits for the sockets and is slow to compile.

#include "server/http/event_loop.h"

#include <glog/logging.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <unordered_set>
#include <vector>

#include "framework/text.h"
#include "platform/error.h"
#include "server/http/wire_format.h"

namespace lodrt::server {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

// With their executor's own type, these are quicker to compile and to call than the defaults.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Tcp, Executor>;
using Acceptor = asio::basic_socket_acceptor<Tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

constexpr auto kTick = std::chrono::milliseconds(10);
constexpr int kTicksPerSweep = 10;  // One sweep checks the times of all connections.
constexpr size_t kReadBytes = 16 << 10;

// A connection keeps the memory of a request of up to this size for its next one.
constexpr size_t kKeptRequestBytes = 8 << 10;

// A body of up to this size is copied behind its head, so that one write takes both.
constexpr size_t kJoinedBodyBytes = 16 << 10;

// Closing a socket with unread input resets it, and the client may then lose the last answer. So
// input is dropped until the client closes, or has been silent for this long.
constexpr Seconds kLinger{1};

// How many connections past the limit may be open at once, just to be told so.
constexpr int64_t kMaxRefusedConnections = 64;
constexpr int64_t kOtherDescriptors = 64;

// Raises the limit on open files if it must. Returns how many connections then fit.
int64_t MakeRoomFor(int64_t connections) {
  constexpr int64_t kSpare = kMaxRefusedConnections + kOtherDescriptors;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(connections + kSpare, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= static_cast<rlim_t>(connections + kSpare)) return connections;
  const int64_t fitting = std::max<int64_t>(static_cast<int64_t>(limit.rlim_cur) - kSpare, 1);
  LOG(WARNING) << "The process may open only " << limit.rlim_cur << " files, so --max_connections "
               << "is " << fitting << ". Raise `ulimit -n` for more.";
  return fitting;
}

}  // namespace

struct EventLoop::Listener {
  Listener(const Options& options, Metrics& metrics);

  void Accept();
  void AwaitTick();
  void AwaitSignal();
  void AwaitHangUps();
  void Drain();

  const Options& options;
  Metrics& metrics;
  Handler* handler = nullptr;
  const int64_t max_connections;
  asio::io_context io{1};
  Acceptor acceptor{io};
  Timer timer{io};
  asio::basic_signal_set<Executor> signals{io, SIGTERM, SIGINT, SIGHUP};
  // An epoll set of all connections, which reports only that a client has closed its side.
  asio::posix::basic_stream_descriptor<Executor> hang_ups{io, epoll_create1(EPOLL_CLOEXEC)};
  std::unordered_set<std::shared_ptr<Connection>> connections;
  std::string joined;  // An answer's head and small body. All share it, so it stays in the cache.
  int64_t buffered_bytes = 0;
  int64_t ticks = 0;
  bool is_accepting = false;
  std::optional<Clock::time_point> draining_since;
};

class EventLoop::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener& listener, Socket socket)
      : listener_(listener), options_(listener.options), socket_(std::move(socket)) {}

  void Start() {
    error_code ignored;
    socket_.set_option(Tcp::no_delay(true), ignored);
    socket_.non_blocking(true, ignored);
    // If the set has no room for it, only a read can show that its client has gone.
    epoll_event hang_up = {EPOLLRDHUP | EPOLLONESHOT, {this}};
    reads_ahead_ = epoll_ctl(listener_.hang_ups.native_handle(), EPOLL_CTL_ADD,
                             socket_.native_handle(), &hang_up) != 0;
    is_counted_ = listener_.metrics.connections < listener_.max_connections;
    if (is_counted_) {
      ++listener_.metrics.connections;
    } else {
      Refuse({Status::kUnavailable,
              "The server has {} connections, which is its limit. Try again, or raise "
              "--max_connections.",
              listener_.max_connections});
    }
    Read();
  }

  void OnHangUp() {
    reads_ahead_ = true;
    Read();
  }

  void CheckTime(Clock::time_point now) {
    const auto& draining_since = listener_.draining_since;
    const bool must_stop = draining_since && now - *draining_since > kLinger;
    const bool is_late = now - since_ > options_.request_seconds;
    error_code ignored;
    switch (phase_) {
      case Phase::kIdle:
        // A request that has come, but that the loop has yet to read, is still answered.
        if ((draining_since || now - since_ > options_.connection_idle_seconds) &&
            socket_.available(ignored) == 0)
          Close();
        break;
      case Phase::kReading:
        if (is_late) {
          Refuse({Status::kRequestTimeout,
                  "The request did not arrive within {} s. Send it faster, or raise "
                  "--request_seconds.",
                  options_.request_seconds.count()});
        } else if (must_stop) {
          Refuse({Status::kUnavailable, "The server is stopping. Send the request to another."});
        }
        break;
      case Phase::kHandling:
        if (!is_late) break;
        Abandon();
        Send(ErrorResponse(Refusal(Status::kRunTimeout,
                                   "The request was not done within {} s. Send less at once, or "
                                   "raise --request_seconds.",
                                   options_.request_seconds.count())));
        break;
      case Phase::kWriting:
        if (is_late) Close();
        break;
      case Phase::kLingering:
        if (is_late || must_stop || now - last_input_ > kLinger) Close();
        break;
      case Phase::kClosed:
        break;
    }
  }

 private:
  enum class Phase { kIdle, kReading, kHandling, kWriting, kLingering, kClosed };

  void Enter(Phase phase) {
    phase_ = phase;
    since_ = last_input_ = Clock::now();
  }

  // While a request runs, a read would nearly always find nothing, and would cost a system call.
  void Read() {
    if (phase_ == Phase::kHandling && !reads_ahead_) return;
    if (is_reading_ || at_end_ || phase_ == Phase::kClosed || input_.size() > kMaxHeadBytes) return;
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(received_),
                            [self = shared_from_this()](error_code error, size_t size) {
                              self->is_reading_ = false;
                              error ? self->OnEnd() : self->OnInput({self->received_.data(), size});
                            });
  }

  void OnInput(std::string_view bytes) {
    if (phase_ == Phase::kLingering) {
      last_input_ = Clock::now();
    } else {
      Parse(bytes);
    }
    Read();
  }

  void OnEnd() {
    at_end_ = true;
    if (phase_ != Phase::kWriting) Close();
  }

  // Most requests come whole, and are parsed where they were received.
  void Parse(std::string_view more) {
    std::string_view rest = input_.empty() ? more : input_.append(more);
    const bool is_whole = Consume(rest);
    input_ = rest;
    if (input_.empty()) input_.shrink_to_fit();
    if (is_whole) Handle();
  }

  // Returns whether that has completed a request.
  bool Consume(std::string_view& input) {
    if (phase_ == Phase::kIdle) {
      // Some clients end a body with a line end that its length does not count.
      input.remove_prefix(std::min(input.find_first_not_of("\r\n"), input.size()));
      if (input.empty()) return false;
      Enter(Phase::kReading);
      parser_.Begin(request_);
    }
    if (phase_ != Phase::kReading) return false;
    try {
      const bool is_whole = parser_.Parse(input);
      HoldBody();
      if (!is_whole && parser_.TakeExpectation()) AskForBody();
      return is_whole;
    } catch (const Refusal& refusal) {
      Refuse(refusal);
      return false;
    }
  }

  // Only what has come counts, so announcing a large body and stalling takes no room.
  void HoldBody() {
    Hold(request_.body.size());
    const bool is_full = listener_.buffered_bytes > options_.max_buffered_mb << 20;
    if (is_full && held_bytes_ > kLargeBodyBytes) {
      throw Refusal(Status::kUnavailable,
                    "The server holds {} MiB of bodies and answers, which is its limit. Try again, "
                    "or raise --max_buffered_mb.",
                    options_.max_buffered_mb);
    }
  }

  void AskForBody() {
    constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    if (WriteAtOnce(kContinue) < kContinue.size())
      throw Refusal(Status::kBadRequest, "The client does not read its answers.");
  }

  // Returns how much the socket took.
  size_t WriteAtOnce(std::string_view bytes) {
    error_code ignored;
    return socket_.write_some(asio::buffer(bytes.data(), bytes.size()), ignored);
  }

  void Handle() {
    phase_ = Phase::kHandling;
    keeps_alive_ = parser_.keeps_alive();
    wants_body_ = request_.method != "HEAD";
    const auto exchange = exchange_ = std::make_shared<Exchange>();
    exchange->request = std::move(request_);
    exchange->arrived = Clock::now();
    exchange->send = [this](Response response) {
      // Nothing reads an answered request, so the next one can have its memory.
      request_ = std::move(exchange_->request);
      Send(std::move(response));
    };
    try {
      listener_.handler->Handle(exchange);
    } catch (const std::exception& error) {
      // The handler may have queued the request before it threw, so that keeps its memory.
      if (std::exchange(exchange->send, nullptr)) Send(ErrorResponse(error));
    }
  }

  // For a request that was not read to its end, after which no other can be found.
  void Refuse(const Refusal& refusal) {
    keeps_alive_ = false;
    Send(ErrorResponse(refusal));
  }

  void Abandon() {
    exchange_->send = nullptr;
    if (exchange_->on_abandoned) exchange_->on_abandoned();
  }

  void Count(Status status) {
    ModelMetrics* const model = exchange_ ? exchange_->metrics : nullptr;
    ++(model != nullptr ? model->requests
                        : listener_.metrics.other_requests)[static_cast<int>(status)];
    exchange_.reset();
  }

  void Send(Response response) {
    const bool has_body = !exchange_ || wants_body_;
    Count(response.status);
    Enter(Phase::kWriting);
    if (request_.capacity() > kKeptRequestBytes) std::exchange(request_, {});
    if (listener_.draining_since) keeps_alive_ = false;
    std::string& joined = listener_.joined;
    joined.clear();
    const char* const connection = !keeps_alive_             ? "close"
                                   : parser_.is_old_client() ? "keep-alive"
                                                             : nullptr;
    AppendHead(response, connection, joined);
    if (!has_body) response.body.clear();
    if (response.body.size() <= kJoinedBodyBytes) joined += std::exchange(response.body, {});

    // Most answers go out in one write, and then leave nothing for the loop to do.
    const size_t written = WriteAtOnce(joined);
    if (written == joined.size() && response.body.empty() && keeps_alive_ && input_.empty()) {
      Hold(0);
      phase_ = Phase::kIdle;
      // By the time that the batch's other answers are out, the next request may be there.
      return asio::post(listener_.io, [self = shared_from_this()] { self->Read(); });
    }
    unsent_ = {joined.substr(written), std::move(response.body)};
    Hold(unsent_[0].size() + unsent_[1].size());
    asio::async_write(
        socket_,
        std::array<asio::const_buffer, 2>{asio::buffer(unsent_[0]), asio::buffer(unsent_[1])},
        [self = shared_from_this()](error_code error, size_t /*size*/) {
          error ? self->Close() : self->OnSent();
        });
  }

  void OnSent() {
    if (phase_ == Phase::kClosed || at_end_) return Close();
    for (std::string& part : unsent_) std::string().swap(part);
    Hold(0);
    if (keeps_alive_) {
      Enter(Phase::kIdle);
      Parse({});
    } else {
      Enter(Phase::kLingering);
      input_.clear();
      error_code ignored;
      socket_.shutdown(Socket::shutdown_send, ignored);
    }
    Read();
  }

  // Its share of --max_buffered_mb.
  void Hold(size_t bytes) {
    listener_.buffered_bytes += static_cast<int64_t>(bytes - std::exchange(held_bytes_, bytes));
  }

  void Close() {
    const Phase phase = std::exchange(phase_, Phase::kClosed);
    if (phase == Phase::kClosed) return;
    if (phase == Phase::kHandling) Abandon();
    if (phase == Phase::kHandling || phase == Phase::kReading) Count(Status::kClientGone);
    Hold(0);
    error_code ignored;
    socket_.close(ignored);
    if (is_counted_) --listener_.metrics.connections;
    listener_.connections.erase(shared_from_this());
  }

  Listener& listener_;
  const Options& options_;
  Socket socket_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point since_ = Clock::now();  // Reading and handling share one allowance.
  Clock::time_point last_input_;
  bool is_counted_ = false;  // Whether it is within --max_connections.
  bool is_reading_ = false;
  bool reads_ahead_ = false;  // Whether it reads while a request runs, to see the input end.
  bool at_end_ = false;       // Of the input.
  bool keeps_alive_ = true;
  bool wants_body_ = true;
  size_t held_bytes_ = 0;
  std::string input_;  // What has come, and the parser has not taken.
  HttpParser parser_{options_.max_body_mb};
  Request request_;  // The one that is being read.
  std::shared_ptr<Exchange> exchange_;
  std::array<std::string, 2> unsent_;  // The rest of `listener_.joined`, and a large body.
  std::array<char, kReadBytes> received_;
};

EventLoop::Listener::Listener(const Options& options, Metrics& metrics)
    : options(options), metrics(metrics), max_connections(MakeRoomFor(options.max_connections)) {
  error_code error;
  const Tcp::endpoint endpoint(
      asio::ip::make_address(options.host == "localhost" ? "127.0.0.1" : options.host, error),
      options.port);
  LODRT_REQUIRE(!error, "--host cannot be {}. It takes an IP address, such as 127.0.0.1 or ::1.",
                Quote(options.host));
  try {
    acceptor.open(endpoint.protocol());
    acceptor.set_option(Acceptor::reuse_address(true));
    acceptor.bind(endpoint);
    acceptor.listen();
    acceptor.non_blocking(true);
  } catch (const boost::system::system_error& failure) {
    Fail(ErrorKind::kRuntime,
         "Cannot listen on port {} of {}: {}. Choose another --port or --host.", options.port,
         options.host, failure.code().message());
  }
  LOG_IF(WARNING, !endpoint.address().is_loopback())
      << "Whoever can reach " << options.host << " can use the models, and any stream whose id "
      << "they know. There is no TLS, and there are no accounts.";
}

// Takes the connections that wait, and then waits for more. It takes a limited number at a time, so
// that a flood of them does not starve the requests.
void EventLoop::Listener::Accept() {
  error_code error;
  for (int64_t i = 0; !error && (draining_since ? i < SOMAXCONN : i < kMaxRefusedConnections);
       ++i) {
    Socket socket(io);
    acceptor.accept(socket, error);
    if (error || std::ssize(connections) >= max_connections + kMaxRefusedConnections) continue;
    (*connections.insert(std::make_shared<Connection>(*this, std::move(socket))).first)->Start();
  }
  // After a failure, such as a lack of descriptors, the next tick tries again.
  is_accepting = !draining_since && (!error || error == asio::error::would_block);
  if (!is_accepting) return;
  acceptor.async_wait(Acceptor::wait_read, [this](error_code /*error*/) {
    is_accepting = false;
    if (!draining_since) Accept();
  });
}

void EventLoop::Listener::AwaitTick() {
  timer.expires_after(kTick);
  timer.async_wait([this](error_code /*error*/) {
    AwaitTick();
    const Clock::time_point now = Clock::now();
    if (++ticks % kTicksPerSweep == 0 || draining_since) {
      // A connection that closes leaves the set.
      for (const auto& connection : std::vector(connections.begin(), connections.end()))
        connection->CheckTime(now);
    }
    handler->Tick(now);
    if (!is_accepting && !draining_since) Accept();
    if (draining_since && connections.empty()) io.stop();
  });
}

void EventLoop::Listener::AwaitSignal() {
  signals.async_wait([this](error_code /*error*/, int number) {
    AwaitSignal();
    if (!draining_since) number == SIGHUP ? handler->Reload() : Drain();
  });
}

void EventLoop::Listener::AwaitHangUps() {
  hang_ups.async_wait(hang_ups.wait_read, [this](error_code /*error*/) {
    AwaitHangUps();
    for (epoll_event event; epoll_wait(hang_ups.native_handle(), &event, 1, 0) > 0;)
      static_cast<Connection*>(event.data.ptr)->OnHangUp();
  });
}

void EventLoop::Listener::Drain() {
  draining_since = Clock::now();
  Accept();
  acceptor.close();
  LOG(INFO) << "Stopping, once the requests that have arrived are answered.";
}

EventLoop::EventLoop(const Options& options, Metrics& metrics)
    : listener_(std::make_unique<Listener>(options, metrics)) {}

EventLoop::~EventLoop() = default;

std::string EventLoop::url() const {
  const Tcp::endpoint endpoint = listener_->acceptor.local_endpoint();
  const std::string host = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host,
                     endpoint.port());
}

void EventLoop::Run(Handler& handler) {
  listener_->handler = &handler;
  listener_->AwaitSignal();
  listener_->AwaitHangUps();
  listener_->AwaitTick();
  listener_->Accept();
  while (!listener_->io.stopped()) {
    try {
      listener_->io.run();
    } catch (const std::bad_alloc&) {
      // The request that it stopped runs out of time, and the others go on.
      LOG(ERROR) << "Out of memory. Lower --max_buffered_mb, --max_streams or --max_connections.";
    }
  }
}

void EventLoop::Post(std::function<void()> task) { asio::post(listener_->io, std::move(task)); }

}  // namespace lodrt::server
