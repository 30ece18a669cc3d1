"""What people and their tools see of a pipeline: the page, its API, metrics and the webhook."""
