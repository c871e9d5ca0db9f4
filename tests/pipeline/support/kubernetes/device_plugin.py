"""Stands in for Huawei's device plugin: it offers four chips, and names a pod's in ASCEND_VISIBLE_DEVICES."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

FOLDER = "/var/lib/kubelet/device-plugins"
# Ports go by a chip's number, and the nodes share one network. So each node, the argument, has numbers of its own.
CHIPS = range(4 * int(sys.argv[1]) - 4, 4 * int(sys.argv[1]))


def field(number, data):
    """Encode a protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(data)]) + data


def values(message):
    while message:
        yield message[2 : 2 + message[1]]
        message = message[2 + message[1] :]


def list_and_watch(request, context):
    yield b"".join(field(1, field(1, b"%d" % chip) + field(2, b"Healthy")) for chip in CHIPS)
    threading.Event().wait()


def allocate(request, context):
    chips = (b",".join(sorted(values(container))) for container in values(request))
    return b"".join(field(1, field(1, field(1, b"ASCEND_VISIBLE_DEVICES") + field(2, each))) for each in chips)


if __name__ == "__main__":
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix://{FOLDER}/ascend.sock")
    server.start()
    register = grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock").unary_unary("/v1beta1.Registration/Register")
    register(field(1, b"v1beta1") + field(2, b"ascend.sock") + field(3, b"huawei.com/Ascend910"), wait_for_ready=True)
    server.wait_for_termination()
