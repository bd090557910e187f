#include "engine/row_program/cuda/row_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "engine/row_program/nest.h"
#include "operators/primitives/cuda/launchers.h"

namespace lodrt::cuda {
namespace {

// Past this, compiling takes seconds, and the pieces no longer fit in registers.
constexpr int64_t kMaxPieces = 768;

// A team grows until it holds the widest value in this many pieces, or is a whole block.
constexpr int64_t kPiecesPerValue = 16;

// So many loads start before all arithmetic, and so wait for memory together.
constexpr size_t kEarlyLoads = 64;

const char* FunctionOf(Opcode opcode) {
  switch (opcode) {
#define LODRT_CASE(name, inputs, accepts, formula) \
  case Opcode::k_##name:                           \
    return "k_" #name;
    LODRT_ELEMENTWISE_FUNCTIONS(LODRT_CASE)
#undef LODRT_CASE
    case Opcode::kSum:
      return "k_add";
    case Opcode::kMax:
      return "k_maximum";
    case Opcode::kCopy:
      break;
  }
  return "";
}

// Adds the lines of a nest as instructions of one axis. Returns false if there are too many, or if
// the lanes could not take neighbouring elements.
bool AddLines(std::vector<Instruction>& lines, const Instruction& nest) {
  if (std::ssize(lines) + Volume(nest) / LineWidth(nest) > kMaxPieces ||
      (Reduces(nest) && nest.reduced_axis != nest.rank - 1) ||
      std::ranges::any_of(OperandsOf(nest),
                          [&](const Operand* operand) { return LineStep(nest, *operand) > 1; })) {
    return false;
  }
  if (nest.rank == 1) lines.push_back(nest);
  for (int64_t i = 0; nest.rank > 1 && i < nest.sizes[0]; ++i) AddLines(lines, InnerNest(nest, i));
  return true;
}

// As many as the narrowest vector has elements. The gates of a cell then line up, lane by lane.
int64_t ChooseLanes(const std::vector<Instruction>& lines) {
  const int64_t widest = LineWidth(std::ranges::max(lines, {}, LineWidth));
  int64_t narrowest = widest;
  for (const Instruction& next : lines) {
    if (LineWidth(next) > 1) narrowest = std::min(narrowest, LineWidth(next));
  }
  const int64_t wanted = std::max(narrowest, Parts(widest, kPiecesPerValue));
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(wanted, kBlockSize)));
}

class Writer {
 public:
  Writer(const RowProgram& program, const std::vector<Instruction>& lines, int64_t lanes)
      : program_(program), lanes_(lanes) {
    for (const Instruction& next : lines) Add(next);
  }

  RowSource Finish(std::string_view name) const {
    std::string body = early_loads_;
    bool stored = false;  // Since the last barrier, and likewise for `loaded`.
    bool loaded = false;
    const auto wait_if = [&](bool needed) {
      if (!needed) return;
      body += "__syncthreads();\n";
      stored = loaded = false;
    };
    for (const Statement& statement : statements_) {
      wait_if(statement.reads_shared && stored);
      body += statement.text;
      loaded |= statement.reads_shared;
      for (size_t i = statement.first_piece; i < statement.end_piece; ++i) {
        if (!pieces_[i].is_shared) continue;
        wait_if(loaded);  // Scratch is reused, so this may overwrite what another lane still reads.
        body += fmt::format("if (lane < {}) shared[{} + lane] = v{};\n", pieces_[i].size,
                            shared_starts_.at(pieces_[i].row) + pieces_[i].offset, i);
        stored = true;
      }
    }
    const std::string text = fmt::format(
        "struct {} {{\n"
        "static constexpr int kLanes = {}, kSharedFloats = {}, kOperands = {};\n"
        "static __device__ __forceinline__ void Run(\n"
        "    float* const* p, int64_t row, int lane, bool writes, float* shared) {{\n{}}}\n}};\n",
        name, lanes_, shared_floats_, operands_, body);
    return {text, kBlockSize / lanes_, kBlockSize / lanes_ * shared_floats_};
  }

 private:
  static constexpr int kScratchRow = -1;

  // Neighbouring elements of the scratch or of an output, from lane 0 on.
  struct Piece {
    int row;
    int64_t offset, size;
    bool in_all_lanes;  // Whether it is one element that every lane knows.
    bool is_shared = false;
  };

  // The text of one instruction, which defines some pieces.
  struct Statement {
    size_t first_piece, end_piece = 0;
    std::string text = {};
    bool reads_shared = false;
  };

  // kScratchRow, or the operand's place among the inputs and outputs.
  int RowOf(const Operand& operand) {
    if (operand.space == Space::kScratch) return kScratchRow;
    const int row = operand.index + (operand.space == Space::kOutput ? program_.num_inputs : 0);
    operands_ = std::max(operands_, row + 1);
    return row;
  }

  void Add(const Instruction& next) {
    statements_.push_back({pieces_.size()});
    const char* function = FunctionOf(next.opcode);
    const char* identity = next.opcode == Opcode::kSum ? "0.0f" : "__int_as_float(0xFF800000)";
    const int64_t width = LineWidth(next);
    std::string total = identity;
    for (int64_t first = 0; first < width; first += lanes_) {
      const int64_t size = std::min(lanes_, width - first);
      const auto read = [&](const Operand& operand) {
        const bool repeats = LineStep(next, operand) == 0 || width == 1;
        return repeats ? Read(operand, 0, 1, true) : Read(operand, first, size, false);
      };
      const std::string a = read(next.a);
      if (Reduces(next)) {
        const std::string term =
            next.multiplies ? fmt::format("k_mul({}, {})", a, read(next.b)) : a;
        total = fmt::format("{}({}, {})", function, total, IfInside(size, term, identity));
      } else {
        Define(next.out, first, size, width == 1,
               next.opcode == Opcode::kCopy ? a
                                            : fmt::format("{}({}, {})", function, a, read(next.b)));
      }
    }
    if (Reduces(next)) {
      Define(next.out, 0, 1, true,
             fmt::format("Reduce<{}, {}>({}, shared + {})", lanes_, function, total,
                         TakeShared(lanes_ > kWarpSize ? lanes_ / kWarpSize : 0)));
    }
    statements_.back().end_piece = pieces_.size();
  }

  void Define(const Operand& out, int64_t first, int64_t size, bool in_all_lanes,
              const std::string& value) {
    const Piece piece{RowOf(out), out.offset + first, size, in_all_lanes || lanes_ == 1};
    std::string& text = statements_.back().text;
    text += fmt::format("const float v{} = {};\n", pieces_.size(), value);
    if (out.space == Space::kOutput) {
      text += fmt::format("if (writes && lane < {}) p[{}][row * {} + {} + lane] = v{};\n", size,
                          piece.row, out.row_stride, piece.offset, pieces_.size());
    }
    std::vector<size_t>& writers = writers_[piece.row];
    writers.resize(std::max<size_t>(writers.size(), piece.offset + size));
    std::fill_n(writers.begin() + piece.offset, size, pieces_.size());
    pieces_.push_back(piece);
  }

  // An expression for `size` elements of an operand from `first` on, or for one in all lanes.
  std::string Read(const Operand& in, int64_t first, int64_t size, bool in_all_lanes) {
    const int row = RowOf(in);
    const int64_t offset = in.offset + first;
    const auto element = [&](const std::string& start) {
      return in_all_lanes ? start + "]" : IfInside(size, start + " + lane]", "1.0f");
    };
    if (in.space == Space::kInput)
      return Load(element(fmt::format("p[{}][row * {} + {}", row, in.row_stride, offset)));

    const auto writers = std::span(writers_.at(row)).subspan(offset, size);
    const Piece& piece = pieces_[writers[0]];
    if (piece.offset == offset && std::ranges::count(writers, writers[0]) == size &&
        (piece.in_all_lanes || !in_all_lanes)) {
      return fmt::format("v{}", writers[0]);
    }
    for (const size_t writer : writers) pieces_[writer].is_shared = true;
    if (!shared_starts_.contains(row))
      shared_starts_[row] =
          TakeShared(row == kScratchRow ? program_.scratch_floats : in.row_stride);
    statements_.back().reads_shared = true;
    return element(fmt::format("shared[{}", shared_starts_[row] + offset));
  }

  std::string Load(const std::string& element) {
    const auto [load, is_new] = loads_.emplace(element, fmt::format("in{}", loads_.size()));
    if (is_new) {
      (loads_.size() <= kEarlyLoads ? early_loads_ : statements_.back().text) +=
          fmt::format("const float {} = {};\n", load->second, element);
    }
    return load->second;
  }

  std::string IfInside(int64_t size, const std::string& value, const char* otherwise) const {
    return size == lanes_ ? value : fmt::format("(lane < {} ? {} : {})", size, value, otherwise);
  }

  int64_t TakeShared(int64_t floats) { return (shared_floats_ += floats) - floats; }

  const RowProgram& program_;
  const int64_t lanes_;
  int operands_ = 0;
  int64_t shared_floats_ = 0;  // For a team.
  std::vector<Piece> pieces_;
  std::vector<Statement> statements_;
  std::map<int, std::vector<size_t>> writers_;  // By row: the last piece that wrote each element.
  std::map<int, int64_t> shared_starts_;        // Of the rows that have a copy in shared memory.
  std::map<std::string, std::string> loads_;    // From an element of an input to its variable.
  std::string early_loads_;
};

}  // namespace

std::optional<RowSource> WriteRowSource(const RowProgram& program, std::string_view name) {
  if (program.instructions.empty()) return std::nullopt;
  std::vector<Instruction> lines;
  for (const Instruction& nest : program.instructions) {
    if (!AddLines(lines, nest)) return std::nullopt;
  }
  const int64_t lanes = ChooseLanes(lines);
  int64_t pieces = 0;
  for (const Instruction& next : lines) pieces += Parts(LineWidth(next), lanes);
  if (pieces > kMaxPieces) return std::nullopt;
  RowSource source = Writer(program, lines, lanes).Finish(name);
  if (source.shared_floats > kMaxSharedFloats) return std::nullopt;
  return source;
}

}  // namespace lodrt::cuda
