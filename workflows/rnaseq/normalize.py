import numpy


def log_expression(counts):
    """Gives log2 counts, with each sample scaled by its median ratio to the genes' means."""
    logs = numpy.log2(counts + 0.5)
    return logs - numpy.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
