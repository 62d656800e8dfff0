"""What a model is, and the models that gridcast brings."""
