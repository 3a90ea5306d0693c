/* The frame decoder and dispatch: the input is a client's byte stream, sent on two connections. */
#include <sys/socket.h>

#include "common/system.h"
#include "daemon/server/recovery.h"
#include "tests/fuzz/fuzz.h"

static void server_spin(struct server *server, int client)
{
    char replies[1 << 16];
    do {
        event_base_loop(server->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        peers_serve(server);
        server_settle(server);
    } while (recv(client, replies, sizeof(replies), MSG_DONTWAIT) > 0 || peers_have_work(server));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server server;
    AUTO_STRBUF struct strbuf why = {0};
    fuzz_server_open(&server);
    recovery_run(&server, &why);
    fuzz_server_furnish(&server);
    /* Ids that the fuzzer can guess, and no scan, which would find no drivers. */
    server.ids = (struct lease_ids){1, UINT64_MAX};
    server.scan.started = 1;

    int clients[2];
    for (size_t i = 0; i < COUNT(clients); i++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
            abort();
        clients[i] = ends[0];
        send(clients[i], data, size, MSG_NOSIGNAL);
        peer_open(&server, ends[1]);
        server_spin(&server, clients[i]);
    }
    for (size_t i = 0; i < COUNT(clients); i++) {
        close(clients[i]);
        server_spin(&server, -1);
    }
    fuzz_server_close(&server);
    return 0;
}
