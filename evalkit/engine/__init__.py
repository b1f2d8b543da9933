"""Which method scores which case, the scoring itself, and the verdicts that follow."""
