/* What the fake driver opens at a first launch. Like a kernel of PoCL's, it
 * needs a library of the driver's. */

#include "tests/process/host.h"

void FakeRuntimeWriteAtExit(void);

EXPORT void FakeCompilerUse(void) { FakeRuntimeWriteAtExit(); }
