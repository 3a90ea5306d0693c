/* Takes over the leases that an earlier daemon left. */
#pragma once

#include "common/strbuf.h"

struct server;

/* Fails only where going on could grant a device twice. */
int recovery_run(struct server *server, struct strbuf *why);
/* Writes every record again, into a runtime folder that was removed and made anew. */
void recovery_rewrite(struct server *server);
