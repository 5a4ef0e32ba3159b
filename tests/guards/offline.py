"""Runs a script with the network shut off. Each try is printed, since a library may swallow the error."""

import runpy
import sys

REACHING_OUT = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}


def forbid(event, arguments):
    if event in REACHING_OUT and arguments[0] != "127.0.0.1":
        print(f"network call: {event} {arguments}", flush=True)
        raise OSError("the network is shut off")


sys.addaudithook(forbid)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
