#pragma once

// Stands in for the part of NVRTC that lodrt uses.

#include <cstddef>

enum nvrtcResult { NVRTC_SUCCESS, NVRTC_ERROR_COMPILATION };

using nvrtcProgram = struct EmulatedProgram*;

const char* nvrtcGetErrorString(nvrtcResult status);
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int num_headers, const char* const* headers,
                               const char* const* header_names);
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program);
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int num_options, const char* const* options);
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size);
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log);
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size);
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code);
