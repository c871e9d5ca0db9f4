// With NPUEMU_GLANCE set, a launch is only a glance at a kernel: it ends where the kernel would start on its data.
// That takes a millisecond whatever the inputs' sizes, and still checks how the kernel lays out its buffers.
#pragma once

namespace npuemu {

bool isGlance();

// Does not return if this launch is a glance.
void endGlance();

} // namespace npuemu
