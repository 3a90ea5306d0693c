/*
 * The record reader. The input is frames: the inventory's record, and then those of leases. They
 * are given a right checksum, which no fuzzer would find; whatever follows them is stored as it is.
 */
#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/system.h"
#include "common/text.h"
#include "daemon/server/listings.h"
#include "daemon/server/recovery.h"
#include "daemon/server/seal.h"
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

enum {
    FILES_MAX = 8
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server server;
    fuzz_server_open(&server);
    int holders[FILES_MAX], count = 0;
    for (size_t length; size && count < FILES_MAX; count++) {
        AUTO_STRBUF struct strbuf file = {0};
        size_t header = frame_peek(data, size, size, &length) > 0 ? FRAME_HEADER : 0;
        length = header ? length : size;
        if (header) {
            strbuf_add(&file, "CLD%c", SEAL_VERSION);
            strbuf_append(&file, &(uint32_t){htole32((uint32_t)length)}, 4);
            strbuf_append(&file,
                          &(uint64_t){htole64(hash_bytes(HASH_START, data + header, length))}, 8);
        }
        strbuf_append(&file, data + header, length);
        data += header + length;
        size -= header + length;

        AUTO_FREE char *name = count ? xformat("leases/%d.lease", count) : xstrdup("inventory");
        AUTO_FREE char *fifo = xformat("leases/%d.fifo", count);
        file_replace(server.runtime.dir, name, file.data, file.length, false);
        if (count)
            mkfifoat(server.runtime.dir, fifo, 0600);
        holders[count] = count % 4 ? openat(server.runtime.dir, fifo, O_RDWR) : -1;
    }

    AUTO_STRBUF struct strbuf why = {0};
    recovery_run(&server, &why);
    server_settle(&server);
    fuzz_server_furnish(&server);
    struct call call = {.server = &server};
    call_list_leases(&call);
    device_list_describe(&call.arena, &server, NULL);
    arena_clear(&call.arena);

    while (count)
        closep(&holders[--count]);
    event_base_loop(server.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    server_settle(&server);
    fuzz_server_close(&server);
    return 0;
}
