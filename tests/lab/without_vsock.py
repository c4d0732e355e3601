"""Runs a command that cannot open a vsock, which a network namespace may not confine."""

import ctypes
import errno
import os
import socket
import struct
import sys

LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SOCKET_CALL = 41  # on x86-64
FILTER = [
    (LOAD, 0, 0, 0),  # the call's number
    (JUMP_IF_EQUAL, 0, 3, SOCKET_CALL),
    (LOAD, 0, 0, 16),  # its first argument
    (JUMP_IF_EQUAL, 0, 1, socket.AF_VSOCK),
    (RETURN, 0, 0, 0x50000 | errno.EAFNOSUPPORT),
    (RETURN, 0, 0, 0x7FFF0000),  # allow
]
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER_MODE = 38, 22, 2

code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in FILTER))
program = struct.pack("HP", len(FILTER), ctypes.addressof(code))
prctl = ctypes.CDLL(None).prctl
if prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or prctl(SET_SECCOMP, FILTER_MODE, program, 0, 0):
    sys.exit("seccomp failed")
os.execvp(sys.argv[1], sys.argv[1:])
