"""On PYTHONPATH, this keeps every Python process on loopback.

A connection or a name look-up for any other host is refused before it is made. The file that GUARD_LOG names gets a
line for each refusal, and one for each process, which shows that the process was guarded.
"""

import os
import sys

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1")
LOG = os.environ["GUARD_LOG"]


def note(line):
    with open(LOG, "a") as log:  # noqa: PTH123
        print(line, file=log)


def refuse(host):
    note(f"refused {host}")
    raise PermissionError(f"the guard refused {host}")


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
        refuse(host)


sys.addaudithook(guard)
note(f"guarded {' '.join(' '.join(sys.orig_argv[1:4]).split())}")
