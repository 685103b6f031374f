// Makes a draft as small as it can be while it still shows a finding.

#pragma once

#include "draft.h"

// Whether a case still shows it. A change may well leave a case malformed or undefined, and so no
// change needs to be careful.
typedef bool StillFails(void *user, const char *text);

void shrink_draft(Draft *draft, StillFails *still_fails, void *user);
