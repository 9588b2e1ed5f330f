// Counts what the program has not released.

#ifndef CLGUARD_LAYER_OBJECTS_CENSUS_H_
#define CLGUARD_LAYER_OBJECTS_CENSUS_H_

#include <vector>

#include "layer/report/json_report.h"

namespace clguard::objects {

// One entry per type, root devices aside.
std::vector<report::Summary::Objects> Census();

// One finding per type and place of creation.
void ReportLeaks();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_CENSUS_H_
