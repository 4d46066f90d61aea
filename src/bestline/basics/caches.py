"""Give the compilers somewhere to write where there is no writable home, as in many containers."""

import os
import sys


def use_scratch_if_homeless() -> None:
    """Must run before PyTensor, Numba or matplotlib is imported. What the user has set stands."""
    home = os.path.expanduser("~")
    if os.path.isdir(home) and os.access(home, os.W_OK):
        return
    import tempfile

    folder = os.path.join(tempfile.gettempdir(), f"bestline-{os.getuid() if hasattr(os, 'getuid') else 'cache'}")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        about = os.lstat(folder)
        # Cached code is run, so the folder must be this user's alone.
        is_own = not hasattr(os, "getuid") or (about.st_uid == os.getuid() and not about.st_mode & 0o077)
    except OSError:
        is_own = False
    folder = folder if is_own else tempfile.mkdtemp(prefix="bestline-")
    for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME"):
        os.environ.setdefault(name, os.path.join(folder, name.lower()))
    if "compiledir" not in (flags := os.environ.get("PYTENSOR_FLAGS", "")):
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={os.path.join(folder, 'pytensor')},{flags}".rstrip(",")
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()
