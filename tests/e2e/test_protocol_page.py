"""A client written from docs/protocol.md and the installed cldev.proto, and from nothing else."""

import importlib.util
import os
import re
import shutil
import socket
import struct
import subprocess

import pytest

from harness import PATIENCE, SOURCE
from models import cards, uuid_of

pytest.importorskip("google.protobuf")
pytestmark = pytest.mark.skipif(not shutil.which("protoc"), reason="no protoc")


@pytest.fixture(scope="module")
def proto(install, tmp_path_factory):
    out, share = tmp_path_factory.mktemp("proto"), install.path("pkgdatadir")
    subprocess.run(["protoc", f"-I{share}", f"--python_out={out}", "cldev.proto"], check=True)
    spec = importlib.util.spec_from_file_location("cldev_pb2", out / "cldev_pb2.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Client:
    def __init__(self, proto, path):
        self.proto, self.path = proto, path
        self.serial, self.lifelines, self.notices = 0, {}, []
        self.socket = None
        self.connect()

    def connect(self):
        if self.socket:
            self.socket.close()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(self.path))

    def read(self, size):
        data, descriptors = b"", []
        while len(data) < size:
            more, passed, _, _ = socket.recv_fds(self.socket, size - len(data), 1)
            assert more, "the daemon closed the connection"
            data, descriptors = data + more, descriptors + passed
        return data, descriptors

    def receive(self):
        header, descriptors = self.read(4)
        reply = self.proto.Reply.FromString(self.read(*struct.unpack(">I", header))[0])
        if reply.lifeline:
            (self.lifelines[reply.lease.id],) = descriptors
        return reply

    def call(self, **body):
        self.serial += 1
        message = self.proto.Request(version=1, serial=self.serial, **body).SerializeToString()
        self.socket.sendall(struct.pack(">I", len(message)) + message)
        while (reply := self.receive()).serial != self.serial:
            self.notices.append(reply.lease)
        return reply

    def notice(self):
        return self.notices.pop(0) if self.notices else self.receive().lease

    def acquire(self, requirement, **more):
        return self.call(acquire={"want": {"requirements": [requirement]}, **more})

    def release(self, lease):
        reply = self.call(release={"id": lease.id, "holder": True})
        os.close(self.lifelines.pop(lease.id))
        return reply.WhichOneof("body")

    def close(self):
        self.socket.close()
        for lifeline in self.lifelines.values():
            os.close(lifeline)


def granted_views(lease):
    view = {}
    for granted in lease.granted:
        for item in granted.view.properties:
            kind = item.WhichOneof("value")
            view = {**view, item.name: getattr(item, kind) if kind else None}
        yield view


@pytest.fixture
def client(machine, proto):
    client = Client(proto, machine.add(cards(2)).start().socket)
    yield client
    client.close()


def test_it_leases_and_releases(machine, client):
    lease = client.acquire("gpu count=2", label="by the page").lease
    assert lease.state == lease.HELD
    assert [(view["device"], view["uuid"], view["platform"]) for view in granted_views(lease)] == [
        ("gpu0", uuid_of(1), "NVIDIA CUDA"),
        ("gpu1", uuid_of(2), "NVIDIA CUDA"),
    ]
    assert machine.leases()[lease.id]["label"] == "by the page"
    machine.ctl("run", "--no-wait", "true", status=75)
    assert client.release(lease) == "done"
    machine.ctl("run", "--no-wait", "true")


def test_it_is_refused_in_words(client):
    error = client.acquire("memory>1T").error
    assert error.code == error.NEVER and "gpu0" in error.message


def test_it_waits_through_a_restart_and_gets_its_grant_as_a_notice(machine, client):
    holder = machine.job("--gpus", "2").granted()
    waiting = client.acquire("gpu", environment=True).lease
    assert (waiting.state, waiting.place) == (waiting.WAITING, 1)
    machine.restart()
    client.connect()
    assert client.call(attach={"id": waiting.id, "role": "RESUME"}).lease.state == waiting.WAITING
    holder.finish()
    lease = client.notice()
    assert (lease.id, lease.state) == (waiting.id, lease.HELD)
    assert f"GPU-{uuid_of(1)}" in [variable.value for variable in lease.environment]
    assert client.release(lease) == "done"


def test_a_lease_outlasts_its_connection_and_is_released_without_a_daemon(machine, client):
    lease = client.acquire("gpu").lease
    client.connect()
    assert [held.id for held in client.call(list_leases={}).leases.leases] == [lease.id]
    machine.stop()
    assert os.write(client.lifelines[lease.id], b"cldev: release\n") == 15
    assert machine.start().leases() == {}


def test_the_example_frame_gets_a_lease(client):
    example = re.search(r"```hex\n(.*)", (SOURCE / "docs/protocol.md").read_text())[1]
    client.socket.sendall(bytes.fromhex(example))
    reply = client.receive()
    assert (reply.serial, reply.lease.state, reply.lifeline) == (1, reply.lease.HELD, True)
