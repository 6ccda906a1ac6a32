"""`python on_loopback.py MODULE ARGS` is `python -m MODULE ARGS`, with gRPC servers on loopback.

Beam's Python servers listen on every interface, and have no option to change that.
"""

import runpy
import sys

from grpc._server import _Server

listen = _Server.add_insecure_port
_Server.add_insecure_port = lambda self, address: listen(self, address.replace("[::]", "localhost"))
del sys.argv[0], sys.path[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
