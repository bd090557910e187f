#include "platform/back_end.h"

#include <dlfcn.h>

#include "platform/error.h"

namespace lodrt {

void* LoadBackEnd(std::string_view name, const char* file, const char* symbol,
                  std::string_view mend) {
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);  // The core's run path finds it.
  void* found = library == nullptr ? nullptr : dlsym(library, symbol);
  if (found == nullptr)
    Fail(ErrorKind::kRuntime, "The {} back end cannot be loaded ({}). {}", name, dlerror(), mend);
  return found;
}

}  // namespace lodrt
