"""One module for each verb, and the command line that reaches them."""
