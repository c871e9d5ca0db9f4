// Integer division by zero, which gives a card's kernel a meaningless result and does not stop it.
#pragma once

#include <cstdint>

#include <ucontext.h>

namespace npuemu {

// Goes on past the division that a SIGFPE points at, if it can. At a launch's first, the process forks a twin, which
// goes on with other results. If both end with the same memory, no result was used.
bool skipDivision(ucontext_t& context);

// Ends the twin, and fails the launch if it fared otherwise. `failed` says that this launch was cut short.
void compareWithTwin(bool failed);

} // namespace npuemu
