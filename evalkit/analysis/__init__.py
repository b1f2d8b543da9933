"""What is worked out from results and labels. Nothing here draws."""
