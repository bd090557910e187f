#pragma once

#include <filesystem>

#include "fluid/description.h"
#include "framework/runtime/state_store.h"

// Fluid's program and parameter files. Every error names the file.
namespace lodrt::fluid {

using Path = std::filesystem::path;

// Whether `file` starts as a program does.
bool LooksLikeProgram(const Path& file);

ProgramDesc ReadProgramFile(const Path& file);
void WriteProgramFile(const Path& file, const ProgramDesc& program);

// The file of its own that a parameter has. Throws if the name would lead out of the folder.
Path ParameterFile(const Path& folder, const std::string& name);

// `place` is the folder of the separate files or, if `combined`, the one file that holds exactly
// these parameters. No memory is taken for a tensor before its file is known to hold it.
StateDict ReadParameters(const Path& place, std::vector<VarDesc> vars, bool combined);
void WriteParameters(const Path& place, const StateDict& parameters, bool combined);

}  // namespace lodrt::fluid
