"""Names that exist only so that PyTorch's scripts run."""
