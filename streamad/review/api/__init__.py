"""The JSON API, which is all that the page uses."""
