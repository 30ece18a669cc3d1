"""`streamad bench auto`: what the default detector must do besides ranking known kinds well."""
