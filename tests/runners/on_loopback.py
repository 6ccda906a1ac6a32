"""`python on_loopback.py HOST MODULE ARGS` is `python -m MODULE ARGS`, with gRPC servers on HOST.

Beam's Python servers listen on every interface, and have no option to change that.
"""

import runpy
import sys

from grpc._server import _Server

_, host, *sys.argv = sys.argv
del sys.path[0]
listen = _Server.add_insecure_port
_Server.add_insecure_port = lambda self, address: listen(self, address.replace("[::]", host))
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
