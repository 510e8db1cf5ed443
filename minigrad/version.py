from minigrad.compat.version import __getattr__, cuda, hip  # noqa: F401
