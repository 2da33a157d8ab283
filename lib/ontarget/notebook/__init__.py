"""What the notebooks share: parameters, output folders and the headless runner."""
