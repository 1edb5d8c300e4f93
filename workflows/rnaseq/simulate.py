#!/usr/bin/env python3
"""Writes a small project into this folder: a genome, its genes, a design sheet and reads.

planted.tsv lists the genes that the treatment changes. `simulate.py SAMPLE LANE` adds one lane.
"""
import gzip
import os
import random
import sys

GENES, GENE_LENGTH, SPACING, READ_LENGTH = 60, 600, 1000, 75
SAMPLES = {"C1": "control", "C2": "control", "C3": "control", "T1": "treated", "T2": "treated", "T3": "treated"}
PLANTED = {"g07": 6, "g21": 5, "g33": 1 / 6, "g48": 1 / 5}

dice = random.Random(1)
genome = "".join(dice.choices("ACGT", k=GENES * SPACING))
levels = {f"g{n:02}": dice.uniform(60, 200) for n in range(GENES)}


def write_lane(sample, lane):
    own = random.Random(sample + lane)
    number = list(SAMPLES).index(sample) + 1
    with gzip.open(f"reads/{sample}_S{number}_{lane}_R1.fastq.gz", "wt") as out:
        for n, (gene, level) in enumerate(levels.items()):
            change = PLANTED.get(gene, 1) if SAMPLES[sample] == "treated" else 1
            for read in range(round(level * change * own.lognormvariate(0, 0.1))):
                start = n * SPACING + own.randrange(GENE_LENGTH - READ_LENGTH)
                out.write(f"@{lane}.{gene}.{read}\n{genome[start:start + READ_LENGTH]}\n+\n{'I' * READ_LENGTH}\n")


def write(name, lines):
    with open(name, "w") as out:
        out.writelines(f"{line}\n" for line in lines)


os.makedirs("reads", exist_ok=True)
if len(sys.argv) == 3:
    write_lane(*sys.argv[1:])
    sys.exit()

write("genome.fa", [">chr1", genome])
write("genes.gtf", (
    f'chr1\tsimulated\texon\t{n * SPACING + 1}\t{n * SPACING + GENE_LENGTH}\t.\t+\t.\tgene_id "{gene}"; transcript_id "{gene}.1";'
    for n, gene in enumerate(levels)
))
write("design.csv", ["sample,condition", *(f"{sample},{condition}" for sample, condition in SAMPLES.items())])
write("planted.tsv", (f"{gene}\t{'up' if change > 1 else 'down'}" for gene, change in PLANTED.items()))
for sample in SAMPLES:
    write_lane(sample, "L001")
write_lane("C1", "L002")
