"""Python runs this at start, since this folder is on PYTHONPATH. It loads the hook, and then the user's own module."""

import importlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load_hook() -> None:
    name, path = "_aw_bridge_hook", os.path.join(os.path.dirname(_HERE), "python", "__init__.py")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module(name + ".install").for_this_process()


def _load_next() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if os.environ.get("AW_BRIDGE_HOOK") and sys.version_info >= (3, 8):
    try:
        _load_hook()
    except Exception as error:
        # Python would only print a warning, and go on with real servers.
        sys.stderr.write("aw-bridge: the hook failed to load: " + repr(error) + "\n")
        os._exit(70)
_load_next()
