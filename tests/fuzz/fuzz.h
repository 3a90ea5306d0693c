/* What the libFuzzer targets share: a real server, in a folder of its own, that starts no probe. */
#pragma once

#include "daemon/server/server.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The socket's path. Its runtime folder is emptied by fuzz_server_close(). */
const char *fuzz_socket(void);
/* Opens the folder, but recovers nothing yet. */
void fuzz_server_open(struct server *server);
/* Gives it two GPUs, one with two views, and a CPU, as a scan would. */
void fuzz_server_furnish(struct server *server);
void fuzz_server_close(struct server *server);
/* Aborts unless the text is one that text_clean() leaves alone, apart from line ends. */
void fuzz_check_clean(const char *text);
