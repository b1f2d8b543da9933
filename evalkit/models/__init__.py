"""Open models that run on this machine. torch loads only when one of them has work to do."""
