#include "fluid/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <fstream>
#include <utility>

#include "fluid/wire.h"
#include "framework/files/atomic_file.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt::fluid {
namespace {

constexpr uint64_t kMaxProgramBytes = uint64_t{1} << 28;
constexpr uint32_t kMaxHeaderBytes = 1024;

// Knows how much is left, so that no size in a file is believed before it is checked.
class Reader {
 public:
  explicit Reader(const Path& file) {
    std::error_code code;
    left_ = std::filesystem::file_size(file, code);  // Which fails for a pipe or a device.
    if (code) Fail(ErrorKind::kFile, "{}.", code.message());
    stream_.open(file, std::ios::binary);
    if (!stream_) Fail(ErrorKind::kFile, "{}.", std::generic_category().message(errno));
  }

  uint64_t left() const { return left_; }

  void Require(uint64_t bytes) const {
    LODRT_REQUIRE(bytes <= left_, "it is cut short: {} more bytes are needed, and it has {}.",
                  bytes, left_);
  }

  void Read(char* out, uint64_t bytes) {
    Require(bytes);
    if (!stream_.read(out, static_cast<std::streamsize>(bytes)))
      Fail(ErrorKind::kFile, "reading it failed.");
    left_ -= bytes;
  }

  void Skip(uint64_t bytes) {
    Require(bytes);
    stream_.seekg(static_cast<std::streamoff>(bytes), std::ios::cur);
    left_ -= bytes;
  }

  std::string Bytes(uint64_t count) {
    Require(count);
    std::string bytes(count, '\0');
    Read(bytes.data(), count);
    return bytes;
  }

  template <typename T>
  T Number() {
    T number{};
    Read(reinterpret_cast<char*>(&number), sizeof(T));
    return number;
  }

 private:
  std::ifstream stream_;
  uint64_t left_ = 0;
};

auto Reading(const std::string& what, const Path& file, const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    Fail(error.kind(), "Cannot read {} \"{}\": {}", what, Printable(file.string()), error.what());
  }
}

// A version, a LoD, another version, a header, and the elements.
LoDTensor ReadRecord(Reader& in, const VarDesc& var) {
  const auto expect = [](bool holds) {
    LODRT_REQUIRE(holds, "it is damaged, or not a Fluid parameter file.");
  };
  LODRT_REQUIRE(var.kind == kTensorKind, "it is stored as selected rows, which is not supported.");
  expect(in.Number<uint32_t>() == 0);
  const auto levels = in.Number<uint64_t>();
  expect(levels <= kMaxLoDDepth);
  for (uint64_t level = 0; level < levels; ++level) in.Skip(in.Number<uint64_t>());
  expect(in.Number<uint32_t>() == 0);
  const auto header_bytes = in.Number<uint32_t>();
  expect(header_bytes <= kMaxHeaderBytes);
  const TensorDesc header = DecodeTensor(in.Bytes(header_bytes));

  const DType dtype = DTypeOf(header.dtype);
  LODRT_REQUIRE(header.dtype == var.dtype && header.dims == var.dims,
                "it holds {} of shape {}, but the program needs {} of shape {}.", DTypeName(dtype),
                FormatShape(header.dims), DTypeName(DTypeOf(var.dtype)), FormatShape(var.dims));
  CheckShape(header.dims);
  in.Require(LoDTensor::BytesFor(dtype, header.dims, kRowless));
  LoDTensor tensor = LoDTensor::OnHost(dtype, header.dims, kRowless);
  in.Read(tensor.data<char>(), tensor.bytes());
  return tensor;
}

void ReadRecords(const Path& file, std::span<const VarDesc> vars, StateDict& parameters) {
  if (vars.empty()) return;
  const auto subject = [](const VarDesc& var) {
    return "the parameter " + Quote(var.name) + " from";
  };
  Reader in = Reading(subject(vars.front()), file, [&] { return Reader(file); });
  for (const VarDesc& var : vars)
    parameters[var.name] = Reading(subject(var), file, [&] { return ReadRecord(in, var); });
  LODRT_REQUIRE(in.left() == 0,
                "\"{}\" has {} bytes left after the parameter {}, so it is damaged or belongs to "
                "another program.",
                Printable(file.string()), in.left(), Quote(vars.back().name));
}

std::string RecordStart(const LoDTensor& tensor) {
  const std::string header = Encode(TensorDesc{CodeOf(tensor.dtype()), tensor.shape()});
  const std::array<uint32_t, 5> words = {0, 0, 0, 0, static_cast<uint32_t>(header.size())};
  return std::string(reinterpret_cast<const char*>(words.data()), sizeof(words)) + header;
}

}  // namespace

bool LooksLikeProgram(const Path& file) {
  try {
    // The first block's tag and size, then its number 0 and the start of its parent's, -1.
    const std::string start = Reader(file).Bytes(10);
    return start[0] == '\x0a' && start.find(std::string("\x08\x00\x10\xff", 4)) != start.npos;
  } catch (const Error&) {
    return false;
  }
}

ProgramDesc ReadProgramFile(const Path& file) {
  return Reading("the Fluid program", file, [&] {
    Reader in(file);
    LODRT_REQUIRE(in.left() <= kMaxProgramBytes, "it has {} bytes, and the limit is {}.", in.left(),
                  kMaxProgramBytes);
    return Decode(in.Bytes(in.left()));
  });
}

void WriteProgramFile(const Path& file, const ProgramDesc& program) {
  ReplaceFile(file, {Encode(program)});
}

Path ParameterFile(const Path& folder, const std::string& name) {
  const Path relative(name);
  bool inside = relative.is_relative() && relative.has_filename() && name.find('\0') == name.npos;
  Path file = folder;
  bool is_link = false;
  for (auto part = relative.begin(); inside && part != relative.end(); ++part) {
    // The file itself may be a link, as in a download cache. A linked folder would let the name
    // choose among files elsewhere.
    inside = *part != ".." && !is_link;
    std::error_code absent;
    is_link = inside && std::filesystem::is_symlink(file /= *part, absent);
  }
  LODRT_REQUIRE(inside, "The name of the parameter {} leads outside the model's folder \"{}\".",
                Quote(name), Printable(folder.string()));
  return file;
}

StateDict ReadParameters(const Path& place, std::vector<VarDesc> vars, bool combined) {
  std::ranges::stable_sort(vars, {}, &VarDesc::name);
  const auto is_same = [](const VarDesc& a, const VarDesc& b) { return a.name == b.name; };
  vars.erase(std::unique(vars.begin(), vars.end(), is_same), vars.end());
  StateDict parameters;
  if (combined) {
    ReadRecords(place, vars, parameters);
  } else {
    for (const VarDesc& var : vars)
      ReadRecords(ParameterFile(place, var.name), {&var, 1}, parameters);
  }
  return parameters;
}

void WriteParameters(const Path& place, const StateDict& parameters, bool combined) {
  std::deque<std::string> starts;
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : parameters) {
    parts.emplace_back(starts.emplace_back(RecordStart(tensor)));
    parts.emplace_back(tensor.data<char>(), tensor.bytes());
    if (combined) continue;
    const Path file = ParameterFile(place, name);
    std::error_code left_to_the_write;
    std::filesystem::create_directories(file.parent_path(), left_to_the_write);
    ReplaceFile(file, std::exchange(parts, {}));
  }
  if (combined) ReplaceFile(place, parts);
}

}  // namespace lodrt::fluid
