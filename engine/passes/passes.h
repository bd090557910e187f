#pragma once

#include "framework/ir/program.h"

// Every pass. The file that defines one explains it, and engine/pipeline.cc says when it runs. No
// pass calls another, or asks for the device or the flags.
namespace lodrt {

struct NarrowWeights;

// With `optimizing`, equal operators also become one.
void Expand(Graph& graph, bool optimizing);

void KeepMasks(Graph& graph);
void RecomputeSaved(Graph& graph);
void SkipBroadcasts(Graph& graph);
void OrderAxes(Graph& graph);
void DuplicateLoops(Graph& graph);
void SplitFp8Casts(Graph& graph);
void MultiplyFp8Codes(Graph& graph);
void MergeSums(Graph& graph);
void SplitProducts(Graph& graph);
void RegroupSums(Graph& graph);
void RegroupSumsIntoAddends(Graph& graph);
void MergeSiblings(Graph& graph);
void TabulateProducts(Graph& graph);
void FoldScales(Graph& graph);

void PackProducts(Graph& graph);
void ShareProductsById(Graph& graph);
void PackConvolutions(Graph& graph);
void NarrowOperands(Graph& graph, const NarrowWeights& narrow);

void HoistAndSink(Graph& graph);
void Replay(Graph& graph);
void FuseSequences(Graph& graph);
void FuseRowsForCpu(Graph& graph);
void FuseRowsForGpu(Graph& graph);
void FuseEpilogues(Graph& graph);
void Tape(Graph& graph);

}  // namespace lodrt
