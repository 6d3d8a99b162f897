"""An SFTP server on the loopback address that serves one folder."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from functools import wraps

import paramiko
from paramiko import SFTPAttributes


def answering(method):
    @wraps(method)
    def answer(self, path, *arguments):
        try:
            result = method(self, self.root + path, *arguments)
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno)
        return paramiko.SFTP_OK if result is None else result

    return answer


class Files(paramiko.SFTPServerInterface):
    """Folders named "forbidden" cannot be listed."""

    def __init__(self, server, root):
        self.root = root

    @answering
    def list_folder(self, path):
        if path.endswith("forbidden"):
            return paramiko.SFTP_PERMISSION_DENIED
        return [SFTPAttributes.from_stat(os.lstat(f"{path}/{name}"), name) for name in os.listdir(path)]

    @answering
    def open(self, path, flags, _):
        handle = paramiko.SFTPHandle(flags)
        handle.readfile = handle.writefile = open(path, "wb" if flags & os.O_WRONLY else "rb")  # noqa: SIM115
        return handle

    stat = answering(lambda _, path: SFTPAttributes.from_stat(os.stat(path)))
    remove = answering(lambda _, path: os.remove(path))
    mkdir = answering(lambda _, path, attributes: os.mkdir(path))
    rmdir = answering(lambda _, path: os.rmdir(path))
    posix_rename = answering(lambda self, path, target: os.replace(path, self.root + target))

    def canonicalize(self, path):
        return os.path.realpath(self.root + path).removeprefix(self.root).replace(os.sep, "/") or "/"


class Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


@contextmanager
def serving(root):
    """Gives the port."""
    key, transports = paramiko.ECDSAKey.generate(), []

    def accept():
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transports.append(transport := paramiko.Transport(connection))
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files, os.path.realpath(root))
                transport.start_server(threading.Event(), Login())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            # On Linux, only this ends the wait for a connection. Windows refuses it, and there closing is enough.
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for transport in transports:
                transport.close()
