"""The loop that scores a stream, with its sources and sinks."""
