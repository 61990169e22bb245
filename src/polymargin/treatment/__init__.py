"""Individual treatment rules: the trial, the models that adjust it, and a rule's value."""
