"""One database for all state: models, positions, alerts, verdicts and the traffic sample."""
