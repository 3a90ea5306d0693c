#pragma once

#include "common/strbuf.h"
#include "proto/cldev.pb-c.h"

/* "gpu0,gpu1", with the share if it is one. */
void lease_format_devices(const Cldev__Lease *lease, struct strbuf *out);
/* What is special about a held lease, but for lingering. */
void lease_format_notes(const Cldev__Lease *lease, struct strbuf *out);
