// Sends streams of audio to a server on loopback, each on a connection of its own, and times the
// answers. A chunk is one binary tensor, and its answer ends with one float.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

// The benchmark's Python has the same fields.
struct Load {
  int64_t port;
  int64_t streams;
  int64_t chunks;  // Of each stream.
  double period;   // Between a stream's chunks, in seconds. With 0, each follows the last answer.
  const char* target;
  const char* tensor;  // The JSON of the input.
  const char* audio;   // Stream s starts at frame s, and wraps around.
  int64_t frames;
  int64_t frame_bytes;
  float* answers;  // These three have a row for each stream, and a column for each chunk.
  double* latencies;
  double* ends;
};

namespace {

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

class Generator {
 public:
  explicit Generator(const Load& load) : load_(load), streams_(load.streams) {}

  ~Generator() {
    for (const Stream& stream : streams_) close(stream.socket);
    close(poller_);
  }

  void Run() {
    for (int64_t i = 0; i < load_.streams; ++i) Connect(i);
    start_ = Now();
    const int64_t total = load_.streams * load_.chunks;
    std::array<epoll_event, 256> events;
    // Chunks fall due in turn, evenly spread over the period.
    for (int64_t due = 0; answered_ < total;) {
      for (const double now = Now();
           due < total && DueAt(due % load_.streams, due / load_.streams) <= now; ++due) {
        ++streams_[due % load_.streams].due;
        SendIfDue(due % load_.streams);
      }
      // It has a core to itself, so it need not sleep between chunks.
      const int count = epoll_wait(poller_, events.data(), events.size(), due < total ? 0 : 60'000);
      Require(count != 0 || due < total, "The server has stopped answering.");
      for (int i = 0; i < count; ++i) Receive(static_cast<int64_t>(events[i].data.u64));
    }
  }

 private:
  struct Stream {
    int socket = -1;
    int64_t due = 0;
    int64_t sent = 0;
    int64_t answered = 0;
    double sent_at = 0;
    std::string input;
  };

  double DueAt(int64_t stream, int64_t chunk) const {
    return start_ + load_.period * static_cast<double>(chunk * load_.streams + stream) /
                        static_cast<double>(load_.streams);
  }

  void Connect(int64_t index) {
    const int descriptor = streams_[index].socket = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in address = {AF_INET, htons(load_.port), {htonl(INADDR_LOOPBACK)}, {}};
    Require(connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
            "Cannot connect. Check that `ulimit -n` is above the number of streams.");
    const int on = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    epoll_event event = {EPOLLIN, {.u64 = static_cast<uint64_t>(index)}};
    epoll_ctl(poller_, EPOLL_CTL_ADD, descriptor, &event);
  }

  void SendIfDue(int64_t index) {
    Stream& stream = streams_[index];
    if (stream.sent > stream.answered || stream.sent == stream.due) return;
    json_.assign(R"({"parameters":{"sequence_id":)").append(std::to_string(index + 1));
    json_.append(R"(,"sequence_start":)").append(stream.sent == 0 ? "true" : "false");
    json_.append(R"(,"sequence_end":)").append(stream.sent + 1 == load_.chunks ? "true" : "false");
    json_.append(R"(,"binary_data_output":true},"inputs":[)").append(load_.tensor).append("]}");
    request_.assign("POST ").append(load_.target).append(" HTTP/1.1\r\nHost: localhost\r\n");
    request_.append("Inference-Header-Content-Length: ").append(std::to_string(json_.size()));
    request_.append("\r\nContent-Length: ")
        .append(std::to_string(json_.size() + load_.frame_bytes));
    request_.append("\r\n\r\n").append(json_);
    request_.append(load_.audio + (index + stream.sent) % load_.frames * load_.frame_bytes,
                    load_.frame_bytes);
    // A chunk that had to wait for the last answer is late from when it fell due.
    stream.sent_at = load_.period > 0 ? DueAt(index, stream.sent) : Now();
    ++stream.sent;
    Require(
        send(stream.socket, request_.data(), request_.size(), MSG_NOSIGNAL) == std::ssize(request_),
        "Cannot send.");
  }

  void Receive(int64_t index) {
    Stream& stream = streams_[index];
    std::array<char, 4096> buffer;
    const ssize_t count = recv(stream.socket, buffer.data(), buffer.size(), 0);
    Require(count > 0, "The server has closed a connection.");
    std::string& input = stream.input.append(buffer.data(), count);
    constexpr std::string_view kLength = "\r\nContent-Length: ";
    const size_t head = input.find("\r\n\r\n");
    if (head == input.npos) return;
    if (input.size() <
        head + 4 + std::strtoul(&input.at(input.find(kLength) + kLength.size()), nullptr, 10))
      return;
    Require(input.starts_with("HTTP/1.1 200"), input.c_str());
    const int64_t cell = index * load_.chunks + stream.answered++;
    std::memcpy(load_.answers + cell, input.data() + input.size() - sizeof(float), sizeof(float));
    load_.ends[cell] = Now();
    load_.latencies[cell] = load_.ends[cell] - stream.sent_at;
    input.clear();
    ++answered_;
    SendIfDue(index);
  }

  const Load& load_;
  std::vector<Stream> streams_;
  int poller_ = epoll_create1(0);
  double start_ = 0;
  int64_t answered_ = 0;
  std::string json_;
  std::string request_;
};

}  // namespace

// Returns whether all went well, and otherwise prints why not.
extern "C" bool SendStreams(const Load* load) {
  try {
    Generator(*load).Run();
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
  }
}
