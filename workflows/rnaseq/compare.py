"""compare.py COUNTS DESIGN: prints each gene that differs between the conditions, and by how much.

This is an example. For real data, use a method with a model of counts, such as DESeq2.
"""
import csv
import sys

import numpy

from normalize import log_expression

counts = {(gene, sample): int(count) for gene, sample, count in map(str.split, open(sys.argv[1]))}
condition = {row["sample"]: row["condition"] for row in csv.DictReader(open(sys.argv[2]), delimiter="\t")}
genes, samples = sorted({gene for gene, _ in counts}), sorted(condition)

values = log_expression(numpy.array([[counts[gene, sample] for sample in samples] for gene in genes]))
is_treated = numpy.array([condition[sample] == "treated" for sample in samples])
treated, control = values[:, is_treated], values[:, ~is_treated]
change = treated.mean(axis=1) - control.mean(axis=1)
error = numpy.sqrt(sum(side.var(axis=1, ddof=1) / side.shape[1] for side in (treated, control)))

for gene, log2, noise in zip(genes, change, error):
    if abs(log2) > max(1, 4 * noise):
        print(gene, "up" if log2 > 0 else "down", f"{log2:.2f}", sep="\t")
