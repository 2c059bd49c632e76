"""Holds an idle TCP connection from each process, so that one cut off from the job ends itself.

Nothing else would end it for a quarter of an hour, during which it could write over the
checkpoints of the restarted job. No data is read or sent, and the kernel answers the keep-alive
probes, so suspending amuletrun does no harm.
"""

import resource
import socket
from typing import Optional


def _address_towards(hosts: list[str]) -> Optional[tuple[socket.AddressFamily, str]]:
    for host in hosts:
        try:
            family, kind, _, _, peer = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as route:
                route.connect(peer)  # Picks a route, and sends nothing.
                return family, route.getsockname()[0]
        except OSError:
            continue  # The name may be one that only ssh knows.
    return None


class Lifeline:
    def __init__(self, remote_hosts: list[str]) -> None:
        self.listener: Optional[socket.socket] = None
        self.address = ""
        self._held: list[socket.socket] = []
        self._room = 0
        route = _address_towards(remote_hosts)
        if route:
            self.listener = socket.create_server((route[1], 0), family=route[0], backlog=4096)
            self.listener.setblocking(False)
            self.address = f"{route[1]} {self.listener.getsockname()[1]}"

    def expect(self, processes: int) -> None:
        """Call once the launcher runs, so that it does not inherit the raised limit."""
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._room = min(2 * processes, most - 64)

    @property
    def accepting(self) -> list[socket.socket]:
        return [self.listener] if self.listener and len(self._held) < self._room else []

    def accept(self) -> None:
        for listener in self.accepting:
            try:
                self._held.append(listener.accept()[0])
            except (BlockingIOError, ConnectionError):
                pass

    def close(self) -> None:
        for connection in filter(None, [self.listener, *self._held]):
            connection.close()
