#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <new>
#include <stdexcept>

#include "engine/pipeline.h"
#include "platform/cpu_features.h"
#include "platform/error.h"
#include "platform/flags.h"
#include "python/src/bindings.h"
#include "python/src/process.h"

namespace lodrt::python {
namespace {

// The classes of python/lodrt/_errors.py.
const char* ClassName(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue:
      return "InvalidValueError";
    case ErrorKind::kType:
      return "WrongTypeError";
    case ErrorKind::kKey:
      return "MissingKeyError";
    case ErrorKind::kIndex:
      return "OutOfRangeError";
    case ErrorKind::kFile:
      return "FileError";
    case ErrorKind::kMemory:
      return "OutOfMemoryError";
    case ErrorKind::kRuntime:
      break;
  }
  return "UsageError";
}

void Raise(nb::handle errors, ErrorKind kind, const char* message) {
  // A message may quote a path or a damaged file, whose bytes need not be UTF-8.
  const auto size = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message, size, "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(nb::getattr(errors, ClassName(kind)).ptr(), text.ptr());
}

void Translate(const std::exception_ptr& thrown, void* errors_module) {
  const nb::handle errors(static_cast<PyObject*>(errors_module));
  const char* const no_memory = "Out of memory: the system refused a request for more.";
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    Raise(errors, error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    Raise(errors, ErrorKind::kMemory, no_memory);
  } catch (const std::length_error&) {
    Raise(errors, ErrorKind::kMemory, no_memory);
  }
}

void BindFlags(nb::module_& module) {
  module.def("get_flag", [](const std::string& name) { return GetFlag(name).value; });
  module.def("flag_names", [] {
    nb::list names;
    for (const FlagInfo& flag : ListFlags()) names.append(flag.name);
    return names;
  });
  module.def("simd_targets", [] {
    nb::list names;
    for (const SimdTarget& target : SimdTargets()) names.append(target.name);
    return names;
  });
  module.def("set_flags", SetFlags);
  module.def("set_flags_from_environment", SetFlagsFromEnvironment);

  // For tests.
  module.def("verify_passes", VerifyPasses);
  module.def("disable_passes", DisablePasses);
}

}  // namespace
}  // namespace lodrt::python

NB_MODULE(_core, module) {
  namespace python = lodrt::python;
  // A tensor that is still alive at exit, on a daemon thread say, is no fault of the user's.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(
      python::Translate, nanobind::module_::import_("lodrt._errors").release().ptr());
  module.attr("VERSION") = LODRT_VERSION;
  python::WatchProcess();
  python::BindFlags(module);
  python::BindTensors(module);
  python::BindPrograms(module);
  python::BindBlocks(module);
  python::BindExecutors(module);
  python::BindFunctions(module);
  python::BindCheckpoints(module);
  python::BindTraining(module);
  python::BindProfiles(module);
  python::BindFluid(module);
  python::BindRanks(module);
}
