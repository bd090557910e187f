#include <nanobind/stl/string.h>

#include "framework/debug/profile.h"
#include "python/src/bindings.h"

namespace lodrt::python {
namespace {

struct ProfileHandle {
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();
};

nb::list Rows(const ProfileHandle& self) {
  nb::list rows;
  for (const Profile::Row& row : self.profile->Rows())
    rows.append(nb::make_tuple(row.type, row.place, row.lines, row.calls, row.seconds));
  return rows;
}

}  // namespace

void BindProfiles(nb::module_& module) {
  nb::class_<ProfileHandle>(module, "Profile")
      .def(nb::init<>())
      .def("start", [](const ProfileHandle& self) { Profile::Start(self.profile); })
      .def("stop", [](const ProfileHandle& self) { Profile::Stop(self.profile); })
      .def("rows", Rows)
      .def("table", [](const ProfileHandle& self) { return self.profile->Table(); });
}

}  // namespace lodrt::python
