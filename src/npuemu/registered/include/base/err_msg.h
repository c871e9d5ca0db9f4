// CANN keeps these messages for aclGetRecentErrMsg. Ops log the same text, which the emulator prints.
#pragma once

#include "securec.h"

enum { OP = 63 }; // the module that ops log under

#define REG_FORMAT_ERROR_MSG(...)
#define REPORT_INNER_ERR_MSG(...) ((void)0)
#define REPORT_PREDEFINED_ERR_MSG(...) ((void)0)
