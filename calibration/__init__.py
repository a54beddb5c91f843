"""The recipe that trains the sample model. It needs the `train` extra; deploying never does."""
