"""The protocol at its rawest, for clients that do not behave."""

import importlib
import socket
import struct
import subprocess
import sys
from functools import cache

from harness import PATIENCE, SOURCE


@cache
def messages(folder):
    subprocess.run(
        ["protoc", f"-I{SOURCE}/proto", f"--python_out={folder}", "cldev.proto"], check=True
    )
    sys.path.insert(0, str(folder))
    return importlib.import_module("cldev_pb2")


def frame(payload):
    return struct.pack(">I", len(payload)) + payload


class Raw:
    def __init__(self, machine, connected=None):
        self.pb = messages(machine.install.tools)
        self.socket = connected or socket.socket(socket.AF_UNIX)
        if not connected:
            self.socket.connect(str(machine.socket))
        self.socket.settimeout(PATIENCE)
        self.lifelines = []

    def encode(self, version=1, serial=1, **body):
        return frame(self.pb.Request(version=version, serial=serial, **body).SerializeToString())

    def send(self, **body):
        self.socket.sendall(self.encode(**body))

    def read(self, size):
        data = b""
        while len(data) < size:
            chunk, descriptors, _, _ = socket.recv_fds(self.socket, size - len(data), 1)
            self.lifelines += [open(fd, "wb", buffering=0) for fd in descriptors]
            if not chunk:
                raise EOFError
            data += chunk
        return data

    def receive(self):
        return self.pb.Reply.FromString(self.read(struct.unpack(">I", self.read(4))[0]))

    def call(self, **body):
        self.send(**body)
        return self.receive()

    def refusal(self, reply):
        return self.pb.Error.Code.Name(reply.error.code), reply.error.message

    def is_closed(self):
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True
