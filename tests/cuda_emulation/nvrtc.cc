// NVRTC, and the runtime's calls that load and start what it made. The host compiler builds the
// program as a shared library, whose bytes stand for the machine code.

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace fs = std::filesystem;
using lodrt::emulation::Require;

struct EmulatedProgram {
  std::map<std::string, std::string> files;
  std::string log = {};
  std::string code = {};  // An Image, and then the library.
};

struct EmulatedKernel {
  size_t argument_bytes;
};

namespace {

// As in nvrtc_built_ins.h.
struct KernelEntry {
  size_t argument_bytes;
  void (*run)(const void* arguments);
};

struct Image {
  size_t library_bytes;
  const EmulatedKernel* kernel;  // Once it is loaded.
};

class TemporaryFolder {
 public:
  TemporaryFolder() { Require(mkdtemp(name_.data()) != nullptr, "no temporary folder"); }
  ~TemporaryFolder() { fs::remove_all(name_); }

  std::string Path(const std::string& name) const { return name_ + "/" + name; }

  void Write(const std::string& name, std::string_view text) const {
    fs::create_directories(fs::path(Path(name)).parent_path());
    std::ofstream(Path(name)) << text;
  }

  std::string Read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(Path(name)).rdbuf()).str();
  }

 private:
  std::string name_ = fs::temp_directory_path() / "lodrt-nvrtc-XXXXXX";
};

const KernelEntry& Open(const Image* image) {
  const TemporaryFolder folder;
  folder.Write("kernel.so", {reinterpret_cast<const char*>(image + 1), image->library_bytes});
  void* library = dlopen(folder.Path("kernel.so").c_str(), RTLD_NOW);
  Require(library != nullptr, "a compiled kernel cannot be loaded");
  return *static_cast<const KernelEntry*>(dlsym(library, "entry"));
}

// In the GPU's process.
std::map<const EmulatedKernel*, KernelEntry> loaded;

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult status) {
  return status == NVRTC_SUCCESS ? "NVRTC_SUCCESS" : "NVRTC_ERROR_COMPILATION";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int num_headers, const char* const* headers,
                               const char* const* header_names) {
  const char* entry = "extern \"C\" const KernelEntry entry = EntryOf<Run>(Run);\n";
  *program = new EmulatedProgram{{{"kernel.cc", std::string(source) + entry}}};
  for (int i = 0; i < num_headers; ++i) (*program)->files[header_names[i]] = headers[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

// A misaligned vector load is a fault on a GPU, so it is one here.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*num_options*/,
                                const char* const* /*options*/) {
  const TemporaryFolder folder;
  for (const auto& [name, text] : program->files) folder.Write(name, text);
  Dl_info self{};
  dladdr(&lodrt_emulation_counters, &self);
  const std::string command = fmt::format(
      "cd '{}' && '{}' -std=c++20 -shared -fPIC -nostdinc -I. -include '{}' -ffp-contract=off "
      "-fsanitize=alignment -fsanitize-undefined-trap-on-error kernel.cc -o kernel.so "
      "-nodefaultlibs '{}' 2>log",
      folder.Path(""), LODRT_COMPILER, LODRT_BUILT_INS, fs::absolute(self.dli_fname).string());
  const int status = std::system(command.c_str());
  program->log = folder.Read("log");
  const std::string library = folder.Read("kernel.so");
  const Image image{library.size(), nullptr};
  program->code = std::string(reinterpret_cast<const char*>(&image), sizeof(image)) + library;
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->code.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  program->code.copy(code, program->code.size());
  return NVRTC_SUCCESS;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, void* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*num_jit_options*/,
                                void* /*options*/, void** /*values*/, unsigned /*num_options*/) {
  const auto* given = static_cast<const Image*>(code);
  *library = new EmulatedKernel{Open(given).argument_bytes};
  std::string copy(static_cast<const char*>(code), sizeof(Image) + given->library_bytes);
  reinterpret_cast<Image*>(copy.data())->kernel = *library;
  const auto load = [](const void* bytes) {
    const auto* image = static_cast<const Image*>(bytes);
    loaded[image->kernel] = Open(image);
  };
  lodrt::emulation::SendBytes(load, copy.data(), copy.size());
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = library;
  return std::strcmp(name, "Run") == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments) {
  const auto* handle = static_cast<const EmulatedKernel*>(kernel);
  const cudaError_t status = CheckLaunch(*config, handle->argument_bytes);
  if (status != cudaSuccess) return status;
  const bool cooperative = config->numAttrs == 1 &&
                           config->attrs->id == cudaLaunchAttributeCooperative &&
                           config->attrs->val.cooperative != 0;
  if (cooperative && config->gridDim.x > lodrt::emulation::kMultiprocessors)
    return cudaErrorCooperativeLaunchTooLarge;

  std::array<int64_t, 512> bytes{};
  std::memcpy(bytes.data(), arguments[0], handle->argument_bytes);
  lodrt::emulation::Queue([=, config = *config] {
    const auto run = loaded.at(handle).run;
    (cooperative ? lodrt::emulation::RunCooperativeGrid : lodrt::emulation::RunGrid)(
        config.gridDim, config.blockDim, config.dynamicSmemBytes, [&] { run(bytes.data()); });
  });
  return cudaSuccess;
}
