#pragma once

#include <functional>
#include <set>

#include "fluid/description.h"

// Which variables the operators of a program read and write. Its blocks have passed CheckBlocks.
namespace lodrt::fluid {

using NameSet = std::set<std::string, std::less<>>;
using OpList = std::vector<const OpDesc*>;

// Visits `op`, and then the operators in its blocks, in the order in which they first run.
void Walk(const ProgramDesc& program, const OpDesc& op,
          const std::function<void(const OpDesc&)>& visit);

// What an operator itself reads and writes. The lists that one with a block keeps of that block's
// variables bind nothing, and are left out.
Names Reads(const OpDesc& op);
Names Writes(const OpDesc& op);

// What the blocks of `op` write.
NameSet WrittenWithin(const ProgramDesc& program, const OpDesc& op);

// The operators of the first block that `fetches` need, without `feed` and `fetch`.
OpList Needed(const ProgramDesc& program, const Names& fetches);

// The variables that `ops` and then `fetches` read before anything has written them.
Names ReadFirst(const ProgramDesc& program, const OpList& ops, const Names& fetches);

}  // namespace lodrt::fluid
