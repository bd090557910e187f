#include "platform/error.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <cstdlib>
#include <span>
#include <string_view>

#include "platform/flags.h"

namespace lodrt {
namespace {

constexpr std::string_view kStackStart = "\nC++ stack, innermost first:\n";

// A function that its library does not export has only an offset, which addr2line can look up.
std::string DescribeFrame(void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0) return fmt::format("{}", address);
  if (info.dli_sname == nullptr) {
    return fmt::format("{}+{:#x}", info.dli_fname,
                       static_cast<char*>(address) - static_cast<char*>(info.dli_fbase));
  }
  char* const demangled = abi::__cxa_demangle(info.dli_sname, nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : info.dli_sname;
  std::free(demangled);
  return name;
}

std::string WithStack(const std::string& message) {
  if (CallStackLevel() < 2) return message;
  // An error that quotes another keeps the stack of that one, which ends with the last line feed.
  if (const size_t start = message.find(kStackStart); start != std::string::npos) {
    const size_t end = message.rfind('\n') + 1;
    return message.substr(0, start) + message.substr(end) + message.substr(start, end - start);
  }
  std::array<void*, 32> frames{};
  const int count = backtrace(frames.data(), frames.size());
  std::string text = message + std::string(kStackStart);
  for (void* frame : std::span(frames).first(count)) text += "  " + DescribeFrame(frame) + "\n";
  return text;
}

}  // namespace

Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(WithStack(message)), kind_(kind) {}

}  // namespace lodrt
