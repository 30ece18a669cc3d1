"""What the neural detectors share: a base class, one training loop and a few layers."""
