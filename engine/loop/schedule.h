#pragma once

#include <span>
#include <vector>

#include "framework/tensor/rank_table.h"

namespace lodrt {

// Sequences that are neighbours in a rank table, and so are longest first.
using RankRange = std::span<const RankTable::Item>;

int64_t CountRows(RankRange sequences);

// Cuts a table into at most `parts` ranges that take about equally long. Neighbours stay together,
// as sequences of similar length keep the steps full.
std::vector<RankRange> ShareOut(const RankTable& table, int parts);

// Walks the steps of some sequences, a chunk of steps at a time. A chunk's rows are in step order,
// and within a step in rank order. In reverse, step t takes entry t from the end of each sequence,
// so the live sequences are a shrinking prefix in both directions.
class Schedule {
 public:
  // `max_rows` is at least the number of sequences that will have a step together.
  Schedule(const RankTable& table, bool reverse, int64_t max_rows);

  // With `backwards`, it gives the same chunks, from the last to the first.
  void Start(RankRange sequences, bool backwards = false);

  // Moves to the next chunk. Returns false after the last.
  bool NextChunk();

  // The rows of these sequences in the chunks of earlier steps.
  int64_t rows_before() const { return rows_before_; }

  // The live sequences at each step of the chunk.
  std::span<const int64_t> batch_sizes() const { return batch_sizes_; }

  // The sequences that go on after the chunk's last step.
  int64_t continuing() const { return std::ssize(live_); }

  // Whether the chunk's entries follow each other, as those of one forward sequence do, and those
  // of streams that each bring one frame.
  bool is_contiguous() const { return is_contiguous_; }

  // For each row of the chunk, its entry in the step inputs, and its sequence.
  std::span<const int64_t> entries() const { return entries_; }
  std::span<const int64_t> sequences() const { return sequences_; }

  // For each row after the chunk's first step, the row of its sequence one step earlier.
  std::span<const int64_t> previous_rows() const { return previous_rows_; }

  // For each sequence of the chunk's first step, its last row in the chunk.
  std::span<const int64_t> last_rows() const { return last_rows_; }

 private:
  struct ChunkStart {
    RankRange live;
    int64_t step;
    int64_t rows_before;
  };

  bool FillChunk();
  void AddSteps(int64_t steps);

  const Offsets& offsets_;
  const bool reverse_;
  const int64_t max_rows_;
  RankRange live_;
  int64_t step_ = 0;
  int64_t rows_before_ = 0;
  bool backwards_ = false;
  bool is_contiguous_ = false;
  std::vector<ChunkStart> chunks_left_;  // When it goes backwards.
  std::vector<int64_t> batch_sizes_;
  std::vector<int64_t> entries_;
  std::vector<int64_t> sequences_;
  std::vector<int64_t> previous_rows_;
  std::vector<int64_t> last_rows_;
};

}  // namespace lodrt
