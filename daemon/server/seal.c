#include "daemon/server/seal.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "common/alloc.h"
#include "common/system.h"
#include "common/text.h"

enum {
    SEALED_MAX = 1 << 28
};

struct header {
    char magic[3];
    uint8_t version;
    uint32_t size;
    uint64_t checksum;
};
_Static_assert(sizeof(struct header) == SEAL_HEADER, "the header has no padding");

void seal_append(struct strbuf *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    char *room = must(strbuf_reserve(out, SEAL_HEADER + size));
    protobuf_c_message_pack(message, (uint8_t *)room + SEAL_HEADER);
    struct header header = {{'C', 'L', 'D'},
                            SEAL_VERSION,
                            htole32((uint32_t)size),
                            htole64(hash_bytes(HASH_START, room + SEAL_HEADER, size))};
    memcpy(room, &header, SEAL_HEADER);
    strbuf_commit(out, SEAL_HEADER + size);
}

void *seal_open(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                size_t size, size_t *used)
{
    struct header header;
    if (size < SEAL_HEADER)
        return NULL;
    memcpy(&header, data, SEAL_HEADER);
    const char *message = (const char *)data + SEAL_HEADER;
    size_t length = le32toh(header.size);
    if (memcmp(header.magic, "CLD", 3) != 0 || header.version != SEAL_VERSION ||
        length > size - SEAL_HEADER ||
        le64toh(header.checksum) != hash_bytes(HASH_START, message, length))
        return NULL;
    *used = SEAL_HEADER + length;
    return arena_unpack(arena, type, message, length);
}

int seal_write(int dir, const char *name, const ProtobufCMessage *message, bool durable)
{
    AUTO_STRBUF struct strbuf sealed = {0};
    seal_append(&sealed, message);
    return file_replace(dir, name, sealed.data, sealed.length, durable);
}

int seal_read(int dir, const char *name, struct arena *arena,
              const ProtobufCMessageDescriptor *type, void *message)
{
    AUTO_FREE char *data = NULL;
    size_t size;
    int r = file_read(dir, name, SEALED_MAX, &data, &size);
    if (r < 0)
        return r;
    *(void **)message = seal_open(arena, type, data, size, &size);
    return *(void **)message ? 0 : -EBADMSG;
}
