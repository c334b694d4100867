"""Files of annotations and predictions."""
