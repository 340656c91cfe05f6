"""The verbs. Each checks its options, runs a method and explains the outcome."""
