#include "tests/fake_driver/settings.h"

namespace fakecl {

#ifdef FAKECL_SECOND_VENDOR
const Vendor kVendor = {"Second fake", "FAKE2", ".second"};
#else
const Vendor kVendor = {"Fake", "FAKE", ""};
#endif

}  // namespace fakecl
