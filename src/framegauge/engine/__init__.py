"""One video through many metrics, the store of results, and the local and Ray runners."""
