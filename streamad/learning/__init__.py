"""The learning loop: what is remembered, when to retrain, and which model goes live."""
