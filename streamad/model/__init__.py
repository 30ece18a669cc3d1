"""An encoder, a detector and a calibration as one immutable value, and its file."""
