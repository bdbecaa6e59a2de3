"""The built-in fault kinds."""

from collections.abc import Callable

from aw_bridge.plugin import Fault, hookimpl
from aw_bridge_plugins.faults.batches import PartialBatch
from aw_bridge_plugins.faults.condition import FreeText
from aw_bridge_plugins.faults.errors import AuthExpired, Disconnect, Error, RateLimit, Timeout
from aw_bridge_plugins.faults.garbling import Empty, Malformed, Partial, Truncate
from aw_bridge_plugins.faults.injection import Injection
from aw_bridge_plugins.faults.paginate import Paginate
from aw_bridge_plugins.faults.screens import DomShift, Popup
from aw_bridge_plugins.faults.storage import LowDisk, PermissionDenied
from aw_bridge_plugins.faults.timing import Latency, LostReply, Stale


@hookimpl
def register_faults(register: Callable[[type[Fault]], None]) -> None:
    for kind in (
        *(Error, RateLimit, Timeout, AuthExpired, Disconnect),
        *(LostReply, Latency, Truncate, Partial, Empty, Stale, Malformed, Paginate, Injection),
        *(LowDisk, PermissionDenied, PartialBatch, Popup, DomShift, FreeText),
    ):
        register(kind)
